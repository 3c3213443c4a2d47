"""A game as some of its agents meet it: a VecEnv that plays the other agents itself."""

from collections.abc import Callable, Sequence
from math import isclose
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from rlsweep.envs.adapters.vec_env import RawRow, Record, TimeStep, VecEnv
from rlsweep.envs.request import EnvFacts


class Match(NamedTuple):
    """Who plays one episode."""

    agents: tuple[str, ...]
    """Those whose rows are shown, and whose score is recorded."""
    opponent: str
    act: Callable[[TimeStep], Any] | None
    """Plays the rest. It gets the game's own time step, in which only its rows act, and gives an
    action for each row. With None, every agent's rows are shown."""


def side_name(agents: Sequence[str]) -> str:
    return "+".join(agents)


class OpponentEnv:
    """``choose`` is given the episode's index before each reset."""

    num_envs, rows_are_envs, endless = 1, False, False

    def __init__(self, game: VecEnv, facts: EnvFacts, choose: Callable[[int], Match]) -> None:
        self.game, self._facts, self._choose = game, facts, choose

    def reset(self, episode_index: int) -> TimeStep:
        self._match = match = self._choose(episode_index)
        self._is_shown = [agent in match.agents for agent in self._facts.agents]
        self._begun: set[int] = set()
        return self._until_shown(self.game.reset(episode_index))

    def step(self, actions: np.ndarray) -> TimeStep:
        if self._match.act is None:
            return self._until_shown(self.game.step(actions))
        given = dict(zip(self._rows, actions[len(self._left) :], strict=True))
        return self._until_shown(self._play(self._last, given))

    def raw(self, row: int) -> RawRow:
        if self._match.act is None:
            return self.game.raw(row)
        held = len(self._left)
        return self._left[row] if row < held else self.game.raw(self._rows[row - held])

    def _until_shown(self, step: TimeStep) -> TimeStep:
        """Plays on until a shown agent is to act. Rows of those that leave meanwhile come first."""
        if self._match.act is None:
            return self._scored(step, step) if step.over else step
        parts, self._left = list[TimeStep](), list[RawRow]()
        while True:
            assert step.agents is not None
            rows = [n for n, agent in enumerate(step.agents.tolist()) if self._is_shown[agent]]
            if rows:
                parts.append(self._only(step, rows))
            if step.over or (rows and parts[-1].acts.any()):
                break
            self._left += [self.game.raw(row) for row in rows]
            step = self._play(step, {})
        self._last, self._rows = step, rows
        if not parts:  # No shown agent has taken part, so the record needs a row of another's.
            self._rows = [step.ends[-1].row]
            parts = [self._only(step, self._rows)._replace(env_steps=0)]
        shown = parts[0] if len(parts) == 1 else _joined(parts)
        return self._scored(shown, step) if step.over else shown

    def _play(self, step: TimeStep, given: dict[int, Any]) -> TimeStep:
        """One step of the game, with the opponent's action for each row that is not ``given``."""
        assert self._match.act is not None
        theirs = step.acts.copy()
        theirs[list(given)] = False
        chosen = self._match.act(step._replace(acts=theirs)) if theirs.any() else [0] * len(theirs)
        actions: Any = [given.get(row, action) for row, action in enumerate(chosen)]
        return self.game.step(actions)

    def _only(self, step: TimeStep, rows: list[int]) -> TimeStep:
        ids = step.ids.tolist()
        env_steps = sum(ids[row] in self._begun for row in rows)
        self._begun.update(ids[row] for row in rows)
        if len(rows) == len(ids) and not step.over:
            return step
        assert step.agents is not None
        ends = [e._replace(row=rows.index(e.row), record=None) for e in step.ends if e.row in rows]
        arrays = step.ids[rows], step.obs[rows], np.asarray(step.rewards)[rows], step.acts[rows]
        return TimeStep(*arrays, ends, env_steps, step.over, step.agents[rows])

    def _scored(self, shown: TimeStep, last: TimeStep) -> TimeStep:
        """With the record of the game's ``last`` step, as the match's agents see it."""
        [record] = [end.record for end in last.ends if end.record is not None]
        at = next((n for n, end in enumerate(shown.ends) if end.record is not None), -1)
        ends = list(shown.ends)
        ends[at] = ends[at]._replace(record=record | self._score(record))
        return shown._replace(ends=ends, over=True)

    def _score(self, record: Record) -> Record:
        def mean_return(agents: Sequence[str]) -> float:
            returns = [record[key] for agent in agents if (key := f"return.{agent}") in record]
            return fmean(returns or [0.0])

        agents = self._match.agents
        own = mean_return(agents)
        score = {"episode_return": own, "side": side_name(agents), "opponent": self._match.opponent}
        if rivals := [side for side in self._facts.sides if set(side).isdisjoint(agents)]:
            best = max(map(mean_return, rivals))
            is_draw = isclose(own, best, abs_tol=self._facts.draw_margin + 1e-9)
            score["outcome"] = "draw" if is_draw else "win" if own > best else "loss"
        return score


def _joined(parts: list[TimeStep]) -> TimeStep:
    ends, start = [], 0
    for part in parts:
        ends += [end._replace(row=start + end.row) for end in part.ends]
        start += len(part.ids)
    ids, obs, rewards, acts, _, env_steps, over, agents = zip(*parts, strict=True)
    arrays: Any = map(np.concatenate, (ids, obs, rewards, acts))
    return TimeStep._make([*arrays, ends, sum(env_steps), over[-1], np.concatenate(agents)])
