"""State that outlives an episode: running statistics, counters, and what a resume makes of them."""

import sys
from dataclasses import replace

import pytest
from jobs import assert_same_trial, episodes_of, make_job

from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.resolve import resolve
from rlsweep.errors import InputError

pytestmark = pytest.mark.slow

OWN = """
class Smooth(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.level = np.zeros(2, np.float32)
    def observation(self, obs):
        self.level = 0.99 * self.level + 0.01 * obs
        return obs - self.level

class Tame(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.var = 1.0
    def reward(self, reward):
        self.var = 0.9 * self.var + 0.4 * reward**2
        return reward / self.var**0.5

class Log(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.mean = self.std = 0.0
    def reward(self, reward):
        self.mean, self.std = self.mean + reward, self.std + 1.0
        return reward

class Anneal(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.bonus = 1.0
    def reward(self, reward):
        self.bonus *= 0.999
        return reward + self.bonus

def inside(): return gym.wrappers.NormalizeObservation(Walk())
def copies(): return gym.vector.SyncVectorEnv([inside] * 2)
def vector():
    wrappers = gym.wrappers.vector
    envs = gym.vector.SyncVectorEnv([Walk] * 2)
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(envs))
"""


def wrapped(project, name):
    module = "gymnasium.wrappers" if name.startswith("Normalize") else "walk.py"
    return project.request(wrappers=((f"{module}:{name}", {}),))


def assert_refused(request, names):
    with pytest.raises(InputError, match=f"{names} keeps? running statistics") as caught:
        check_env(request)
    assert "params.normalize_observations" in caught.value.remedy


@pytest.mark.parametrize("name", ["NormalizeObservation", "NormalizeReward", "Smooth", "Tame"])
def test_a_wrapper_with_running_statistics_is_refused(project, name):
    project.walk(bottom=OWN)
    assert_refused(wrapped(project, name), name)


@pytest.mark.parametrize(
    "step", ["reward = 0.0", "reward = random.random()"], ids=["no reward yet", "unseeded"]
)
def test_statistics_are_found_where_a_replay_shows_nothing(project, step):
    project.walk(step=step)
    assert_refused(wrapped(project, "NormalizeReward"), "NormalizeReward")


@pytest.mark.parametrize(
    ("factory", "names"),
    [
        ("inside", "NormalizeObservation"),
        ("copies", "NormalizeObservation"),
        ("vector", "NormalizeReward and NormalizeObservation"),
    ],
)
def test_statistics_inside_a_factory_are_refused(project, factory, names):
    project.walk(bottom=OWN)
    assert_refused(project.request(f"walk.py:{factory}"), names)


def test_statistics_in_another_interpreter_are_refused(project):
    project.walk(bottom=OWN)
    request = project.request("walk.py:inside", env_python=sys.executable)
    assert_refused(request, "NormalizeObservation")


def test_frozen_statistics_logs_and_schedules_are_not_refused(project):
    frozen = "def frozen(): env = inside(); env.update_running_mean = False; return env"
    project.walk(bottom=OWN + frozen)
    assert check_env(project.request("walk.py:frozen")).warnings == []
    assert check_env(wrapped(project, "Log")).warnings == []
    [warning] = check_env(wrapped(project, "Anneal")).warnings
    assert "Anneal keeps state across episodes (Anneal.bonus not reset)" in warning


def test_a_folder_that_began_with_such_a_wrapper_goes_on_with_a_warning(project):
    project.walk()
    request = wrapped(project, "NormalizeObservation")
    report = check_env(request, resolved=replace(resolve(request), is_stored=True))
    assert "running statistics" in report.warnings[0] and not report.obeys_seed


COUNTERS = {
    "self.count": {"init": "self.count = 0", "reset": "self.count += 1"},
    "Walk.count": {"bottom": "Walk.count = 0", "reset": "Walk.count += 1"},
    "walk.count": {"top": "count = 0", "reset": "global count; count += 1"},
    "walk.SEEN": {"top": "SEEN = {'count': 0}", "reset": "SEEN['count'] += 1"},
}


def counting_job(project, name, after, trial, **settings):
    """The reward changes after so many episodes."""
    count = {"walk.count": "count", "walk.SEEN": "SEEN['count']"}.get(name, name)
    project.walk(**COUNTERS[name], step=f"reward = float(action + {count} // {after})")
    params = {"steps_per_round": 64, "num_epochs": 1}
    base = {"env": f"{project.folder}/walk.py:Walk", "algorithm": "ppo", "params": params}
    settings = base | {"steps": 256, "num_envs": 2, "evaluation": False} | settings
    return make_job(project.folder.parent / "results", settings, trial=trial)


@pytest.mark.parametrize(
    ("name", "settings"),
    [*((name, {}) for name in COUNTERS), ("self.count", {"env_python": sys.executable})],
)
def test_a_resume_is_not_exact_if_a_count_of_episodes_is_lost(trainer, project, name, settings):
    job = counting_job(project, name, 300, "a", **settings)
    trainer.train(replace(job, stop_at=128))
    summary = trainer.train(job).summary
    assert (summary.resumed, summary.exact) == (True, False)
    assert f"({name})" in summary.inexact_reason


@pytest.mark.parametrize("name", list(COUNTERS)[1:])
def test_neither_evaluation_nor_an_earlier_trial_moves_a_shared_count(trainer, project, name):
    plain, again = (counting_job(project, name, 10, trial) for trial in "ab")
    scored = counting_job(project, name, 10, "c", evaluation={"every": 64, "final_episodes": 2})
    for job in (plain, again, scored):
        trainer.train(job)
    assert episodes_of(plain)["episode_return"].max() > 20
    assert_same_trial(plain, again)
    assert episodes_of(scored).equals(episodes_of(plain))


def test_a_shared_count_is_a_warning_before_it_has_any_effect(project):
    [warning] = check_env(project.walk(**COUNTERS["Walk.count"])).warnings
    assert "share Walk.count" in warning and "number of workers" in warning
    assert check_env(project.walk(**COUNTERS["self.count"])).warnings == []
