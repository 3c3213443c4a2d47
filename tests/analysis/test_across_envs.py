import numpy as np
import pytest
from scipy import stats
from synthetic import Variant, write_sweep

from rlsweep.analysis.across_envs import (
    AGGREGATES,
    across_envs,
    bootstrapped,
    improvement,
    iqm,
    overall_findings,
    overall_rows,
    profile,
    share_interval,
)
from rlsweep.analysis.table import Table


def test_interquartile_mean_weighs_envs_equally():
    a, b = np.array([0.0, 1, 2, 100]), np.array([3.0, 4, 5, -50])
    assert iqm([a, b]) == pytest.approx(stats.trim_mean([*a, *b], 0.25))
    assert iqm([np.zeros(2), np.ones(20)]) == pytest.approx(0.5)


def test_aggregates_and_profile_on_hand_worked_scores():
    envs = [np.array([0.0, 0.4]), np.array([0.5]), np.array([0.8, 2.0])]
    found = [AGGREGATES[name](envs) for name in ("mean", "median", "optimality_gap")]
    assert found == pytest.approx([0.7, 0.5, (0.8 + 0.5 + 0.1) / 3])
    assert profile(envs, np.array([-1, 0.4, 1, 2])) == pytest.approx([1, 2 / 3, 1 / 6, 0])


@pytest.mark.slow
@pytest.mark.parametrize("name", AGGREGATES)
def test_intervals_cover(name):
    rng, means = np.random.default_rng(0), [0.2, 0.5, 0.8]
    truth = AGGREGATES[name]([rng.normal(mean, 0.2, 100_000) for mean in means])
    found = [bootstrapped(name, [rng.normal(mean, 0.2, 5) for mean in means]) for _ in range(600)]
    assert np.mean([e.low <= truth <= e.high for e in found]) >= 0.93


def test_probability_of_improvement_counts_ties_as_half():
    a, b = [np.array([1.0, 3]), np.array([5.0])], [np.array([1.0, 2]), np.array([0.0])]
    assert improvement(a, b) == pytest.approx((2.5 / 4 + 1) / 2)


@pytest.mark.parametrize("wins", [0, 4, 6])
def test_a_share_has_wilsons_interval_for_the_side_with_fewer_seeds(wins):
    found = share_interval(np.array(wins / 6), [np.zeros(3)] * 2, [np.zeros(9)] * 2)
    assert found == pytest.approx(stats.binomtest(wins, 6).proportion_ci(method="wilson"))


def test_an_env_without_a_target_is_scaled_to_its_best_seed_and_named(tmp_path):
    finals = {("A", "ppo"): 90, ("A", "dqn"): 50, ("B", "ppo"): 8, ("B", "dqn"): 4}
    variants = [
        Variant(env + a, env=env, algorithm=a, target={"A": 100}.get(env), finals=(final,) * 5)
        for (env, a), final in finals.items()
    ]
    found = across_envs(Table.of(write_sweep(tmp_path, variants, records=False)))
    first, second = overall_rows(found)
    assert (first["mean"], first["optimality_gap"]) == pytest.approx((0.95, 0.05))
    assert second["probability_of_improvement_low"] < second["probability_of_improvement"] == 1
    assert "1 is the env's target (the best seed on B)" in str(overall_findings(found)[0])
