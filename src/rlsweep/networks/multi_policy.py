"""A policy for each role, as one policy over the padded rows of all the agents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from rlsweep.envs.spaces import ActionCodec, ObservationCodec, Padding, Role
from rlsweep.networks.policy import Decision, NumpyPolicy


@dataclass(frozen=True, eq=False)
class MultiPolicy:
    """``act`` and ``log_probs`` take each row's agent, as ``TimeStep.agents`` gives it.

    States and outputs are as wide as the widest role's. Noise holds every role's, side by side.
    """

    policies: Mapping[str, NumpyPolicy]
    """By role."""
    agents: Mapping[str, tuple[str, ...]]
    """By role."""
    order: tuple[str, ...]
    """All the agents, as the env lists them."""
    greedy: bool = True

    def for_agent(self, name: str) -> NumpyPolicy:
        """Of the agent with this name, or else of the role. Raises KeyError."""
        role = next((role for role, agents in self.agents.items() if name in agents), name)
        return replace(self.policies[role], greedy=self.greedy)

    def mapped(self, change: Callable[[NumpyPolicy], NumpyPolicy]) -> "MultiPolicy":
        return replace(self, policies={role: change(p) for role, p in self.policies.items()})

    @cached_property
    def padding(self) -> Padding:
        roles = (
            Role(role, self.agents[role], policy.observations, policy.actions)
            for role, policy in self.policies.items()
        )
        return Padding(tuple(roles), self.order)

    @property
    def observations(self) -> ObservationCodec:
        """The first role's, as for an env."""
        return self._each[0].observations

    @property
    def actions(self) -> ActionCodec:
        return self._each[0].actions

    @property
    def can_sample(self) -> bool:
        return self._each[0].can_sample

    @property
    def has_memory(self) -> bool:
        return self._each[0].has_memory

    @property
    def has_log_probs(self) -> bool:
        return self._each[0].has_log_probs

    def initial_state(self, count: int) -> np.ndarray | None:
        width = max(self._state_widths)
        return np.zeros((count, width), np.float32) if width else None

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        parts = [policy.noise(rng, *shape) for policy in self._each]
        return np.concatenate([part.reshape(*shape, -1) for part in parts], axis=-1)

    def act(
        self,
        rows: np.ndarray,
        noise: np.ndarray | None = None,
        state: Any = None,
        agents: np.ndarray | None = None,
    ) -> Decision:
        assert agents is not None
        outputs = np.zeros((len(rows), max(self._output_widths)), np.float32)
        parts, next_state = [], self.initial_state(len(rows))
        for role, own in self.padding.split(agents):
            width = self._state_widths[role]
            decision = self._each[role].act(
                self.padding.obs(role, rows[own]),
                None if noise is None else noise[own, self._noise_columns[role]],
                state[own, :width] if width else None,
            )
            parts.append((own, decision.actions))
            outputs[own, : self._output_widths[role]] = decision.outputs
            if next_state is not None:
                next_state[own, :width] = decision.state
        return Decision(self.padding.join_actions(parts, len(rows)), outputs, next_state)

    def log_probs(
        self, steps: list[np.ndarray], actions: np.ndarray, agents: np.ndarray | None = None
    ) -> np.ndarray | None:
        assert agents is not None
        if not self.has_log_probs:
            return None
        outputs = np.concatenate(steps)
        found = np.zeros((1, len(outputs)), np.float32)
        for role, own in self.padding.split(agents):
            policy, scores = self._each[role], outputs[own, : self._output_widths[role]]
            found[:, own] = policy.log_probs([scores], actions[own, : policy.actions.width])
        return found.reshape(len(steps), -1)

    @cached_property
    def _each(self) -> list[NumpyPolicy]:
        return list(self.policies.values())

    @cached_property
    def _output_widths(self) -> list[int]:
        return [len(policy.network.layers[-1].bias) for policy in self._each]

    @cached_property
    def _state_widths(self) -> list[int]:
        states = (policy.initial_state(1) for policy in self._each)
        return [0 if state is None else state.size for state in states]

    @cached_property
    def _noise_columns(self) -> list[slice | int]:
        """An index for a role whose noise is one number a row, with no axis of its own."""
        columns, start = list[slice | int](), 0
        for policy in self._each:
            row = policy.noise(np.random.default_rng(0), 1)[0]
            columns.append(slice(start, start + row.size) if row.ndim else start)
            start += row.size
        return columns


StoredPolicy = NumpyPolicy | MultiPolicy
"""What a policy file holds."""
P = TypeVar("P", bound=StoredPolicy)


def role_policies(policy: StoredPolicy) -> list[NumpyPolicy]:
    return list(policy.policies.values()) if isinstance(policy, MultiPolicy) else [policy]


def for_each_role(policy: P, change: Callable[[NumpyPolicy], NumpyPolicy]) -> P:
    if isinstance(policy, MultiPolicy):
        return cast(P, policy.mapped(change))
    return cast(P, change(cast(NumpyPolicy, policy)))
