"""Watches the random play of many agents for faults that raise nothing."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.env_adapter import innermost, spaces_of
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import RawRow, TimeStep, VecEnv
from rlsweep.envs.checks.checked_env import BOUNDS_REMEDY, out_of_bounds
from rlsweep.envs.checks.contract import checked_leaves
from rlsweep.envs.checks.diagnosis import refused
from rlsweep.envs.faults import definition_line
from rlsweep.errors import InputError

_INSPECTED_ROWS = 500
_MOVES_TO_MISS_AN_AGENT = 200


class WatchedAgents:
    """A VecEnv that passes on what ``rows`` gives. ``place`` stands in for a line of the env."""

    num_envs, rows_are_envs = 1, False

    def __init__(self, rows: VecEnv, env: SeededEnv, place: str) -> None:
        self._rows, self._env, self.endless = rows, env, rows.endless
        self.place = definition_line(getattr(type(innermost(env.env)), "step", None)) or place
        self._movers: set[str] = set()
        self._moves = 0
        self._found: dict[Any, InputError] = {}

    def reset(self, episode_index: int) -> TimeStep:
        self._turn: tuple[str, bytes] | None = None
        return self._watch(self._rows.reset(episode_index))

    def step(self, actions: np.ndarray) -> TimeStep:
        return self._watch(self._rows.step(actions))

    def raw(self, row: int) -> RawRow:
        return self._rows.raw(row)

    def warnings(self) -> list[InputError]:
        """Raises InputError for a game in which only one agent ever moves."""
        facts, found = self._env.resolved.facts, list(self._found.values())
        idle = [agent for agent in facts.agents if agent not in self._movers]
        if facts.turn_based and idle and self._moves >= _MOVES_TO_MISS_AN_AGENT:
            cause = f"agent {idle[0]!r} never got a turn in {self._moves:,} random moves"
            if len(self._movers) > 1:
                remedy = "If it only joins in rare games, all is well."
                return [*found, InputError(self.place, f"{cause}.", remedy)]
            remedy = "Hand the turn on in step: in PettingZoo's API, set self.agent_selection."
            cause += f": from turn 1 on, it is always that of agent {next(iter(self._movers))!r}."
            found.append(refused(self._env.resolved, InputError(self.place, cause, remedy)))
        return found

    def _watch(self, step: TimeStep) -> TimeStep:
        resolved = self._env.resolved
        for row in np.flatnonzero(step.acts).tolist():
            raw = self.raw(row)
            if self._moves < _INSPECTED_ROWS and not self.endless:
                self._check_bounds(raw)
            self._movers.add(str(raw.agent))
            self._moves += 1
            turn = str(raw.agent), step.obs[row].tobytes()
            if turn == self._turn and resolved.facts.turn_based and resolved.observations.mask_size:
                cause = (
                    "the action mask allowed a move that changed nothing: the same agent is to "
                    f"move, and sees the same ({self._env.position()})."
                )
                remedy = "If the game rejects that move, give it 0 in the mask."
                self._found.setdefault("rejected", InputError(self.place, cause, remedy))
            self._turn = turn
        return step

    def _check_bounds(self, raw: RawRow) -> None:
        for path, leaf, value in checked_leaves(raw.obs, spaces_of(self._env.env, raw.agent)[0]):
            if isinstance(leaf, gym.spaces.Box) and (found := out_of_bounds(path, leaf, value)):
                cause = f"for agent {raw.agent!r}, {found} ({self._env.position()})."
                self._found.setdefault(path, InputError(self.place, cause, BOUNDS_REMEDY))
