"""Whether a game has chance, and whether it hides anything, as random play shows it.

Each game has a new seed, and repeats the one before up to a random move, so that histories recur at
every depth. If the same moves lead to other observations, there is chance. Something is hidden from
a player if its own history recurs although another player moved otherwise, or although another saw
something else and the same move then has another result.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from rlsweep.envs.adapters.vec_env import Sampler
from rlsweep.envs.loading.probed_env import ProbedEnv, until_a_fault

_MOST_STEPS, _GAME_STEPS, _MOST_GAMES = 1500, 60, 120
_LEAST_RECURRENCES = 20

_Moves = tuple[int, ...]


class _Turn(NamedTuple):
    """Digests of a player's history, up to its latest observation and up to its move."""

    seen: int
    done: int


class _Histories:
    """Digests of how games went up to each turn."""

    def __init__(self) -> None:
        self._games: dict[_Moves, set[int]] = defaultdict(set)
        """By the moves so far: all that was seen along the way."""
        self._answers: dict[tuple[int, int], int] = {}
        self._results: dict[int, tuple[int, int]] = {}
        self._recurred: list[_Moves] = []
        """The moves before each turn that a player had met before."""
        self.chance = self.hides = False

    def add_position(self, moves: _Moves, game: int) -> None:
        self._games[moves].add(game)
        self.chance |= len(self._games[moves]) > 1

    def add_turn(self, moves: _Moves, own: _Turn, others: list[_Turn], result: int) -> None:
        seen, done = (hash(frozenset(column)) for column in zip(*others, strict=True))
        self.hides |= self._answers.setdefault((own.seen, seen), done) != done
        self._recurred += [moves] * (own.done in self._results)
        earlier, its_result = self._results.setdefault(own.done, (done, result))
        self.hides |= earlier != done and its_result != result

    @property
    def perfect_information(self) -> bool:
        """It takes evidence, since a hand of cards may never be dealt twice."""
        shown = sum(not self.chance or self._follows_chance(moves) for moves in self._recurred)
        return not self.hides and shown >= _LEAST_RECURRENCES

    def _follows_chance(self, moves: _Moves) -> bool:
        return any(len(self._games[moves[:n]]) > 1 for n in range(len(moves) + 1))


class _Move(NamedTuple):
    game: int
    actions: list[Any]


def find_information(env: ProbedEnv, time_limit: int | None) -> dict[str, bool]:
    """The fields ``perfect_information`` and ``chance`` of EnvFacts."""
    found, rng = _Histories(), np.random.default_rng(0)
    played, steps = list[_Move](), 0
    with until_a_fault():
        for index in range(_MOST_GAMES):
            repeated = played[: rng.integers(len(played) + 1)]
            played = _play_one(env, index, repeated, found, min(_GAME_STEPS, time_limit or 1 << 30))
            steps += len(played)
            if (found.hides and found.chance) or steps > _MOST_STEPS:
                break
    return {"perfect_information": found.perfect_information, "chance": found.chance}


def _play_one(
    env: ProbedEnv, index: int, repeated: list[_Move], found: _Histories, most_steps: int
) -> list[_Move]:
    played, turns, agents = list[_Move](), dict[Any, _Turn](), list[Any]()
    moves: _Moves = ()
    game = 0
    for number, step in enumerate(Sampler(env, index).run(lambda _: played[-1].actions)):
        moved, agents = agents, [env.raw(row).agent for row in range(len(step.ids))]
        seen = [_digest(*parts, mask) for parts, mask in zip(env.seen, env.masks, strict=True)]
        result = hash((*agents, *seen, _digest(*(report[2] for report in env.call.reports))))
        found.add_position(moves, game := hash((game, moves, result)))
        for agent in moved:
            # With moves made at once, these hold what the others chose at the same step.
            if others := [turn for other, turn in turns.items() if other != agent]:
                found.add_turn(moves[:-1], turns[agent], others, result)
        if step.over or number >= most_steps:
            break
        # Only in the very same position are the earlier game's moves sure to be legal.
        is_same = number < len(repeated) and repeated[number].game == game
        played.append(repeated[number] if is_same else _Move(game, env.random_actions(step)))
        chosen = [_digest(action) for action in played[-1].actions]
        for agent, obs, action in zip(agents, seen, chosen, strict=True):
            history = hash((turns.get(agent), agent, obs))
            turns[agent] = _Turn(history, hash((history, action)))
        moves += (hash(tuple(chosen)),)
    return played


def _digest(*values: Any) -> int:
    return hash(tuple(np.asarray(value).tobytes() for value in values if value is not None))
