"""Scores in games, with players whose strength is known."""

import math
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.seeds import Stream
from rlsweep.errors import InputError
from rlsweep.evaluation.baselines import RANDOM
from rlsweep.evaluation.baselines.sources import load_baseline
from rlsweep.evaluation.rating import RANDOM_PLAY, opponents_after, points, ratings
from rlsweep.evaluation.scoring import play
from rlsweep.evaluation.selection import is_ahead
from rlsweep.results.summary import score_figures
from rlsweep.spec.reading import read_experiment

DATA = Path(__file__).parents[1] / "data"
UNEVEN = (("a",), ("b", "c"))


@cache
def game(name, **config):
    env = name if ":" in name else f"{DATA}/known_games.py:{name}"
    [variant] = read_experiment({"env": env, "env_config": config, "steps": 1}).variants()
    return resolve(variant.request)


def baseline(name):
    return RANDOM if name == "random" else load_baseline(name, f"known_games.py:{name}", DATA, "")


def played(resolved, player, opponent, episodes, opening=0):
    with (
        closing(SeededEnv(resolved, 0, Stream.FINAL, 0)) as env,
        baseline(player).playing(env, None) as ours,
        baseline(opponent).playing(env, None) as theirs,
    ):
        return play(ours, env, episodes, opponent=theirs, opening=opening)


def column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize(
    ("name", "config", "perfect_information", "chance"),
    [
        ("Race", {}, True, False),
        ("Race", {"spread": 3}, True, True),
        ("Kuhn", {}, False, True),
        ("Highest", {}, False, False),
        ("LateSecret", {}, False, False),
        ("PrivateNumbers", {}, False, True),
        ("pettingzoo.classic.connect_four_v3:env", {}, True, False),
        ("pettingzoo.classic.rps_v2:parallel_env", {}, False, False),
    ],
)
def test_random_play_finds_what_a_game_hides(name, config, perfect_information, chance):
    facts = game(name, **config).facts
    assert (facts.perfect_information, facts.chance) == (perfect_information, chance)


def test_perfect_players_win_exactly_from_the_winning_seat():
    rows = played(game("Race"), "perfect", "perfect", range(4))
    assert column(rows, "side") == ["first", "second"] * 2
    assert column(rows, "outcome") == ["win", "loss"] * 2
    figures = score_figures(rows, ())
    assert figures["outcomes"] == {"win": 0.5, "draw": 0.0, "loss": 0.5}
    assert figures["side_outcomes"]["first"] == {"win": 1.0, "draw": 0.0, "loss": 0.0}
    assert figures["returns"] == {"first": 1.0, "second": -1.0}


@pytest.mark.parametrize("cost", [0.01, 0.04])
def test_a_cost_for_each_move_changes_no_result(tmp_path, cost):
    source = (Path(__file__).parents[2] / "envs" / "tic_tac_toe.py").read_text()
    (file := tmp_path / "costly.py").write_text(
        f"{source}\nclass Costly(TicTacToe):\n    def step(self, action):\n"
        "        super().step(action)\n"
        f"        self.rewards[OTHER[self.agent_selection]] -= {cost}\n"
    )
    plain, costly = (
        column(played(game(f"{file}:{name}"), "random", "random", range(60)), "outcome")
        for name in ("TicTacToe", "Costly")
    )
    assert costly == plain and set(plain) == {"win", "draw", "loss"}


def test_both_seats_get_the_same_deal_so_that_the_cards_cancel():
    returns = column(played(game("Kuhn"), "always_bet", "always_bet", range(40)), "episode_return")
    assert set(returns[::2]) == {-2, 2}
    assert np.array_equal(returns[::2], np.negative(returns[1::2]))


def test_a_game_depends_on_its_index_alone():
    rows = played(game("Kuhn"), "random", "random", range(12))
    assert played(game("Kuhn"), "random", "random", range(11, 0, -3)) == rows[11:0:-3]
    assert len(set(column(rows, "trajectory"))) > 2


def test_random_openings_vary_the_games_and_favour_nobody():
    rows = played(game("Race"), "perfect", "perfect", range(40), opening=2)
    assert column(rows, "opening") == [0, 0] + [2] * 38
    assert set(column(rows[::2], "outcome")) == {"win", "loss"}
    assert points(rows) == 20


@pytest.mark.parametrize(
    ("config", "sides", "returns"),
    [({}, ["a", "b", "c"], [0, -4, -4]), ({"sides": UNEVEN}, ["a", "b+c"], [0, -4])],
)
def test_a_rule_knows_its_agent_with_three_sides_and_uneven_teams(config, sides, returns):
    resolved = game("Highest", **config)
    rows = played(resolved, "four_as_a", "four", range(len(sides)))
    assert (column(rows, "side"), column(rows, "episode_return")) == (sides, returns)
    assert column(rows, "outcome") == ["draw", "loss", "loss"][: len(sides)]
    assert rows[1]["margin"] == (-8 if config else -6)


@pytest.mark.parametrize(
    ("opponent", "message"),
    [
        ("cheats_as_second", r"played 7 in episode 0, turn 2 for agent 'second', but it must lie"),
        ("fails_late", r"raised an error in episode 0, turn 6 for agent 'second': ZeroDivision"),
    ],
)
def test_an_opponents_fault_names_the_agent_and_the_turn(opponent, message):
    with pytest.raises(InputError, match=f"the baseline {opponent} {message}"):
        played(game("Race", goal=20), "perfect", opponent, range(2))


def test_a_rule_plays_each_role_in_its_own_spaces(tmp_path):
    (tmp_path / "rule.py").write_text(
        "def act(observation, agent, action_space):\n"
        "    assert hasattr(action_space, 'n') == (agent != 'pointer_0')\n"
        "    return observation\n"
    )
    resolved = game(f"{DATA}/small_games.py:Quiz", rivals=True)
    with closing(SeededEnv(resolved, 0, Stream.FINAL, 0)) as env:
        rows = load_baseline("rule", "rule.py:act", tmp_path, "").score(env, range(20))
    assert min(score_figures(rows, ())["returns"].values()) > 1


def margins(*values):
    return [{"margin": value} for value in values]


def test_points_are_the_usual_ones_unless_margins_differ():
    assert points(margins(2, 2, 0, -2)) == 2.5
    assert points(margins(0, 0)) == 1
    assert points(margins(1, 1, 1, -5)) == 1.5


def test_ratings_recover_known_strengths_that_random_play_cannot_tell_apart():
    true = {RANDOM_PLAY: 0, **{n: 150 * (n + 1) for n in range(12)}}
    rng, results = np.random.default_rng(0), []
    for player in range(12):
        for other in [RANDOM_PLAY, *opponents_after(player)]:
            chance = 1 / (1 + 10 ** ((true[other] - true[player]) / 400))
            results.append((player, other, 200, rng.binomial(200, chance)))
    assert [won for _, other, _, won in results if other == RANDOM_PLAY][-2:] == [200, 200]
    found = ratings(results)
    assert found[-1][1] - found[-3][1] > 150
    for player, rating, error in found:
        assert error < 60 and rating == pytest.approx(true[player], rel=0.1, abs=3 * error)


def test_a_clean_sweep_has_a_finite_rating():
    [(_, rating, _)] = ratings([(0, RANDOM_PLAY, 10, 10)])
    assert rating == pytest.approx(400 * math.log10(10.5 / 0.5), abs=0.1)


def test_few_earlier_policies_need_keeping():
    assert opponents_after(7) == [6, 5, 3]
    for count in range(1, 200):
        assert set(opponents_after(count + 1)) <= {count, *opponents_after(count)}
        assert len(opponents_after(count)) <= math.log2(count) + 1


def test_a_lead_is_judged_by_whole_deals():
    assert is_ahead(margins(*[50, -49] * 9, 50, -48), sides=2)
    assert not is_ahead(margins(*[2, 2] * 12, *[-2, -2] * 5), sides=2)


def test_an_opening_that_comes_up_again_proves_nothing_more():
    won, even = [(1, 2), (2, 2)], [(3, 2), (4, -2)]
    games = [
        {"trajectory": game, "episode_return": margin / 2, "margin": margin}
        for game, margin in (won + even) * 20
    ]
    assert is_ahead(games, sides=2) and not is_ahead(games, sides=2, deterministic=True)
