"""When self-play is chosen, and what games and roles are refused."""

import json

import pytest
from trial_cases import game

from rlsweep import running
from rlsweep.errors import InputError
from rlsweep.planning.trials import training_record, trials_of
from rlsweep.spec.self_play import SelfPlay
from rlsweep.sweep.index import Index
from rlsweep.sweep.preview import plan_notes


@pytest.fixture
def plan(tmp_path):
    def plan(env, **settings):
        file = env | {"steps": 4000} | settings
        planned, store = running.prepare(file, None, tmp_path / "out", in_process=True)
        Index(store, planned, None).write(trials_of(planned.variants))
        return planned

    return plan


def test_a_game_gets_ppo_and_self_play_and_the_users_values_win(plan):
    planned = plan(game("Nim"), self_play={"pool_size": 3})
    [settings] = (variant.settings for variant in planned.variants)
    assert settings.algorithm == "ppo"
    assert settings.self_play.pool_size == 3
    assert settings.self_play.snapshot_every < 4000
    notes = "\n".join(plan_notes(planned))
    assert "self_play.snapshot_every" in notes
    assert "self_play.pool_size" not in notes


def test_it_can_be_swept_and_raising_steps_keeps_the_trials(plan):
    first = plan(game("Nim"), sweep={"self_play": ["auto", True, False]})
    kinds = [type(variant.settings.self_play) for variant in first.variants]
    assert kinds == [SelfPlay, SelfPlay, bool]
    assert not any("self_play" in key for key in first.variants[2].reasons)
    raised = plan(game("Nim"), sweep={"self_play": ["auto", True, False]}, steps=8000)
    assert [v.identity for v in raised.variants] == [v.identity for v in first.variants]


def test_other_sides_get_their_own_defaults_in_a_used_folder(plan):
    together = plan(game("Nim"), sides="one").variants[0]
    apart = plan(game("Nim"), sides="separate").variants[0]
    assert apart.derived == apart.derived_today != together.derived
    first, again = (plan(game("Nim"), sweep={"sides": ["one", "separate"]}) for _ in range(2))
    assert [v.identity for v in again.variants] == [v.identity for v in first.variants]


def test_agents_that_cooperate_get_no_self_play_and_it_is_no_part_of_their_id(plan):
    [variant] = plan(game("Quiz")).variants
    assert variant.settings.self_play is False
    assert "self_play" not in training_record(variant.settings)


def test_a_folder_from_before_self_play_goes_on_without_it(plan, tmp_path):
    [before] = plan(game("RockPaperScissors"), self_play=False).variants
    index = json.loads((path := tmp_path / "out" / "sweep.json").read_text())
    for defaults in index["defaults"].values():
        del defaults["self_play"]
    path.write_text(json.dumps(index))
    [after] = plan(game("RockPaperScissors")).variants
    assert (after.settings.self_play, after.identity) == (False, before.identity)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ({"env": "CartPole-v1"}, {"self_play": True}, "CartPole-v1 lists no agents"),
        (game("Quiz"), {"self_play": {"pool_size": 2}}, "needs agents that compete.*sides"),
        (game("Nim"), {"self_play": "always"}, "self_play cannot be"),
        (game("Nim"), {"self_play": {"latest_share": 2}}, "latest_share must be at most 1"),
        (game("Nim"), {"self_play": {"window": 2}}, "Did you mean self_play.pool_size"),
        (game("Nim"), {"engine": "stock"}, "stock engine, which has no envs with many agents"),
        (game("Nim"), {"curriculum": {"lessons": {"largest": [7, 11]}, "return": 1}}, "schedule"),
        (game("Quiz"), {"algorithm": "dqn"}, "DQN needs Discrete actions.*the role pointer"),
        (game("Quiz"), {"demonstrations": "random:random"}, "demonstrations teach one policy"),
    ],
)
def test_what_cannot_work_is_refused(plan, env, settings, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        plan(env, **settings)
