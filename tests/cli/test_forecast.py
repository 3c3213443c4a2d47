"""The advice and the times that `check` gives, and the timing of the engine behind them."""

from dataclasses import replace

import pytest
import ray
from trial_cases import game

from rlsweep import running
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.sweep import forecast
from rlsweep.sweep.forecast import Machine, sweep_s
from rlsweep.text.checks import workers_advice
from rlsweep.training import pace
from rlsweep.training.pace import Pace, pace_of

CARTPOLE = {"env": "CartPole-v1", "algorithm": "ppo", "steps": "100k", "seeds": 1}


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.setattr(forecast, "trials_in_memory", lambda memory: 100)

    def plan(cost_s, waits=False, **settings):
        found = running.prepare(CARTPOLE | settings, None, tmp_path / "out")[0].checked()
        checks = {
            key: replace(report, step_cost_s=cost_s, step_waits=waits)
            for key, report in found.checks.items()
        }
        return replace(found, checks=checks)

    return plan


def machine(plan, cores):
    return Machine(cores, 4.0, {variant.name: Pace(5e-6, 3e-4, 2e-5) for variant in plan.variants})


@pytest.mark.parametrize(
    ("cost_s", "waits", "settings", "trials", "cores", "advice"),
    [
        (2e-6, False, {}, 1, 2, "not needed"),
        (1e-3, False, {}, 1, 4, "worth adding: 4 should"),
        (1e-3, False, {}, 4, 4, "4 should make a trial about"),
        (1e-3, False, {}, 1, 1, "no speed-up on this machine's one core"),
        (5e-3, True, {}, 4, 1, "worth adding: 4 should"),
        (5e-3, True, {"num_envs": 1}, 1, 4, "no speed-up with num_envs: 1"),
    ],
)
@pytest.mark.slow
def test_the_advice_on_workers(planned, cost_s, waits, settings, trials, cores, advice):
    plan = planned(cost_s, waits, **settings)
    [variant] = plan.variants
    found = workers_advice(variant, plan.check(variant), trials, machine(plan, cores))
    assert found.startswith(advice)


@pytest.mark.slow
def test_trials_share_the_cores_unless_they_compare_workers(planned):
    def seconds(cores, **settings):
        plan = planned(10e-3, True, evaluation=False, **settings)
        return sweep_s(plan, machine(plan, cores))[0]

    assert seconds(2, seeds=4) == pytest.approx(2000, rel=0.05)
    assert seconds(2, seeds=3) == pytest.approx(2000, rel=0.05)
    assert seconds(8, seeds=4) == pytest.approx(1000, rel=0.05)
    assert seconds(2, seeds=2, sweep={"workers": [0, 1]}) == pytest.approx(4000, rel=0.05)


@pytest.mark.slow
def test_the_forecast_counts_baselines_and_the_test_env(planned):
    def longest_s(**settings):
        plan = planned(1e-3, seeds=2, evaluation={"final_episodes": 10}, **settings)
        return sweep_s(plan, machine(plan, 1))[1]

    plain, each_s = longest_s(), 2 * 10 * 500 * (1e-3 + 2e-5)
    # The rule and random play on two envs, and the trials on one.
    both = longest_s(baselines={"left": lambda observation: 0}, test=True)
    assert both - plain == pytest.approx(5 * each_s)


@pytest.mark.parametrize("engine", ["fast", "stock"])
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
@pytest.mark.slow
def test_a_variant_is_timed_without_ray_or_the_env(tmp_path, monkeypatch, engine, algorithm):
    settings = {"env": "Blackjack-v1", "algorithm": algorithm, "engine": engine, "workers": 2}
    plan = running.prepare(CARTPOLE | settings, None, tmp_path)[0]
    [variant], had_ray = plan.variants, ray.is_initialized()
    monkeypatch.setattr(pace, "_timed", {})
    resolved = plan.resolved(variant)
    monkeypatch.setattr(ResolvedEnv, "make", lambda *_: pytest.fail("The env was built."))
    assert min(pace_of(variant, resolved)) > 0
    assert ray.is_initialized() == had_ray


@pytest.mark.parametrize(("name", "algorithm"), [("Nim", "ppo"), ("Nim", "dqn"), ("Quiz", "ppo")])
@pytest.mark.slow
def test_agents_are_timed_as_they_are_sampled(tmp_path, monkeypatch, name, algorithm):
    file = CARTPOLE | game(name) | {"algorithm": algorithm}
    plan = running.prepare(file, None, tmp_path, in_process=True)[0]
    [variant], timed, time = plan.variants, [], pace._time
    monkeypatch.setattr(pace, "_timed", {})
    monkeypatch.setattr(pace, "_time", lambda job: timed.append(job) or time(job))
    monkeypatch.setattr(ResolvedEnv, "make", lambda *_: pytest.fail("The env was built."))
    assert min(pace_of(variant, plan.resolved(variant), 6.4)) > 0
    [job] = timed
    assert job.resolved.facts == variant.facts and job.resolved.time_limit == 6
    assert job.settings.self_play == variant.settings.self_play


def test_a_huge_round_is_timed_small_and_scaled(tmp_path, monkeypatch):
    timed = []
    monkeypatch.setattr(pace, "_timed", {})
    monkeypatch.setattr(pace, "_time", lambda job: timed.append(job) or Pace(1, 1, 1))
    params = {"steps_per_round": "10M", "minibatch_size": 51_200, "hiddens": [5120]}
    plan = running.prepare(CARTPOLE | {"num_envs": 1000, "params": params}, None, tmp_path)[0]
    [variant] = plan.variants
    assert pace_of(variant, plan.resolved(variant)) == (10, 1000, 10)
    assert (timed[0].batch.num_envs, timed[0].batch.steps_per_round) == (16, 512)
