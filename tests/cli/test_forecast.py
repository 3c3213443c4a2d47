"""The advice and the times that `check` gives, for step costs and machines that are made up."""

from dataclasses import replace

import pytest
from commands import write_experiment

from rlsweep import api
from rlsweep.cli.checking import workers_advice
from rlsweep.cli.forecast import Machine, best_workers, sweep_s

CARTPOLE = {"env": "CartPole-v1", "algorithm": "ppo", "steps": "100k", "seeds": 1}


@pytest.fixture
def planned(tmp_path):
    def plan(cost_s, waits=False, **settings):
        file = write_experiment(tmp_path / "e.yaml", **CARTPOLE | settings)
        found = api.prepare(file, None, tmp_path / "out")[0].checked()
        checks = {
            key: replace(report, step_cost_s=cost_s, step_waits=waits)
            for key, report in found.checks.items()
        }
        return replace(found, checks=checks)

    return plan


def first(plan):
    return plan.variants[0], plan.check(plan.variants[0])


@pytest.mark.parametrize(
    ("cost_s", "waits", "settings", "trials", "cores", "advice"),
    [
        (2e-6, False, {}, 1, 2, "unlikely to pay"),
        (1e-3, False, {}, 1, 4, "likely to pay: 4 should"),
        (1e-3, False, {}, 4, 4, "4 should make a trial about"),
        (1e-3, False, {}, 1, 1, "cannot pay on this machine's one core"),
        (5e-3, True, {}, 4, 1, "likely to pay: 4 should"),
        (5e-3, True, {"num_envs": 1}, 1, 4, "cannot pay with num_envs: 1"),
    ],
)
def test_the_advice_on_workers(planned, cost_s, waits, settings, trials, cores, advice):
    plan = planned(cost_s, waits, **settings)
    assert workers_advice(*first(plan), trials, Machine(cores, 1)).startswith(advice)


def test_a_slower_machine_changes_the_time_and_not_the_advice(planned):
    quick, slow = planned(1e-4), planned(4e-4)
    assert best_workers(*first(slow), Machine(4, 4)) == pytest.approx(
        best_workers(*first(quick), Machine(4, 1))
    )
    assert sweep_s(slow, Machine(4, 4))[0] == pytest.approx(4 * sweep_s(quick, Machine(4, 1))[0])


def test_trials_share_the_cores_unless_they_compare_workers(planned):
    def seconds(cores, **settings):
        plan = planned(10e-3, True, evaluation=False, **settings)
        return sweep_s(plan, Machine(cores, 1))[0]

    assert seconds(2, seeds=4) == pytest.approx(2000, rel=0.05)
    assert seconds(8, seeds=4) == pytest.approx(1000, rel=0.05)
    assert seconds(2, seeds=2, sweep={"workers": [0, 1]}) == pytest.approx(4000, rel=0.05)
