"""Roles: the agents that share a policy, and how the rows of several roles fit in one array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rlsweep.envs.spaces.actions import ActionCodec, EnvAction
from rlsweep.envs.spaces.observations import ObservationCodec


@dataclass(frozen=True)
class Role:
    name: str
    agents: tuple[str, ...]
    observations: ObservationCodec
    actions: ActionCodec

    def to_json(self) -> dict[str, Any]:
        codecs = {"observations": self.observations.to_json(), "actions": self.actions.to_json()}
        return {"name": self.name, "agents": list(self.agents), **codecs}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        observations = ObservationCodec.from_json(data["observations"])
        actions = ActionCodec.from_json(data["actions"])
        return cls(data["name"], tuple(data["agents"]), observations, actions)


@dataclass(frozen=True)
class Padding:
    """With several roles, each row of observations or actions is as wide as the widest role's.

    Padded actions are float32 ``[rows, width]``. With one role nothing is padded, so every method
    serves any env. A ``role`` is an index into ``roles``.
    """

    roles: tuple[Role, ...]
    agents: tuple[str, ...]

    @cached_property
    def role_of(self) -> np.ndarray:
        """For each of ``agents``."""
        index = {agent: n for n, role in enumerate(self.roles) for agent in role.agents}
        return np.array([index[agent] for agent in self.agents], np.intp)

    def split(self, agents: np.ndarray | None) -> Iterator[tuple[int, np.ndarray | slice]]:
        """Given ``TimeStep.agents``: each role that has rows there, and those rows."""
        if agents is None or len(self.roles) == 1:
            yield 0, slice(None)
            return
        roles = self.role_of[agents]
        for role in range(len(self.roles)):
            if len(rows := np.flatnonzero(roles == role)):
                yield role, rows

    def empty_obs(self, *shape: int) -> np.ndarray:
        widest = self._widest
        return np.zeros((*shape, len(widest)), widest.dtype)

    def obs(self, role: int, padded: np.ndarray) -> np.ndarray:
        """A view of padded rows as the role's own codec reads and writes them."""
        own = self._rows[role]
        return padded.view(own.dtype)[..., : len(own)]

    def join_actions(self, parts: Sequence[tuple[np.ndarray | slice, Any]], count: int) -> Any:
        """What ``step`` takes for ``count`` rows, from pairs of rows and their internal actions."""
        if len(self.roles) == 1:
            [(_, actions)] = parts
            return actions
        if any(np.asarray(actions).dtype == object for _, actions in parts):  # EnvActions.
            each = np.empty(count, object)
            for rows, actions in parts:
                for row, action in zip(np.arange(count)[rows], actions, strict=True):
                    each[row] = action
            return each
        padded = np.zeros((count, max(role.actions.width for role in self.roles)), np.float32)
        for rows, actions in parts:
            own = np.reshape(actions, (len(actions), -1))
            padded[rows, : own.shape[1]] = own
        return padded

    def action(self, role: int, padded: Any) -> Any:
        """One row's internal action. One that is not padded comes back as it is."""
        if len(self.roles) == 1 or type(padded) is EnvAction:
            return padded
        codec = self.roles[role].actions
        return codec.internal(np.ravel(padded)[: codec.width])

    def random_actions(
        self, rng: np.random.Generator, obs: np.ndarray, agents: np.ndarray | None = None
    ) -> np.ndarray:
        """The random policy: for each row, any action that its mask allows."""
        parts = []
        for role, rows in self.split(agents):
            codec, own = self.roles[role].observations, self.obs(role, obs[rows])
            masks = codec.masks(own) if codec.mask_size else [None] * len(own)
            parts.append((rows, np.array([self.roles[role].actions.random(rng, m) for m in masks])))
        return self.join_actions(parts, len(obs))

    @cached_property
    def _rows(self) -> list[np.ndarray]:
        return [role.observations.empty() for role in self.roles]

    @cached_property
    def _widest(self) -> np.ndarray:
        return max(self._rows, key=lambda row: row.nbytes)
