"""In a game, each reward must go to the move that earned it, whichever API the game has."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rlsweep.envs.adapters.choice import vec_envs
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Sampler
from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.importer import unload
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream
from rlsweep.errors import InputError

DATA = Path(__file__).parents[1] / "data"
APIS = ["Script", "zoo_script", "DictScript"]


@pytest.fixture(autouse=True, scope="module")
def forget_envs():
    yield
    unload()


def request(name, **settings):
    return EnvRequest(f"games.py:{name}", DATA, **settings)


def played(env, stream=Stream.TRAIN):
    """Each agent's rows as (reward, whether it acts), how each ended, and the episode's record."""
    rows, ends, env_steps = {}, {}, 0
    with closing(SeededEnv(env, 0, stream, 0)) as opened:
        [game] = vec_envs([opened])
        for step in Sampler(game).run(lambda step: np.zeros(len(step.ids), int)):
            names = [env.facts.agents[index] for index in step.agents]
            assert names == [str(game.raw(row).agent) for row in range(len(names))]
            for name, reward, acts in zip(names, step.rewards, step.acts, strict=True):
                rows.setdefault(name, []).append((reward, acts))
            ends |= {names[end.row]: end.terminated for end in step.ends}
            env_steps += step.env_steps
            if step.over:
                [record] = [end.record for end in step.ends if end.record]
                assert env_steps == sum(len(own) - 1 for own in rows.values())
                return rows, ends, record


def scripted(api, turns, players="ab", **settings):
    config = {"turns": turns, "players": players}
    return resolve(request(api, config=config, sides="separate", **settings))


@pytest.mark.parametrize("api", APIS)
def test_a_reward_in_the_opponents_turn_goes_to_the_move_before_it(api):
    turns = [
        ("a", {"a": 1, "b": 2}, ""),
        ("b", {"a": 10}, ""),
        ("a", {"b": 20}, ""),
        ("b", {"a": -100, "b": 100}, "ab"),
    ]
    rows, ends, record = played(scripted(api, turns))
    assert rows["a"] == [(0, True), (11, True), (-100, False)]
    assert rows["b"] == [(2, True), (20, True), (100, False)]
    assert ends == {"a": True, "b": True}
    assert (record["return.a"], record["return.b"], record["episode_length"]) == (-89, 122, 4)


@pytest.mark.parametrize("api", APIS)
def test_an_agent_may_move_twice_while_another_never_does(api):
    turns = [("a", {"a": 1}, ""), ("a", {"a": 2, "b": -2}, "ab")]
    rows, _, record = played(scripted(api, turns))
    assert rows == {"a": [(0, True), (1, True), (2, False)], "b": [(-2, False)]}
    assert record["return.b"] == -2


@pytest.mark.parametrize("api", APIS)
def test_the_others_play_on_when_one_is_out(api):
    turns = [
        ("a", {}, ""),
        ("b", {"a": -5, "b": 1}, "a"),
        ("c", {"b": 2}, ""),
        ("b", {"b": 4, "c": -4}, "bc"),
    ]
    rows, ends, _ = played(scripted(api, turns, "abc"))
    assert rows["a"] == [(0, True), (-5, False)]
    assert rows["b"] == [(0, True), (3, True), (4, False)]
    assert rows["c"] == [(0, True), (-4, False)]
    assert ends == dict.fromkeys("abc", True)


@pytest.mark.parametrize("how", ["limit", "patience"])
@pytest.mark.parametrize("api", APIS)
def test_a_time_limit_truncates_the_waiting_agent_too(api, how):
    turns = [("a", {"a": 1, "b": 2}, ""), ("b", {"a": 4, "b": 8}, "")] * 600
    env = scripted(api, turns, max_episode_steps=3)
    if how == "patience":
        env = replace(env, time_limit=None, patience=3)
    rows, ends, record = played(env, Stream.FINAL)
    assert rows == {"a": [(0, True), (5, True), (1, False)], "b": [(2, True), (10, False)]}
    assert ends == {"a": False, "b": False}
    assert record.get("cut", False) == (how == "patience")


@pytest.mark.slow
@pytest.mark.parametrize("api", ["Script", "DictScript"])
def test_a_game_runs_under_env_python(api):
    turns = [("a", {"a": 1}, ""), ("b", {"a": 2, "b": 4}, "")] * 600
    rows, *_ = played(scripted(api, turns, env_python=sys.executable, max_episode_steps=2))
    assert rows == {"a": [(0, True), (3, False)], "b": [(0, True), (4, False)]}


@pytest.mark.parametrize("mask_in", ["observation", "info"])
def test_a_games_mask_is_found_and_obeyed(mask_in):
    report = check_env(request("Nim", config={"mask_in": mask_in}))
    assert report.resolved.observations.mask_size == 3 and report.resolved.facts.turn_based
    assert report.warnings == [] and report.obeys_seed and report.resolved.probe
    assert report.agent_returns["a"] == -report.agent_returns["b"] != 0


def test_a_boards_planes_are_no_camera():
    assert not resolve(request("Planes", config={"mask_in": "info"})).observations.cameras
    assert resolve(request("Planes", config={"mask_in": "info"}, cameras=True)).observations.cameras


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("selection", r"agent_selection is 1, which is not among the agents \['a', 'b'\]"),
        ("shape", r"for agent 'b', observation\['stones'\] has shape \(2,\)"),
        ("nan seen", r"for agent 'b', observation\['stones'\]\[0\] is nan"),
        ("empty mask", "for agent 'b', it is its turn, but the mask allows no move"),
        ("reward key", "rewards has no entry for agent 'b'"),
        ("nan reward", "the reward of agent 'b' is nan"),
        ("raises", "step raised ValueError: illegal move"),
        ("stale sum", r"agent 'b' got 0 in rewards, but last\(\) gives it 5"),
    ],
)
def test_a_game_that_breaks_the_api_is_told_the_agent_and_the_turn(fault, message):
    with pytest.raises(InputError, match=rf"{message}.*turn 3: agent 'a' plays \d") as caught:
        check_env(request("Nim", config={"fault": fault}))
    assert "games.py:" in caught.value.place and caught.value.remedy
    assert ("mask allowed this" in caught.value.remedy) == (fault == "raises")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no terminations", r"has no terminations after reset.*at reset"),
        ("keeps the turn", "agent 'b' never got a turn .* always that of agent 'a'"),
        ("dead mover", r"agent 'b'.* is over while others play on.*turn 3: agent 'a'"),
    ],
)
def test_a_game_that_cannot_go_on_is_refused(fault, message):
    with pytest.raises(InputError, match=message):
        check_env(request("Nim", config={"fault": fault}))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("bounds", "for agent 'b', observation['stones'][0] is"),
        ("ignores move", "allowed a move that changed nothing"),
        pytest.param("never ends", "had not ended when the check stopped", marks=pytest.mark.slow),
    ],
)
def test_a_doubtful_game_gets_a_warning_with_its_turn(fault, message):
    [warning] = check_env(request("Nim", config={"fault": fault})).warnings
    assert message in warning and "turn " in warning and "plays" in warning


def test_copies_that_share_a_board_are_refused():
    with pytest.raises(InputError, match=r"copies of the env share OneHeap\.heap"):
        check_env(request("OneHeap"))


def test_a_reward_for_no_agent_is_refused():
    turns = [("a", {}, ""), ("b", {"B": 1}, "ab")]
    with pytest.raises(InputError, match=r"rewards has an entry for 'B'.*turn 2: agent 'b'"):
        check_env(request("DictScript", config={"turns": turns}))


@pytest.mark.slow
def test_rllibs_base_class_gets_its_config_and_ends_by_all():
    env = resolve(request("rllib_pair", config={"rounds": 2}))
    assert env.facts.agents == ("0", "1") and not env.facts.turn_based
    rows, ends, _ = played(env)
    assert rows["0"] == rows["1"] == [(0, True), (0, True), (0, False)] and all(ends.values())
