from pathlib import Path

import numpy as np

from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.request import EnvRequest

ENVS = Path(__file__).parents[2] / "envs"
KEEP, SWITCH = 0, 1
EAST, NORTH, WEST, SOUTH = range(4)


def crossing(**config):
    return resolve(EnvRequest("crossing.py:Crossing", ENVS, (), config)).make().unwrapped


def staged(env):
    """Green for a car from the west, and a bus with a car behind it at the red light."""
    env.reset(seed=0)
    env.arrivals[:], env.people[:], env.green = 0, 0, 0
    env.people[EAST, 3], env.people[NORTH, 6], env.people[NORTH, 4] = 1, 20, 1
    return env


def test_a_step_costs_the_people_who_stand_and_a_switch_stops_both_roads():
    env = staged(crossing())
    steps = [env.step(action) for action in (KEEP, KEEP, SWITCH, SWITCH, KEEP)]
    assert [reward for _, reward, *_ in steps] == [-20, -21, -21, -22, -1]
    assert steps[0][0].tolist() == [0, 1, 21, 0, 3]
    assert steps[-1][0].tolist() == [1, 0, 1, 0, 2]


def test_sensors_change_what_is_seen_and_not_the_reward():
    seeing, blind = crossing(), crossing(sensors=False)
    seeing.reset(seed=1), blind.reset(seed=1)
    for action in np.random.default_rng(0).integers(2, size=40):
        (_, *outcome), (observation, *blind_outcome) = seeing.step(action), blind.step(action)
        assert outcome == blind_outcome and not observation[:4].any()
    assert outcome[2]


def test_the_two_roads_are_never_in_the_crossing_at_once():
    env, rng = crossing(), np.random.default_rng(0)
    for seed in range(20):
        env.reset(seed=seed)
        for action in rng.random(40) < 0.3:
            env.step(action)
            inside = env.people[:, 7:9]
            assert not (inside[[EAST, WEST]].any() and inside[[NORTH, SOUTH]].any())
