import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as gymnasium_check

from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.request import EnvRequest

ENVS = Path(__file__).parents[2] / "envs"
RULES = runpy.run_path(str(ENVS / "reorder_rules.py"))


def request(**config):
    return EnvRequest("Inventory-v0", ENVS, ("inventory.py",), config)


def make(**config):
    return resolve(request(**config)).make("ansi").unwrapped


@pytest.mark.slow
def test_it_passes_both_checkers():
    report = check_env(request())
    assert (report.warnings, report.fixes) == ([], [])
    gymnasium_check(make(), skip_close_check=True)


def test_an_order_takes_two_days_and_unmet_demand_is_lost():
    env = make()
    env.reset(seed=0)
    env.demand[7:10] = 30, 25, 10
    steps = [env.step(action) for action in (4, 0, 0)]
    assert [tuple(step[0][:2]) for step in steps] == [(20, 40), (40, 0), (30, 0)]
    assert [step[1] for step in steps] == pytest.approx([-20 - 0.1 * 20, -2 * 5, -0.1 * 30])
    assert [step[4]["lost_sales"] for step in steps] == [0, 5, 0]
    assert env.render() == "Thu  stock  30  due   0  ######"


def test_the_splits_share_no_day_and_the_observation_holds_only_past_demand():
    train, validation, test = (make(split=split) for split in ("train", "validation", "test"))
    joined = np.hstack([train.history, validation.history, test.history])
    assert np.array_equal(joined.ravel(), test.history.base.ravel())
    observation, _ = test.reset(seed=0)
    assert observation[2] == pytest.approx(np.mean(test.demand[:7]))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "steps"), [("min_max", (2, 5)), ("days_of_cover", (0.25, 0.5))])
def test_no_neighbour_on_the_grid_beats_a_rules_levels(name, steps):
    env, rule = make(), RULES[name]
    tuned = np.array(rule.__defaults__, float)

    def cost(levels):
        return RULES["mean_cost"](env, partial(rule, low=levels[0], high=levels[1]))

    moves = [*np.diag(steps), *-np.diag(steps)]
    assert cost(tuned) < min(cost(tuned + move) for move in moves)
