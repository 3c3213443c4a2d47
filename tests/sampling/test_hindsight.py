from pathlib import Path

import numpy as np
import pytest

from rlsweep.envs.adapters.choice import vec_envs
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.seeds import Stream
from rlsweep.errors import TrialError
from rlsweep.sampling.hindsight import RELABELLED_SHARE, Hindsight
from rlsweep.sampling.replay import ReplayBuffer
from rlsweep.sampling.rollout import LockstepCollector
from rlsweep.spec.reading import read_experiment

GOAL_ENVS = Path(__file__).parents[1] / "data" / "goal_envs.py"
ENVS, RADIUS = 3, 0.25


def result_of(steps):
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        return stop.value


class Noise:
    has_memory = False

    def initial_state(self, rows):
        return None

    def act(self, observations, noise, state):
        return noise, noise, None

    def log_probs(self, outputs, actions):
        return None


def resolved(name, wrappers=(), **config):
    settings = {"env": f"{GOAL_ENVS}:{name}", "env_config": config, "wrappers": list(wrappers)}
    [variant] = read_experiment(settings | {"steps": 1000}).variants()
    return resolve(variant.request)


class Replayed:
    """Random play on a plane, and a draw from a buffer that has wrapped around."""

    def __init__(self, name, **config):
        env, rng = resolved(name, size=2, radius=RADIUS, **config), np.random.default_rng(0)
        copies = [SeededEnv(env, 0, Stream.TRAIN, index) for index in range(ENVS)]
        collector, hindsight = LockstepCollector(*vec_envs(copies), 0, env.goals), Hindsight(env, 0)
        buffer = ReplayBuffer(600, ENVS, env.observations, env.actions, 0.9, 1, None, hindsight)
        collector.start(None)
        self.later, codec = {}, hindsight.codec
        """For each place that was left, the goal there and the places that its episode went to."""
        episodes = [[] for _ in copies]
        try:
            for _ in range(45):
                noise = rng.uniform(-1, 1, (7, ENVS, 2)).astype("f")
                rollout = result_of(collector.collect(Noise(), noise, []))
                buffer.add(rollout)
                last = {ending[:2]: ending.observation for ending in rollout.endings}
                for t, n in np.ndindex(7, ENVS):
                    row = rollout.observations[t, n][None]
                    after = last.get((t, n), rollout.observations[t + 1, n])[None]
                    episodes[n].append(places := set())
                    self.later[rollout.actions[t, n].tobytes()] = codec.desired(row)[0], places
                    for each in episodes[n]:
                        each.add(codec.achieved(after).tobytes())
                    if (t, n) in last:
                        episodes[n] = []
            self.drawn = drawn = buffer.sample(rng, 2000)[1]
        finally:
            for each in (hindsight, *copies):
                each.close()
        self.goals, self.places = (
            part(drawn.next_observations) for part in (codec.desired, codec.achieved)
        )
        assert np.array_equal(self.goals, codec.desired(drawn.observations))
        self.near = np.linalg.norm(self.places - self.goals, axis=1) < RADIUS
        assert 0.2 < self.near.mean() < 0.8


@pytest.mark.parametrize("ends", [False, True])
def test_goals_come_from_later_in_the_episode_and_end_it_as_real_ones_do(ends):
    found, relabelled = Replayed("Reach", ends=ends), 0
    for action, goal in zip(found.drawn.actions, found.goals, strict=True):
        own, later = found.later[action.tobytes()]
        assert np.array_equal(goal, own) or goal.tobytes() in later
        relabelled += not np.array_equal(goal, own)
    assert relabelled / 2000 == pytest.approx(RELABELLED_SHARE, abs=0.04)
    np.testing.assert_array_equal(found.drawn.rewards, found.near - 1.0)
    np.testing.assert_array_equal(found.drawn.alive == 0, found.near & ends)


def test_methods_that_take_one_step_get_its_info():
    found = Replayed("Tiring")
    expected = found.near - 1 - 0.1 * np.abs(found.drawn.actions).mean(axis=1)
    np.testing.assert_allclose(found.drawn.rewards, expected, atol=1e-6)
    np.testing.assert_array_equal(found.drawn.alive == 0, found.near)


def test_a_crash_costs_and_ends_under_any_goal():
    found = Replayed("Walled", ends=True)
    own = np.array([found.later[action.tobytes()][0] for action in found.drawn.actions])
    missed = np.linalg.norm(found.places - own, axis=1) >= RADIUS
    crashed = (np.abs(found.places).max(axis=1) == 1) & missed
    assert (crashed & found.near).any()
    np.testing.assert_array_equal(found.drawn.rewards, found.near - 1.0 - 5 * crashed)
    np.testing.assert_array_equal(found.drawn.alive == 0, found.near | crashed)


def test_reward_wrappers_apply_to_new_goals():
    found = Replayed("Reach", wrappers=[{"ClipReward": {"min_reward": -0.5}}])
    np.testing.assert_array_equal(found.drawn.rewards, (found.near - 1.0) / 2)


def test_a_bonus_that_compute_reward_lacks_is_an_error():
    with pytest.raises(TrialError, match=r"(?s)10 where compute_reward gives 0.*hindsight: false"):
        Replayed("Bonus")


@pytest.mark.parametrize(
    ("name", "problem"), [("Shaped", "step gives a reward of"), ("Stateful", "whether or not")]
)
def test_loading_finds_a_compute_reward_that_cannot_be_trusted(name, problem):
    assert problem in resolved(name).goals.problem


def test_loading_finds_how_to_call_the_methods():
    plain, tiring = resolved("Reach").goals, resolved("Tiring").goals
    assert (plain.batched, plain.info_shapes) == (["compute_reward"], {})
    assert (tiring.batched, tiring.info_shapes, tiring.has_terminated) == ([], {"effort": []}, True)
    assert resolved("Reach", ["FlattenObservation"]).goals is None
