"""A policy: the one way to act, for sampling, evaluation and ``load_policy``."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.networks.description import Network
from rlsweep.networks.heads import ILLEGAL, Head


class Decision(NamedTuple):
    actions: np.ndarray
    outputs: np.ndarray
    state: Any


@dataclass(frozen=True, eq=False)
class Policy:
    """Its arrays may be views of a learner's weights, which go on changing."""

    network: Network
    head: Head
    greedy: bool = True
    """How it is scored, and so how it plays once loaded."""

    @property
    def can_sample(self) -> bool:
        return type(self.head) is not Head

    @property
    def observations(self) -> ObservationCodec:
        return self.network.observations

    @property
    def actions(self) -> ActionCodec:
        return self.head.actions

    def initial_state(self, count: int) -> np.ndarray | None:
        """What it carries through an episode: its memory, or else its last correlated noise."""
        if memory := self.network.memory:
            return np.zeros((count, 2 * memory.size), np.float32)
        return np.zeros((count, self.actions.width), np.float32) if self.head.correlation else None

    def act(self, rows: np.ndarray, noise: np.ndarray | None = None, state: Any = None) -> Decision:
        """Internal actions for encoded observations, which hold any masks.

        It is greedy without ``noise`` from the head.
        """
        codec, head = self.network.observations, self.head
        outputs, state = self.network(rows, state)
        if codec.mask_size:
            np.copyto(outputs[:, : codec.mask_size], ILLEGAL, where=codec.masks(rows) == 0)
        if head.correlation and noise is not None:
            # An Ornstein-Uhlenbeck process whose spread is 1.
            state = noise = head.correlation * state + math.sqrt(1 - head.correlation**2) * noise
        return Decision(head.act(outputs, noise), outputs, state)
