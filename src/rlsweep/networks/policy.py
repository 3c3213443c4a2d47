"""The Policy protocol, our own policy in NumPy, and the heads that turn outputs into actions.

The learner draws unit noise for all envs at once, so that it cannot depend on which worker steps
an env. The head gives it its shape. Without noise, a head acts greedily.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.networks.description import Network

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
LOG_STD_RANGE = (-20.0, 2.0)
# An illegal choice's score. It is finite, so that its probability times its logarithm is 0.
ILLEGAL = np.float32(-1e30)


class Decision(NamedTuple):
    actions: np.ndarray
    outputs: np.ndarray
    state: Any


class Policy(Protocol):
    """All that sampling and evaluation ask of a policy. Workers are sent it by pickle."""

    @property
    def observations(self) -> ObservationCodec: ...

    @property
    def actions(self) -> ActionCodec: ...

    @property
    def greedy(self) -> bool:
        """How it is scored, and so how it plays once loaded."""

    @property
    def has_memory(self) -> bool:
        """Whether learning needs the state in which it met each observation."""

    @property
    def has_log_probs(self) -> bool:
        """Whether learning needs the log-probabilities of its actions, as on-policy does."""

    def initial_state(self, count: int) -> np.ndarray | None:
        """What it carries through an episode, ``[count, size]``: zeros, or None for nothing."""

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """Unit noise ``[*shape, ...]``, of which ``act`` takes a row for each observation."""

    def act(self, rows: np.ndarray, noise: np.ndarray | None = None, state: Any = None) -> Decision:
        """Internal actions for encoded observations, which hold any masks. No noise is greedy."""

    def log_probs(self, steps: list[np.ndarray], actions: np.ndarray) -> np.ndarray | None:
        """``[time, env]``, from each step's ``Decision.outputs``, if it ``has_log_probs``."""


@dataclass(eq=False)
class Head:
    """Takes the best of each component's choices, and continuous outputs as they are."""

    actions: ActionCodec
    # How much of each step's noise is the last step's.
    correlation: float = field(default=0.0, kw_only=True)

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        raise ValueError("This policy was saved without its exploration, so it cannot sample.")

    @property
    def state_size(self) -> int:
        """How many numbers its exploration carries from step to step."""
        return self.actions.width if self.correlation else 0

    def independent(self) -> "Head":
        """The same, with each step's exploration drawn anew."""
        return replace(self, correlation=0.0)

    def explore(
        self, outputs: np.ndarray, noise: np.ndarray, state: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """``act`` for a head with a ``state_size``, and its next state."""
        # An Ornstein-Uhlenbeck process whose spread is 1.
        noise = self.correlation * state + math.sqrt(1 - self.correlation**2) * noise
        return self.act(outputs, noise), noise

    def act(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        """Internal actions, as ActionCodec defines them, for ``[rows, outputs]``."""
        codec = self.actions
        if codec.kind == "discrete":
            return outputs.argmax(axis=1)
        if codec.kind == "box":
            return outputs
        best = np.array([outputs[:, part].argmax(axis=1) for part in codec.choices], np.int64)
        best = best.reshape(-1, len(outputs)).T
        if codec.kind == "multi_discrete":
            return best
        return np.concatenate([best, outputs[:, sum(codec.sizes) :]], axis=1, dtype=np.float32)

    def log_probs(self, steps: list[np.ndarray], actions: np.ndarray) -> np.ndarray | None:
        return None


@dataclass(eq=False)
class Stochastic(Head):
    """A softmax for each discrete component, and Gaussians with the same spread in every state."""

    log_std: np.ndarray | None = None

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        # The argmax of logits plus Gumbel noise is a draw from their softmax.
        gumbel = rng.gumbel(size=(*shape, sum(self.actions.sizes)))
        normal = rng.standard_normal((*shape, self.actions.continuous), np.float32)
        return np.concatenate([gumbel, normal], axis=-1, dtype=np.float32)

    def act(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        if noise is not None:
            # log_std may be a view of the learner's, so nothing worked out from it can be kept.
            if self.actions.kind == "box" and self.log_std is not None:
                noise = noise * np.exp(self.log_std)
            elif self.log_std is not None:
                noise = noise.copy()
                noise[:, -len(self.log_std) :] *= np.exp(self.log_std)
            outputs = outputs + noise
        return super().act(outputs, None)

    def log_probs(self, steps: list[np.ndarray], actions: np.ndarray) -> np.ndarray:
        # Sums run along a row, so that they do not depend on the number of rows.
        outputs = np.concatenate(steps)
        actions, total = actions.reshape(len(outputs), -1), np.zeros(len(outputs), np.float32)
        for part, taken in zip(self.actions.choices, actions.T, strict=False):
            logits = outputs[:, part] - outputs[:, part].max(axis=1, keepdims=True)
            total += logits[np.arange(len(logits)), taken.astype(np.intp)]
            total -= np.log(np.exp(logits).sum(axis=1))
        if self.log_std is not None:
            last = slice(-len(self.log_std), None)
            z = (actions[:, last] - outputs[:, last]) * np.exp(-self.log_std)
            total -= (0.5 * np.square(z) + self.log_std + HALF_LOG_2PI).sum(axis=1)
        return total.reshape(len(steps), -1)


@dataclass(eq=False)
class EpsilonGreedy(Head):
    """A random action is held for k steps or more with probability 1/k (Dabney et al. 2021).

    Holds begin just often enough for a share ``epsilon`` of all steps to be random.
    """

    epsilon: float = 0.0
    max_hold: int = 1

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return rng.random(shape)

    @property
    def state_size(self) -> int:
        """The held action, and the steps for which it is still to be taken."""
        return 2 if self.max_hold > 1 else 0

    def independent(self) -> Head:
        return replace(self, max_hold=1)

    def act(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        if noise is not None:
            return self.explore(outputs, noise, np.zeros((len(noise), 2), np.float32))[0]
        # A dueling net's last output is the state's value, which changes no choice.
        return outputs[:, : self.actions.outputs].argmax(axis=1)

    def explore(
        self, outputs: np.ndarray, noise: np.ndarray, state: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, next_state = self.act(outputs, None), np.zeros(state.shape, np.float32)
        chance = self.epsilon / (1 + (1 - self.epsilon) * _mean_repeats(self.max_hold))
        for row, (draw, (held, left)) in enumerate(
            zip(noise.tolist(), state.tolist(), strict=True)
        ):
            if not left or outputs[row, int(held)] == ILLEGAL:
                if draw >= chance:
                    continue
                # A draw below the chance is uniform there, so it also says what and how long.
                [legal] = (outputs[row, : self.actions.outputs] != ILLEGAL).nonzero()
                index, rest = divmod(draw / chance * len(legal), 1)
                held, left = legal[int(index)], min(self.max_hold, int(1 / (1 - rest)))
            actions[row] = held
            next_state[row] = held, left - 1
        return actions, next_state


@cache
def _mean_repeats(max_hold: int) -> float:
    """The mean number of steps that a random action is held for after its first."""
    return sum(1 / steps for steps in range(2, max_hold + 1))


@dataclass(eq=False)
class Squashed(Head):
    """The tanh of the outputs, with Gaussian noise of spread ``std`` added afterwards."""

    std: float = 0.0
    warming_up: bool = False
    """Whether it explores the whole range, as the network has learned nothing yet."""

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return rng.standard_normal((*shape, self.actions.width), np.float32)

    def act(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        if noise is None:
            return np.tanh(outputs[:, : self.actions.width])
        return np.tanh(noise) if self.warming_up else self._explore(outputs, noise)

    def _explore(self, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(np.tanh(outputs) + self.std * noise, -1), 1)


@dataclass(eq=False)
class SquashedGaussian(Squashed):
    """The tanh of a Gaussian. The outputs are its means and then its log standard deviations."""

    def _explore(self, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        width, (low, high) = self.actions.width, LOG_STD_RANGE
        log_std = np.minimum(np.maximum(outputs[:, width:], low), high)
        return np.tanh(outputs[:, :width] + np.exp(log_std) * noise)


# By the names that policy files use.
HEADS: dict[str, type[Head]] = {
    "greedy": Head,
    "stochastic": Stochastic,
    "epsilon_greedy": EpsilonGreedy,
    "squashed": Squashed,
    "squashed_gaussian": SquashedGaussian,
}


@dataclass(frozen=True, eq=False)
class NumpyPolicy:
    """One of our networks and a head. Its arrays may be views of a learner's weights."""

    network: Network
    head: Head
    greedy: bool = True

    @property
    def can_sample(self) -> bool:
        return type(self.head) is not Head

    @property
    def observations(self) -> ObservationCodec:
        return self.network.observations

    @property
    def actions(self) -> ActionCodec:
        return self.head.actions

    @property
    def has_memory(self) -> bool:
        return self.network.memory is not None

    @property
    def has_log_probs(self) -> bool:
        return isinstance(self.head, Stochastic)

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return self.head.noise(rng, *shape)

    def log_probs(self, steps: list[np.ndarray], actions: np.ndarray) -> np.ndarray | None:
        return self.head.log_probs(steps, actions)

    def initial_state(self, count: int) -> np.ndarray | None:
        """Its memory, or else what its exploration carries."""
        if memory := self.network.memory:
            return np.zeros((count, 2 * memory.size), np.float32)
        return np.zeros((count, size), np.float32) if (size := self.head.state_size) else None

    def act(self, rows: np.ndarray, noise: np.ndarray | None = None, state: Any = None) -> Decision:
        codec, head = self.network.observations, self.head
        outputs, state = self.network(rows, state)
        if codec.mask_size:
            np.copyto(outputs[:, : codec.mask_size], ILLEGAL, where=codec.masks(rows) == 0)
        if noise is not None and head.state_size:
            actions, state = head.explore(outputs, noise, state)
            return Decision(actions, outputs, state)
        return Decision(head.act(outputs, noise), outputs, state)


def for_envs(policy: Policy, first_env: int) -> Policy:
    """The same, for rows that are always those of the envs from ``first_env`` on, in order."""
    if not isinstance(policy, NumpyPolicy) or (encoder := policy.network.encoder) is None:
        return policy
    network = replace(policy.network, encoder=replace(encoder, first_env=first_env))
    return replace(policy, network=network)
