from dataclasses import replace

import pytest
from synthetic import Variant, puzzle, worker_study, write_sweep

from rlsweep.analysis.loading import variant_results
from rlsweep.analysis.scaling.families import families
from rlsweep.analysis.scaling.findings import batch_findings, findings
from rlsweep.errors import InputError
from rlsweep.view import Results

ONE, GROWN, HELD = puzzle()


def said(path, variants):
    (family,) = families(variant_results(write_sweep(path, variants, records=False)))
    return {finding.kind: str(finding) for finding in findings(family)}


def scaling(path, variants, **options):
    return Results(write_sweep(path, variants, records=False)).scaling(**options)


def batches(critical, counts=(1, 2, 4, 8)):
    """Steps to target grow as 1 + batch / critical."""
    shared = {"num_envs": 1, "per_worker": True, "steps": 120_000, "episodes": 2400, "spread": 1}
    return [
        Variant(f"w{w}", workers=w, pace=4000 * (1 + 120 * w / critical), **shared) for w in counts
    ]


RULES = {
    # rule: (where it must fire, the nearest case where it must not)
    "grown_batch": (puzzle(), [ONE, replace(GROWN, pace=ONE.pace / 2), HELD]),
    "grown_batch_unproven": ([ONE, replace(GROWN, seeds=(0,))], puzzle()),
    "reshaped_batch": ([ONE, replace(HELD, pace=40_000)], [ONE, GROWN]),
    "identical": (worker_study([1, 2]), [Variant("a", workers=1), Variant("b", workers=2)]),
    "forecast": (worker_study([1, 2]), worker_study([1, 2], learn_s=1e-2)),
    "time_to_target": ([ONE, HELD], [replace(v, level=50) for v in (ONE, HELD)]),
    "missed_target": ([ONE, GROWN], [ONE, HELD]),
    "no_target": ([replace(v, target=None) for v in puzzle()], worker_study([1, 2], target=None)),
    "critical_batch": (batches(400), batches(400, (1, 2))),
    "serial_share": (worker_study([0, 2], learn_s=4e-3), worker_study([0, 2])),
    "sending": (worker_study([0, 4], sync_s=1e-4), worker_study([0, 4])),
    "uneven_shares": (worker_study([1, 8]), worker_study([1, 6])),
    "startup": ([ONE, replace(HELD, startup_s=60)], [ONE, replace(HELD, startup_s=5)]),
    "oversubscribed": (
        worker_study([1, 2, 6], cores=2),
        worker_study([1, 2, 6], cores=2, waits=True),
    ),
    "waiting_env": (worker_study([1, 2, 6], cores=2, waits=True), worker_study([1, 2, 6], cores=2)),
    "resumed": (worker_study([1, 2], resumed=True), worker_study([1, 2])),
}


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_fires_where_it_should_and_only_there(tmp_path, rule):
    fires, quiet = RULES[rule]
    assert rule in said(tmp_path / "fires", fires)
    assert rule not in said(tmp_path / "quiet", quiet)


def test_the_batch_is_named_as_the_cause_only_with_a_control(tmp_path):
    text = said(tmp_path / "control", puzzle())["grown_batch"]
    for part in (
        "not the workers",
        "120 to 1,440",
        "266 gradient steps instead of 3,200",
        "num_envs: 12",
    ):
        assert part in text
    as_bad = replace(HELD, pace=2 * GROWN.pace)
    assert "The likely cause" in said(tmp_path / "none", [ONE, GROWN, as_bad])["grown_batch"]


def test_the_control_shows_a_loss_that_an_unsure_baseline_cannot(tmp_path):
    found = said(tmp_path, [replace(ONE, seeds=(0,)), GROWN, HELD])
    assert "grown_batch_unproven" not in found
    for part in (
        'did worse in training than "held"',
        "not the workers",
        'do not show that it learned less than "one"',
    ):
        assert part in found["grown_batch"]


def test_a_learner_that_takes_four_fifths_caps_the_speed_up(tmp_path):
    text = said(tmp_path, worker_study([0, 2], learn_s=4e-3))["serial_share"]
    assert "take 80% of each round" in text
    assert "at most 1.25 times" in text


def test_speed_up_efficiency_and_time_split(tmp_path):
    row = scaling(tmp_path, worker_study([1, 4], sync_s=0)).iloc[1]
    assert row["speedup"] == pytest.approx(1.1 / 0.35, rel=0.03)
    assert row["efficiency"] == pytest.approx(row["speedup"] / 4)
    assert (row["sample_share"], row["ceiling"]) == pytest.approx((0.25 / 0.35, 11))


def test_time_to_target_splits_exactly_and_misses_make_it_a_bound(tmp_path):
    rows = scaling(tmp_path, puzzle()).set_index("variant")
    sooner = rows.loc["one", "time_to_target_s"] / rows["time_to_target_s"]
    assert list(rows["throughput_factor"] * rows["sample_efficiency_factor"]) == pytest.approx(
        list(sooner)
    )
    assert rows.loc["grown", ["reached", "steps_to_target", "bound"]].tolist() == [
        0,
        24_000,
        "upper",
    ]
    assert list(rows.index[rows["recommended"]]) == ["held"]


def test_recommends_the_fewest_workers_near_the_best_throughput(tmp_path):
    rows = scaling(tmp_path, worker_study([1, 2, 4, 6, 12], learn_s=2.5e-3, sync_s=0))
    assert rows.loc[rows["recommended"], "workers"].tolist() == [4]


def test_the_fastest_is_named_only_if_the_seeds_show_it(tmp_path):
    assert "it is the fastest" in said(tmp_path / "a", worker_study([1, 4]))["recommendation"]
    alike = worker_study([0, 1], sync_s=0, seeds=(0, 1, 2))
    for name, variants in {
        "b": alike,
        "c": [replace(alike[0], sample_s=0.99e-3), alike[1]],
    }.items():
        assert "the fastest" not in said(tmp_path / name, variants)["recommendation"]


def test_a_fast_variant_that_learns_less_is_not_recommended_without_a_target(tmp_path):
    rows = scaling(tmp_path, [replace(v, target=None) for v in (ONE, GROWN)])
    assert rows.loc[rows["recommended"], "variant"].tolist() == ["one"]


@pytest.mark.parametrize("workers", [5, 12])
@pytest.mark.parametrize("machine", [{}, {"cores": 2}, {"cores": 2, "waits": True}])
def test_forecast_is_for_a_core_per_worker(tmp_path, workers, machine):
    rows = scaling(tmp_path, worker_study([1, 2, 4], sync_s=1e-5, **machine), forecast=[workers])
    truth = 1 / sum(Variant("", workers=workers, sync_s=1e-5).seconds_per_step().values())
    assert rows.loc[rows["forecast"], "steps_per_s"].item() == pytest.approx(truth, rel=0.05)


def test_a_forecast_that_cannot_be_made_is_refused(tmp_path):
    with pytest.raises(InputError, match="from 1 to 12"):
        scaling(tmp_path / "a", worker_study([1, 2]), forecast=[13])
    with pytest.raises(InputError, match="too little to forecast 4"):
        scaling(tmp_path / "b", puzzle(), forecast=[4])


def test_critical_batch_is_recovered_but_not_extrapolated(tmp_path):
    found = scaling(tmp_path / "in", batches(400))["critical_steps_per_round"][0]
    assert found == pytest.approx(400, rel=0.25)
    assert "above 960" in said(tmp_path / "out", batches(1e5))["critical_batch"]


def test_critical_batch_needs_no_change_of_workers(tmp_path):
    variants = [replace(v, workers=0, steps_per_round=120 * v.workers) for v in batches(400)]
    (found,) = batch_findings(variant_results(write_sweep(tmp_path, variants, records=False)))
    assert found.kind == "critical_batch"


def test_other_settings_make_other_families(tmp_path):
    variants = [
        Variant(
            f"{lr} {size} {w}", workers=w, steps_per_round=size, swept={"params.lr": lr}, seeds=(0,)
        )
        for lr in (0.1, 0.2)
        for size in (120, 240)
        for w in (1, 2)
    ]
    found = families(variant_results(write_sweep(tmp_path, variants, records=False)))
    assert [[m.name for m in f.members] for f in found] == [
        [f"{lr} {size} {w}" for w in (1, 2)] for lr in (0.1, 0.2) for size in (120, 240)
    ]


def test_without_worker_counts_the_frame_is_empty_but_has_its_columns(tmp_path):
    empty, full = scaling(tmp_path / "a", [ONE]), scaling(tmp_path / "b", puzzle())
    assert empty.empty
    assert list(empty) == list(full)


def test_a_greedy_score_that_disagrees_with_training_is_pointed_out(tmp_path):
    unharmed = replace(GROWN, finals=(220, 221, 222, 223, 224))
    assert "only while exploring" in said(tmp_path / "a", [ONE, unharmed])["grown_batch"]
    assert "only while exploring" not in said(tmp_path / "b", [ONE, GROWN])["grown_batch"]
