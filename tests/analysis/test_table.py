from dataclasses import replace

import pytest
from synthetic import Variant, grid, search, trial_id, worker_study, write_sweep

from rlsweep.analysis.across_envs import across_envs
from rlsweep.analysis.caveats import caveats
from rlsweep.analysis.effects import effect_findings, effects
from rlsweep.analysis.ranking import top_trial
from rlsweep.analysis.selection import select
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import figure
from rlsweep.analysis.verdicts import verdicts
from rlsweep.errors import InputError

HIGH, NEAR, LOW = (200, 204, 196, 202, 198), (190, 210, 197, 195, 193), (20, 24, 16, 22, 18)


@pytest.fixture
def ranked(tmp_path):
    def build(variants, rank_by=None, **options):
        table = Table.of(write_sweep(tmp_path, variants, records=False, **options), rank_by)
        rows = {row["variant"]: row for row in table.rows()}
        return table, rows, {f.kind: str(f) for f in verdicts(table) + caveats(table)}

    return build


def test_says_which_variants_are_significantly_worse(ranked):
    variants = [
        Variant("low", finals=LOW),
        Variant("near", finals=NEAR),
        Variant("top", finals=HIGH),
    ]
    _, rows, said = ranked(variants)
    assert [(name, row["rank"], row["verdict"]) for name, row in rows.items()] == [
        ("top", 1, "best"),
        ("near", 2, "undecided"),
        ("low", 3, "worse"),
    ]
    assert set(said) == {"undecided"}
    assert f"about {rows['near']['more_seeds']} more seeds" in said["undecided"]


def test_the_seeds_advised_are_for_the_runner_up(ranked):
    easy = Variant("easy", finals=(120, 240, 150, 170, 190))
    _, rows, said = ranked([Variant("top", finals=HIGH), Variant("near", finals=NEAR), easy])
    assert rows["easy"]["more_seeds"] < rows["near"]["more_seeds"]
    assert f"about {rows['near']['more_seeds']} more seeds" in said["undecided"]
    assert "seeds: auto" in said["undecided"]


def test_an_interval_ends_at_the_envs_maximum(ranked):
    variants = [Variant("a", finals=(500, 500, 500, 500, 410)), Variant("b", finals=LOW)]
    table, rows, _ = ranked(variants)
    assert figure(table.results[0], "final_return") == "482 (CI 432 to 500)"
    assert rows["a"]["final_return_high"] == 500
    # One top score, or one that misses the target, may not be the maximum.
    for unsure in Variant("a", finals=(500, 499, 498, 497, 410)), replace(variants[0], target=600):
        assert ranked([unsure])[1]["a"]["final_return_high"] > 500


def test_success_rates_a_few_points_apart_are_not_two_groups(ranked):
    [result] = ranked([Variant("a", seeds=(0, 1, 2, 3))])[0].results

    def groups(*rates):
        trials = [t | {"success_rate": r} for t, r in zip(result.trials, rates, strict=True)]
        return replace(result, trials=trials).groups("success_rate")

    assert groups(0, 0, 0, 0.03) is None and groups(0, 0, 0, 0.9) is not None


def test_seeds_in_two_groups_are_shown_in_place_of_an_interval(ranked):
    table, _, said = ranked([Variant("a", finals=(210, -40, 212, 208, -38))])
    assert figure(table.results[0], "final_return") == "110 (3 seeds at 210, 2 at -39)"
    assert "2 of 5 seeds never learned: seeds 1 and 4 scored -40 and -38" in said["split_seeds"]
    said = ranked([Variant("a", finals=(210, 100, 212, 208, 101))])[2]
    assert "2 of 5 seeds scored far lower" in said["split_seeds"]


def test_a_variant_that_never_succeeds_is_ranked_at_zero(ranked):
    variants = [Variant("never"), Variant("often", summary={"success_rate": 0.8})]
    row = ranked(variants, "success_rate")[1]["never"]
    assert (row["success_rate"], row["verdict"]) == (0, "worse")


def test_a_winner_that_never_succeeds_is_pointed_out(ranked):
    variants, record = search(200)
    variants = [replace(variant, summary={"success_rate": 0.0}) for variant in variants]
    said = ranked(variants, search=record.model_copy(update={"winner_learned": False}))[2]
    assert "did not rise and it succeeded in none" in said["unlearned_winner"]


def test_a_clear_winner_needs_no_caveat(ranked):
    _, _, said = ranked([Variant("low", finals=LOW), Variant("top", finals=HIGH)])
    assert said == {
        "clear_winner": '"top" wins, with final return 200.0 ± 3.9. '
        'It is significantly better than "low", with 20.0 ± 3.9.'
    }


def test_one_seed_gets_no_interval_and_no_verdict(ranked):
    _, rows, said = ranked([Variant("a", seeds=(0,)), Variant("b", level=1, seeds=(0,))])
    assert {(row["final_return_low"], row["verdict"]) for row in rows.values()} == {(None, None)}
    assert set(said) == {"one_seed"}


def test_a_tie_at_the_ceiling_is_broken_by_auc(ranked):
    full = (500,) * 5
    _, rows, said = ranked([Variant("slow", pace=9000, finals=full), Variant("quick", finals=full)])
    assert list(rows) == ["quick", "slow"]
    assert rows["slow"]["verdict"] == "tied"
    assert "500 (every seed)" in said["tied"]


def test_bit_identical_variants_count_once(ranked):
    # Against one rival this gap is significant; corrected for the pairs of four copies it is not.
    rival = Variant("rival", finals=tuple(value - 6 for value in HIGH))
    _, rows, said = ranked([*worker_study([0, 1, 2, 4], finals=HIGH), rival])
    assert (rows["rival"]["rank"], rows["rival"]["verdict"]) == (2, "worse")
    assert (rows["workers=4"]["same_as"], rows["workers=4"]["verdict"]) == ("workers=0", "best")
    assert "identical" in said


def test_bit_identical_variants_still_differ_in_speed(ranked):
    _, rows, _ = ranked(worker_study([1, 4]), "steps_per_s")
    assert [row["verdict"] for row in rows.values()] == ["best", "worse"]
    assert next(iter(rows)) == "workers=4"


def test_failed_and_unfinished_trials_stay_visible_and_out_of_the_figures(ranked):
    statuses = {0: "failed", 1: "pending", 2: "interrupted"}
    none = dict.fromkeys(range(5), "pending")
    _, rows, said = ranked(
        [Variant("b", statuses=none), Variant("a", finals=HIGH, statuses=statuses)]
    )
    assert [rows["a"][key] for key in ("seeds", "failed", "unfinished", "final_return")] == [
        2,
        1,
        2,
        200,
    ]
    assert (rows["b"]["rank"], rows["b"]["final_return"]) == (None, None)
    assert set(said) == {"failed", "unfinished"}


def test_without_evaluation_auc_ranks(ranked):
    variants = [
        Variant(name, level=level, evaluated=False) for name, level in (("a", 50), ("b", 200))
    ]
    assert '"b" wins, with area under the training curve' in ranked(variants)[2]["clear_winner"]


def test_giving_up_quickly_does_not_win_time_to_target(ranked):
    _, rows, _ = ranked(
        [Variant("never", level=50, sample_s=1e-6), Variant("slow")], "time_to_target_s"
    )
    assert rows["never"]["time_to_target_s"] < rows["slow"]["time_to_target_s"]
    assert (rows["slow"]["rank"], rows["never"]["reached"], rows["never"]["steps_to_target"]) == (
        1,
        0,
        24_000,
    )


def test_no_leader_where_nothing_reached_the_target(ranked):
    _, rows, said = ranked([Variant("a", level=50), Variant("b", level=60)], "steps_to_target")
    assert set(said) == {"never_reached"}
    assert {row["verdict"] for row in rows.values()} == {None}


def test_envs_are_ranked_apart_and_compared_only_once_normalised(ranked):
    table, rows, _ = ranked(
        [
            Variant(f"{a} {env}", algorithm=a, env=env, target=target, finals=(share * target,) * 5)
            for env, target in (("Small", 1), ("Large", 1000))
            for a, share in (("dqn", 0.5), ("ppo", 0.9))
        ]
    )
    assert [row["rank"] for row in rows.values()] == [1, 2, 1, 2]
    found = [(o.name, round(o.iqm.mean, 6), o.improvement) for o in across_envs(table)]
    assert found == [("ppo", 0.9, None), ("dqn", 0.5, 1.0)]
    with pytest.raises(InputError, match="span 2 envs"):
        top_trial(table.stored)


def test_effects_take_the_seed_as_the_unit(ranked):
    found = effects(ranked(grid([1e-4, 1e-3], [1, 2, 4]))[0])
    rate = found[0]
    assert [(level.value, level.verdict) for level in rate.levels] == [
        ("0.0001", "worse"),
        ("0.001", "best"),
    ]
    assert {level.estimate.seeds for effect in found for level in effect.levels} == {5}
    assert rate.levels[1].estimate.mean - rate.levels[0].estimate.mean == pytest.approx(40, abs=6)
    assert [finding.figures["effect"].key for finding in effect_findings(found)] == ["params.lr"]


def test_workers_that_change_nothing_have_no_effect(ranked):
    assert effects(ranked(worker_study([1, 2]))[0]) == []


@pytest.mark.parametrize(
    ("level", "confirmed", "rule"),
    [
        (200, True, "beats_baseline"),
        (150, True, "no_better"),
        (100, True, "no_better"),
        (200, False, "unconfirmed"),
    ],
)
def test_a_search_is_judged_against_its_baseline(ranked, level, confirmed, rule):
    variants, record = search(level, confirmed=confirmed)
    said = ranked(variants, search=record)[2]
    assert set(said) & {"beats_baseline", "no_better", "unconfirmed"} == {rule}


def test_a_search_leads_with_confirmed_variants_and_never_ranks_a_pruned_one(tmp_path):
    variants, record = search(200)
    stored = write_sweep(tmp_path, variants, search=record)
    rows = Table.of(stored).rows()
    assert (rows[0]["variant"], rows[0]["search_score"]) == ("finalist-01", 250)
    assert [rows[-1][key] for key in ("pruned", "rank", "final_return", "search_score")] == [
        2,
        None,
        None,
        999,
    ]
    assert stored.trials.set_index("trial").loc[top_trial(stored), "variant"] == "finalist-01"


def test_the_top_trial_is_the_leaders_and_not_the_luckiest_seed(tmp_path):
    variants = [Variant("a", finals=NEAR), Variant("b", finals=HIGH)]
    assert max(NEAR) > max(HIGH)
    assert top_trial(write_sweep(tmp_path / "with", variants)) == trial_id("b", 1)
    with pytest.raises(InputError, match="no trial has saved a policy"):
        top_trial(write_sweep(tmp_path / "without", variants, records=False))


@pytest.mark.parametrize(
    ("conditions", "trials"),
    [
        (["lr=1e-4"], 10),
        (["params.lr=0.001", "seed=0", "seed=1"], 4),
        (["steps=24k", "algorithm=PPO"], 20),
    ],
)
def test_where_reads_values_as_people_type_them(ranked, conditions, trials):
    stored = ranked(grid([1e-4, 1e-3], [1, 2]))[0].stored
    assert len(select(stored, conditions).trials) == trials
