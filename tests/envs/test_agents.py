"""Who competes, and who shares a policy."""

import itertools
import json
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rlsweep.envs.adapters.choice import vec_envs
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading import roles as finding
from rlsweep.envs.loading.matching import match_stored
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream
from rlsweep.envs.spaces.grouping import stem
from rlsweep.errors import InputError
from rlsweep.results.migrations.recipes import matches_hash
from rlsweep.spec.reading import read_experiment

DATA = Path(__file__).parents[1] / "data"


def game(name, settings=(), **config):
    return resolve(EnvRequest(f"games.py:{name}", DATA, config=config, **dict(settings)))


def sides(env):
    return " ".join(map("".join, env.facts.sides))


def roles(env):
    return {role.name: list(role.agents) for role in env.roles}


@pytest.mark.parametrize(
    ("payoff", "players", "expected"),
    [
        ("zero-sum", "ab", "a b"),
        ("constant-sum", "ab", "a b"),
        ("teams", "abcd", "ac bd"),
        ("free-for-all", "abcdef", "a b c d e f"),
        ("chase", "ab", "a b"),
        ("shared", "abc", "abc"),
        ("mostly-shared", "abc", "abc"),
        ("independent", "ab", "ab"),
        ("independent", "abcdefghijkl", "abcdefghijkl"),
        ("weather", "ab", "ab"),
        ("unrewarded", "ab", "ab"),
    ],
)
def test_sides_follow_the_rewards(payoff, players, expected):
    assert sides(game("Numbers", payoff=payoff, players=players)) == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, "a b"),
        ({"lose": 0}, "a b"),
        ({"players": "abc"}, "a b c"),
        ({"win": 0, "lose": 0}, "a b"),  # Random play may never win a duel.
        ({"lose": 1}, "ab"),
    ],
)
def test_sides_of_a_turn_based_game(config, expected):
    assert sides(game("Nim", **config)) == expected


def test_fines_that_grow_with_a_games_length_do_not_hide_who_wins():
    assert sides(game("Fined", mask_in=None, win=5, lose=-5)) == "a b"


def test_partners_who_lose_all_that_they_were_paid_do_not_compete():
    assert sides(game("Bust")) == "ab"


@pytest.mark.parametrize(("name", "config"), [("Nim", {}), ("Numbers", {"payoff": "chase"})])
def test_a_slow_machine_finds_the_same(name, config, monkeypatch):
    quick, minutes = game(name, **config), itertools.count(step=60)
    clock = SimpleNamespace(monotonic=lambda: next(minutes))
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("rlsweep.envs.loading.") and vars(module).get("time") is time:
            monkeypatch.setattr(module, "time", clock)
    slow = game(name, **config)
    assert quick.facts.competitive and (slow.facts, slow.roles) == (quick.facts, quick.roles)


def test_a_long_wait_for_the_sides_is_explained(monkeypatch, capsys):
    monkeypatch.setattr(finding, "_QUIET_S", 0)
    game("Nim", {"sides": "separate"})
    assert not capsys.readouterr().err
    game("Nim", win=0, lose=0)
    assert "Playing Nim at random, to find who competes" in capsys.readouterr().err


def test_a_folder_keeps_what_was_found_but_not_what_was_set():
    def again(stored, settings=()):
        recipe = json.loads(json.dumps(stored.to_json()))
        return match_stored(game("Nim", settings), [recipe], [], None, matches_hash)

    today, apart = game("Nim"), game("Nim", {"roles": "separate"})
    together = replace(today, facts=replace(today.facts, sides=(("a", "b"),)))
    hidden = replace(today, facts=replace(today.facts, perfect_information=False))
    assert today.facts.perfect_information and not again(hidden).facts.perfect_information
    assert sides(again(together)) == "ab"
    assert roles(again(replace(today, roles=apart.roles))) == roles(apart)

    assert sides(again(together, {"sides": "separate"})) == "a b"
    assert again(game("Nim", {"sides": "one"})).facts == today.facts
    assert roles(again(apart)) == roles(today)
    assert roles(again(today, {"roles": "separate"})) == roles(apart)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "expected_sides", "expected_roles"),
    [
        ("mpe2.simple_spread_v4:parallel_env", [3], ["agent"]),
        ("mpe2.simple_adversary_v3:parallel_env", [1, 2], ["adversary", "agent"]),
        ("mpe2.simple_tag_v4:parallel_env", [3, 1], ["adversary", "agent"]),
        ("mpe2.simple_tag_v4:env", [3, 1], ["adversary", "agent"]),
        ("mpe2.simple_world_comm_v3:parallel_env", [4, 2], ["leadadversary", "adversary", "agent"]),
        ("mpe2.simple_speaker_listener_v4:env", [2], ["speaker", "listener"]),
        ("pettingzoo.classic.rps.rps:parallel_env", [1, 1], ["player"]),
        ("pettingzoo.classic.connect_four.connect_four:env", [1, 1], ["player"]),
    ],
)
def test_well_known_games(env, expected_sides, expected_roles):
    report = check_env(EnvRequest(env, DATA))
    assert list(map(len, report.resolved.facts.sides)) == expected_sides
    assert list(roles(report.resolved)) == expected_roles
    assert report.warnings == []


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["X", "O", "white", "Player 2", "player_b", "north", "7", "red_player"], "player"),
        (["keeper", "keeper_0", "keeper-12", "keeper3", "keeper_a"], "keeper"),
    ],
)
def test_a_names_stem(names, expected):
    assert {stem(name).lower() for name in names} == {expected}


def test_agents_that_are_alike_share_a_policy():
    assert roles(game("Numbers")) == {"player": ["a", "b"]}
    assert roles(game("Numbers", sees={"b": 2})) == {"a": ["a"], "b": ["b"]}
    players = ["keeper_0", "striker_0", "striker_1"]
    found = roles(game("Numbers", payoff="shared", players=players))
    assert found == {"keeper": players[:1], "striker": players[1:]}


def test_opponents_that_cannot_tell_their_seats_apart_do_not_share():
    assert roles(game("Numbers", payoff="pennies")) == {"a": ["a"], "b": ["b"]}


def test_the_settings_say_otherwise():
    assert roles(game("Numbers", {"roles": "separate"})) == {"a": ["a"], "b": ["b"]}
    given = {"roles": {"wing": ("a", "c"), "back": ("b",)}, "sides": (("a",), ("b", "c"))}
    env = game("Numbers", given, payoff="shared", players="abc")
    assert roles(env) == {"wing": ["a", "c"], "back": ["b"]} and sides(env) == "a bc"
    assert sides(game("Numbers", {"sides": "one"})) == "ab"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"roles": "shared"}, "one policy cannot serve a and b: the observation_space"),
        ({"roles": {"x": ("a",)}}, "roles lacks b"),
        ({"sides": (("a", "b"), ("b",))}, "sides lists b twice"),
        ({"sides": (("a",), ("c",))}, "sides lists c, which is not one of the env's agents"),
    ],
)
def test_groups_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        game("Numbers", settings, sees={"b": 2})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"roles": "each"}, "Choose from auto, shared, separate"),
        ({"roles": {"x": []}}, "where agents' names belong"),
        ({"sides": 2}, "Choose from auto, one, separate"),
        ({"roles": "separate"}, "roles is for an env that lists its agents"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        [variant] = read_experiment({"env": "CartPole-v1", "steps": 10, **settings}).variants()
        resolve(variant.request)


def test_roles_with_unlike_spaces_share_a_time_step_and_survive_storage():
    loaded = game("Unlike")
    env = ResolvedEnv.from_json(json.loads(json.dumps(loaded.to_json())), loaded.sources)
    assert env.roles == loaded.roles and env.facts == loaded.facts
    (pilot, gunner), padding = env.roles, env.padding
    with closing(SeededEnv(env, 0, Stream.TRAIN, 0)) as opened:
        [rows] = vec_envs([opened])
        rows.reset(0)
        step = rows.step(padding.join_actions([([0], [[-1.0, 0.0]]), ([1], [2])], 2))
    assert step.rewards.tolist() == [0 + 5, 3]
    assert np.all(pilot.observations.pixels(padding.obs(0, step.obs[:1]))[0] == 8)
    assert padding.obs(1, step.obs[1]).tolist() == [1, 0, 1, 1] and gunner.observations.mask_size
    assert check_env(EnvRequest("games.py:Unlike", DATA)).agent_returns.keys() == {
        "pilot",
        "gunner",
    }
