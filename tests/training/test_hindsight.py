import sys

import pytest
from jobs import assert_same_trial, make_job
from trial_cases import CASES, goal_env

from rlsweep import running
from rlsweep.errors import InputError


def planned(tmp_path, settings):
    plan, _ = running.prepare({"steps": "1M", **settings}, None, tmp_path, in_process=True)
    return [variant.settings for variant in plan.variants]


@pytest.mark.parametrize(("name", "algorithm"), [("Reach", "sac"), ("BitFlip", "dqn")])
def test_auto_replays_a_goal_env_whatever_the_budget(tmp_path, name, algorithm):
    [settings] = planned(tmp_path, goal_env(name))
    assert (settings.algorithm, settings.params.hindsight) == (algorithm, True)
    assert len(settings.params.hiddens) == (3 if algorithm == "sac" else 2)


def test_it_stays_off_where_it_cannot_work(tmp_path):
    for settings in (
        goal_env("Shaped") | {"algorithm": "td3"},
        goal_env("BitFlip") | {"algorithm": "dqn", "engine": "stock"},
    ):
        assert not planned(tmp_path, settings)[0].params.hindsight


def test_sweeping_it_changes_nothing_else(tmp_path):
    on, off = planned(tmp_path, goal_env("Reach") | {"sweep": {"params.hindsight": [True, False]}})
    assert on.params.model_copy(update={"hindsight": False}) == off.params != on.params


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"env": "CartPole-v1"}, "needs achieved_goal"),
        (goal_env("Shaped"), "where compute_reward gives"),
        (goal_env("BitFlip") | {"engine": "stock"}, "stock engine, which has no params.hindsight"),
    ],
)
def test_asking_for_it_in_vain_is_an_error(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        planned(tmp_path, settings | {"params": {"hindsight": True}})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "algorithm", "steps"), [("Reach", "sac", 6000), ("BitFlip", "dqn", 8000)]
)
def test_a_rare_goal_is_learned_only_with_it(trainer, tmp_path, name, algorithm, steps):
    def success(trial, **params):
        settings = goal_env(name) | {"algorithm": algorithm, "steps": steps, "params": params}
        job = make_job(tmp_path, settings, trial=trial, derive=True)
        return trainer.train(job).summary.success_rate

    assert success("with") >= 0.9
    assert success("without", hindsight=False) <= 0.1


@pytest.mark.slow
def test_another_interpreter_gives_the_same_trial(trainer, tmp_path):
    case = CASES["td3 hindsight"] | {"steps": 280}
    here = make_job(tmp_path, case, trial="here")
    there = make_job(tmp_path, case | {"env_python": sys.executable}, trial="there")
    for job in (here, there):
        trainer.train(job)
    assert_same_trial(here, there)


@pytest.mark.slow
def test_its_env_follows_a_curriculum_and_is_closed(trainer, tmp_path):
    lessons = {"curriculum": {"radius": [[0, 0.9], [2800, 0.1]]}}
    trainer.train(job := make_job(tmp_path, CASES["td3 hindsight"] | lessons, stop_at=140))
    run = trainer.open(make_job(tmp_path, CASES["td3 hindsight"] | lessons, trial=job.trial))
    run.advance(0)
    env = trainer.engine.agent.hindsight.env
    assert env.env.unwrapped.radius == pytest.approx(0.86, abs=0.02)
    trainer.close_engine()
    assert env._closed
