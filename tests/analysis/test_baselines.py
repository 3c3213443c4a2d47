from dataclasses import replace

import numpy as np
import pytest
from simulations import STUDIES, Study
from synthetic import Variant, write_sweep

from rlsweep.analysis.paired import Gains
from rlsweep.analysis.ranking import top_trial
from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.errors import InputError
from rlsweep.report.answer import answer
from rlsweep.report.tables import variant_blocks


def ppo(name="ppo", rule=150, **settings):
    usual = {"seeds": (0, 1, 2), "finals": (198, 200, 202), "episode_spread": 10, "target": None}
    baselines = {"rule": rule, "random": 0} if rule else {}
    return Variant(name, **usual | {"baselines": baselines} | settings)


@pytest.fixture
def found(tmp_path_factory):
    def build(*variants, change=lambda stored: stored):
        stored = write_sweep(tmp_path_factory.mktemp("sweep"), variants)
        return SweepFindings(Table.of(change(stored)))

    return build


def verdicts(found):
    return [(row["variant"], row["verdict"]) for row in found.table.rows()]


def kinds(findings):
    return [finding.kind for finding in findings]


def test_the_interval_over_seeds_is_students():
    gains = np.repeat([1.0, 2.0, 3.0], 10)
    found = Gains.of(gains, gains, np.arange(30)).difference()
    assert (found.mean, found.high) == pytest.approx((2, 2 + 4.3027 / 3**0.5), abs=1e-3)


def test_seeds_that_agree_by_chance_decide_nothing():
    gains = np.tile([-9.0, 11.0], 15)
    assert Gains.of(gains, np.repeat([0, 1, 2], 10), np.arange(30)).difference().sign == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_false_verdicts_are_rare(name):
    # 5%, and two standard errors of 400 runs.
    assert Study(**STUDIES[name]).claims(400) <= 0.072


@pytest.mark.parametrize("gap", [8, -8])
def test_three_seeds_decide_a_clear_gap(gap):
    assert Study(gap=gap, baselines=2).claims(100) >= 0.95


def test_rl_beats_a_weaker_rule(found):
    said = found(ppo(test_gap=0))
    assert verdicts(said) == [("ppo", "best"), ("rule", "worse"), ("random", "worse")]
    ours, rule, _ = said.table.rows()
    assert rule["baseline"] and not ours["baseline"] and rule["rank"] is rule["algorithm"] is None
    assert rule["test_return_low"] < 150 < rule["test_return_high"]
    assert rule["rl_gain"] == pytest.approx(ours["test_return"] - rule["test_return"])
    assert rule["rl_gain_low"] < 50 < rule["rl_gain_high"]
    (verdict,) = said.baselines
    assert verdict.text.startswith('RL beats "rule" by ') and "90 test episodes" in verdict.text
    assert verdict.figures["share"] == pytest.approx(1 / 3, abs=0.03)
    assert answer(said).leaders[0].status == "RL beats every baseline"
    assert not said.problems


def test_a_better_rule_is_the_winner_everywhere(found):
    said = found(ppo(rule=260), ppo("other", rule=260, finals=(196, 199, 202)))
    assert verdicts(said)[0] == ("rule", "best")
    assert {verdict for _, verdict in verdicts(said)[1:]} == {"worse"}
    assert said.baselines[0].text.startswith('"rule" wins: it beats RL by ')
    assert said.verdicts[0].text.startswith("No clear winner among RL variants: ")
    opening = answer(said)
    assert opening.leaders[0].top.name == "rule" and opening.leaders[0].decided
    assert opening.verdicts[0] is said.baselines[0]
    assert variant_blocks(said.table)[0].rows[0]["variant"] == "rule"


def test_a_gap_within_the_seeds_spread_is_undecided(found):
    said = found(ppo(rule=190, finals=(170, 200, 230)))
    assert verdicts(said)[:2] == [("ppo", "best"), ("rule", "undecided")]
    assert kinds(said.baselines) == ["rl_undecided"] and not answer(said).leaders[0].decided


@pytest.mark.parametrize(
    ("finals", "spread", "key"),
    [((170, 200, 230), 10, "seeds"), ((200,) * 3, 300, "test.episodes")],
)
def test_the_advice_names_only_the_larger_spread(found, finals, spread, key):
    said = found(ppo(rule=199, finals=finals, episode_spread=spread, test_gap=0))
    assert said.baselines[0].advice == f"Raise `{key}` to narrow the interval."


def test_one_seed_gets_no_verdict(found):
    said = found(ppo(seeds=(0,), finals=(200,)))
    assert {verdict for _, verdict in verdicts(said)} == {None}
    assert "one seed is too few" in said.baselines[0].text


def test_sentences_quote_the_random_row(found):
    said = found(ppo(baselines={"random": 300}))
    random = said.table.rows()[0]
    assert said.problems[0].figures["random"] == pytest.approx(random["final_return"])


@pytest.mark.parametrize("rule", [-50, 20])
def test_no_percentage_across_zero_or_near_it(found, rule):
    assert found(ppo(rule=rule)).baselines[-1].figures["share"] is None


def test_one_test_episode_played_again_and_again_decides_nothing(found):
    said = found(ppo(test_gap=0, episode_spread=0))
    said.table.stored.scores["trajectory"] = 7
    assert kinds(said.baselines) == ["rl_undecided"]
    assert "one episode, which the env repeats" in said.baselines[0].text


def test_the_test_env_ranks_nothing(found):
    said = found(ppo(test_gap=100), ppo("second", finals=(178, 180, 182), test_gap=0))
    ranks = {row["variant"]: row["rank"] for row in said.table.rows()}
    assert (ranks["ppo"], ranks["second"]) == (1, 2)
    assert said.baselines[0].kind == "rl_loses" and said.baselines[0].figures["best"].name == "ppo"
    with pytest.raises(InputError, match="no longer a test"):
        Table.of(said.table.stored, "test_return")


def test_a_baseline_that_was_not_scored_is_named(found):
    said = found(ppo(baselines={"broken": None, "random": 0}))
    assert [name for name, _ in verdicts(said)] == ["ppo", "random"]
    assert any('missing for "broken"' in finding.text for finding in said.caveats)


def test_each_env_has_its_own_baselines(found):
    said = found(ppo(), ppo("hard", rule=260, env="Hard-v0"))
    assert kinds(said.baselines) == ["rl_wins", "rl_loses"]
    assert said.baselines[1].text.startswith("On Hard-v0: ")


@pytest.mark.parametrize(
    ("rule", "test_gap", "words"),
    [
        (150, 60, '"ppo" is overfitting: '),
        ((150, 90), 60, "The test env is harder"),
        ((150, 75), 100, "The test env is harder"),
        (None, 60, '"ppo" is overfitting, or the test env is harder'),
        (150, 2, None),
    ],
)
def test_a_baseline_tells_overfitting_from_a_harder_test(found, rule, test_gap, words):
    problems = found(ppo(rule=rule, test_gap=test_gap)).problems
    assert [f.text.startswith(words) for f in problems] == [True] * bool(words)


def test_a_trained_baseline_that_falls_too_does_not_clear_the_agent(found):
    def trained(stored):
        own = stored.sweep.variants[0].model_copy(update={"trained_baselines": ["rule"]})
        return replace(stored, sweep=stored.sweep.model_copy(update={"variants": [own]}))

    [problem] = found(ppo(rule=(150, 90), test_gap=60), change=trained).problems
    assert problem.text.startswith('"ppo" is overfitting, or the test env is harder')


@pytest.mark.parametrize(("level", "expected"), [(400, ["overfitting"]), (205, [])])
def test_a_gap_from_training_to_validation_is_overfitting(found, level, expected):
    def held_out(stored):
        (own,) = stored.sweep.variants
        envs = stored.sweep.envs | {"held": stored.sweep.envs[own.env_key]}
        own = own.model_copy(update={"scoring_env_key": "held"})
        return replace(
            stored, sweep=stored.sweep.model_copy(update={"variants": [own], "envs": envs})
        )

    assert kinds(found(ppo(level=level), change=held_out).problems) == expected


def one_family(stored):
    recipe = {"recipe": {"facts": {"name": "Toy-v0"}}}
    envs = {key: env.model_copy(update=recipe) for key, env in stored.sweep.envs.items()}
    return replace(stored, sweep=stored.sweep.model_copy(update={"envs": envs}))


def ablation(same_reward, random=0):
    blind = {"finals": (98, 100, 102), "baselines": {"rule": 90, "random": random}}
    return (
        ppo("full", env="Toy-v0 see=all", same_reward=same_reward),
        ppo("blind", env="Toy-v0 see=none", same_reward=same_reward, **blind),
    )


def test_same_reward_ranks_an_ablation_by_return(found):
    apart = found(*ablation(False), change=one_family)
    assert len(apart.table.rankings) == 2 and "`same_reward: true`" in apart.verdicts[-1].advice
    said = found(*ablation(True), change=one_family)
    assert verdicts(said)[:2] == [("full", "best"), ("blind", "worse")]
    assert said.table.rankings[0].shares("auc") and "not_same_reward" not in kinds(said.caveats)
    assert top_trial(said.table.stored) in [t["trial"] for t in said.table.results[0].trials]


def test_random_play_disproves_same_reward(found):
    assert "not_same_reward" in kinds(found(*ablation(True, random=-50), change=one_family).caveats)
