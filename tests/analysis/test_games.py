"""Reading a competitive game's results."""

import numpy as np
import pytest
from made_up_games import Game, write_game
from simulations import false_claims, match_returns

from rlsweep.analysis.games import head_to_head
from rlsweep.analysis.ranking import top_trial
from rlsweep.analysis.roles import role_scores
from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.report.answer import answer
from rlsweep.view import Results

FIVE = (0, 1, 2, 3, 4)


def kinds(findings):
    return [finding.kind for finding in findings]


def test_variants_that_all_beat_random_play_are_ranked_by_playing_each_other(tmp_path):
    stored = write_game(tmp_path, {"good": 20, "better": 22}, seeds=FIVE)
    table = Results(stored).table().set_index("variant")
    assert list(table["win_rate.random"]) == [1, 1]
    assert table["verdict"].to_dict() == {"better": "best", "good": "worse"}
    assert stored.trials.set_index("trial")["variant"][top_trial(stored)] == "better"
    good, better = Table.of(stored).results
    assert head_to_head(better, good).points == pytest.approx(0.88, abs=0.03)
    assert head_to_head(better, good).points + head_to_head(good, better).points == pytest.approx(1)


def test_a_common_panel_keeps_false_winners_rare():
    rng = np.random.default_rng(0)
    assert false_claims(match_returns(rng, 2, 5) for _ in range(2000)) < 0.06
    assert false_claims(match_returns(rng, 2, 5, panel=False) for _ in range(500)) > 0.15


def test_return_against_oneself_is_not_shown_and_is_no_problem(tmp_path):
    results = Results(write_game(tmp_path, {"ppo": 3}))
    text = results.summary(verbose=True)
    assert "won/drawn/lost" in text
    assert "train return" not in text.lower()
    assert SweepFindings(Table.of(results._stored)).problems == []
    assert results.curves()["rating"].iloc[-1] == 525
    assert results.curves(y="outcome.draw")["outcome.draw"].max() == 0


def test_each_baseline_gets_a_verdict_from_the_games_against_it(tmp_path):
    rules = {"weak": 1, "level": 3, "strong": 5}
    table = Table.of(write_game(tmp_path, {"ppo": 3}, baselines=rules, seeds=FIVE))
    found = {f.figures["baseline"].name: f for f in SweepFindings(table).baselines}
    assert {name: finding.kind for name, finding in found.items()} == {
        "strong": "rl_loses",
        "level": "rl_undecided",
        "weak": "rl_wins",
    }
    rows = {row["variant"]: row for row in table.rows()}
    assert [rows[name]["verdict"] for name in ("strong", "ppo")] == ["best", "worse"]
    assert [rows[name]["verdict"] for name in ("level", "weak")] == [None, "worse"]
    [leader] = answer(SweepFindings(table)).leaders
    assert (leader.top.name, leader.tally.win) == ("strong", rows["ppo"]["loss_rate.strong"])
    games = table.stored.matches.query("opponent == 'weak'")
    assert rows["ppo"]["win_rate.weak"] == (games["outcome"] == "win").mean()
    assert rows["weak"]["win_rate.random"] == pytest.approx(0.73, abs=0.05)


def test_drawing_every_game_against_perfect_play_is_a_tie(tmp_path):
    stored = write_game(tmp_path, {"ppo": 4}, Game(draws_from=3), baselines={"perfect": 9})
    [finding] = SweepFindings(Table.of(stored)).baselines
    assert finding.kind == "rl_ties"
    assert "wins 0%, draws 100% and loses 0% of 300 games" in finding.text
    assert "0/100/0" in Results(stored).summary()


def test_where_stakes_differ_the_return_decides_and_not_the_win_rate(tmp_path):
    game = Game(stakes=(1, 6))
    stored = write_game(tmp_path, {"ppo": 1}, game, baselines={"bold": 0.5}, seeds=FIVE)
    finding = SweepFindings(Table.of(stored)).baselines[0]
    assert finding.figures["tally"].win > 0.55
    assert finding.kind == "rl_loses"
    assert "a mean return of -" in finding.text


@pytest.mark.parametrize(
    ("ratings", "problems", "notes"),
    [
        ((100, 200, 300, 400, 500, 600, 700, 800, 900, 1000), ["still_improving"], []),
        ((200, 400, 600, 700, 700, 600, 500, 400, 300, 250), ["collapsed"], []),
        ((300, 480, 520, 490, 510, 530, 480, 540, 500, 490), [], ["plateau"]),
    ],
)
def test_the_rating_tells_how_training_went(tmp_path, ratings, problems, notes):
    found = SweepFindings(Table.of(write_game(tmp_path, {"ppo": 3}, ratings=ratings)))
    assert (kinds(found.problems), kinds(found.games)) == (problems, notes)


@pytest.mark.parametrize(
    ("baselines", "kind"), [(None, "even_with_random"), ({"rule": 2}, "no_better_than_random")]
)
def test_not_beating_random_play_is_a_fault_where_a_rule_does(tmp_path, baselines, kind):
    stored = write_game(tmp_path, {"ppo": 0}, baselines=baselines)
    assert kinds(SweepFindings(Table.of(stored)).problems) == [kind]


def test_no_win_rate_is_given_where_one_side_always_gets_more(tmp_path):
    for first_move, shown in {0: True, 30: False}.items():
        game = Game(first_move=first_move, stakes=(1, 2))
        text = Results(write_game(tmp_path / str(shown), {"ppo": 2}, game)).summary()
        assert ("% won" in text) == shown


def test_a_side_that_wins_far_more_is_named(tmp_path):
    stored = write_game(tmp_path, {"a": 6, "b": 6}, Game(first_move=2))
    [note] = (f for f in SweepFindings(Table.of(stored)).games if f.kind == "uneven_sides")
    assert note.figures["sides"] == ("X", "O")
    assert note.figures["rates"] == pytest.approx((0.88, 0.12), abs=0.07)


@pytest.mark.parametrize(
    ("first_move", "verdicts", "kind"),
    [(0, ["better", "better"], "roles"), (-30, ["undecided", "undecided"], "weak_role")],
)
def test_each_role_is_held_against_random_play_in_its_place(tmp_path, first_move, verdicts, kind):
    game = Game(first_move=first_move, roles=("striker", "keeper"))
    table = Table.of(stored := write_game(tmp_path, {"ppo": 2}, game, seeds=FIVE))
    scores = role_scores(table.results[0])
    assert {s.role: s.verdict for s in scores} == dict(zip(game.roles, verdicts, strict=True))
    assert kinds(SweepFindings(table).baselines) == [kind]
    assert "keeper" in Results(stored).summary()
