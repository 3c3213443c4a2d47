import time
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as gymnasium_check

from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.request import EnvRequest

pytestmark = pytest.mark.slow

ENVS = Path(__file__).parents[2] / "envs"
FILES = {"SixAxisArm": "arm", "Dungeon": "dungeon", "SlowSim": "slow_sim", "Beacons": "beacons"}
FILES |= {"Scheduler": "scheduler", "TMaze": "t_maze", "Rescue": "rescue", "Crossing": "crossing"}
UP, RIGHT, DOWN, LEFT = range(4)


def request(name, **config):
    masked = name == "Scheduler"
    return EnvRequest(f"{name}-v0", ENVS, (f"{FILES[name]}.py",), config, action_mask=masked)


def make(name, **config):
    return resolve(request(name, **config)).make()


def episode(env, choose, seed=0):
    """The rewards, and the last step's (terminated, truncated, info)."""
    (observation, _), rewards = env.reset(seed=seed), []
    while True:
        observation, reward, *end = env.step(choose(observation))
        rewards.append(reward)
        if end[0] or end[1]:
            return rewards, end


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("SixAxisArm", {"target": "random"}),
        ("Dungeon", {"n": 5}),
        ("SlowSim", {"cost_ms": 0}),
        ("Beacons", {}),
        ("Scheduler", {}),
        ("TMaze", {}),
        ("Rescue", {}),
        ("Crossing", {}),
        ("Beacons", {"continuous": True}),
    ],
)
def test_each_passes_both_checkers_and_renders_its_state(name, config):
    report = check_env(request(name, **config))
    assert (report.warnings, report.fixes) == ([], [])
    assert report.resolved.facts.has_images == (name == "Beacons")
    env = report.resolved.make("rgb_array")
    gymnasium_check(env.unwrapped, skip_render_check=True, skip_close_check=True)
    env.reset(seed=0)
    before = env.render()
    env.step(np.ones(env.action_space.shape) if env.action_space.shape else 0)
    assert before.dtype == np.uint8 and before.shape[2] == 3
    assert not np.array_equal(before, env.render())


@pytest.mark.parametrize("target", ["fixed", "random"])
def test_the_arm_pays_for_progress_and_for_the_hit(target):
    env = make("SixAxisArm", target=target)
    rewards, (terminated, truncated, info) = episode(env, lambda obs: (obs[6:12] - obs[:6]) * 20)
    assert rewards == [1] * (len(rewards) - 1) + [201] and 6 <= len(rewards) <= 14
    assert terminated and not truncated and info["is_success"] and info["score"] >= 97
    same_target = np.array_equal(env.reset(seed=1)[0][6:12], env.reset(seed=2)[0][6:12])
    assert same_target == (target == "fixed")


def test_an_idle_arm_runs_out_of_time():
    rewards, end = episode(make("SixAxisArm", time_limit=7), lambda _: np.zeros(6))
    assert rewards == [-2] * 7 and end[:2] == [False, True] and not end[2]["is_success"]


@pytest.mark.parametrize(
    ("moves", "outcome", "total"),
    [
        ([RIGHT, DOWN] * 2, "goal", 50),
        ([RIGHT, LEFT] * 3 + [RIGHT, DOWN] * 2, "goal", 50),
        ([DOWN, LEFT], "miss", 0),
        ([DOWN, UP] * 5, "starvation", 0),
    ],
)
def test_the_dungeon_ends_in_three_ways(moves, outcome, total):
    env, script = make("Dungeon"), iter(moves)
    rewards, (terminated, truncated, info) = episode(env, lambda _: next(script))
    assert (len(rewards), sum(rewards), info["outcome"]) == (len(moves), total, outcome)
    assert truncated == (outcome == "starvation") != terminated
    assert env.observation_space.shape == (5, 5)


@pytest.mark.parametrize("mode", ["burn", "wait"])
def test_the_slow_sim_costs_cpu_time_only_when_it_burns(mode):
    env = make("SlowSim", cost_ms=20, mode=mode)
    env.reset(seed=0)
    wall, cpu = time.perf_counter(), time.thread_time()
    env.step(0)
    assert time.perf_counter() - wall >= 0.02
    assert (time.thread_time() - cpu >= 0.02) == (mode == "burn")


def test_steering_beats_the_slow_sims_threshold():
    env = make("SlowSim", cost_ms=0)

    def steer(observation):
        return 1 + int(np.clip(np.round(observation[2] / 0.1), -1, 1))

    assert np.mean([sum(episode(env, steer, seed)[0]) for seed in range(20)]) > 40


def test_the_beacons_need_both_the_camera_and_the_call():
    env = make("Beacons")

    def success(red_is_left, wants_red):
        def choose(observation):
            return int(red_is_left(observation["camera"]) != wants_red(observation["call"]))

        return np.mean([episode(env, choose, seed)[1][2]["is_success"] for seed in range(200)])

    def look(camera):
        return camera[:, 0, 0].any()

    assert success(look, lambda call: call[0] == 1) == 1
    assert 0.4 < success(look, lambda call: True) < 0.6
    assert 0.4 < success(lambda camera: True, lambda call: call[0] == 1) < 0.6


def test_the_raft_is_anywhere_in_a_set_of_any_size_and_can_always_be_reached():
    env, sizes, rows = make("Rescue"), set(), set()

    def steer(observation):
        row = observation["contacts"][:, 2].argmax()
        assert observation["real"][row]
        sizes.add(observation["real"].sum()), rows.add(row)
        x, y, _ = observation["contacts"][row]
        return RIGHT if x > 0 else LEFT if x < 0 else DOWN if y > 0 else UP

    assert all(episode(env, steer, seed)[1][2]["is_success"] for seed in range(200))
    assert sizes == set(range(1, 17)) and len(rows) > 12
