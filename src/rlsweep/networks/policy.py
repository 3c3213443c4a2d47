"""A policy: the one way to act, for sampling, evaluation and ``load_policy``."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.networks.description import Network
from rlsweep.networks.heads import Head


class Decision(NamedTuple):
    actions: np.ndarray
    outputs: np.ndarray


@dataclass(frozen=True, eq=False)
class Policy:
    """Its arrays may be views of a learner's weights, which go on changing."""

    network: Network
    head: Head

    @property
    def observations(self) -> ObservationCodec:
        return self.network.observations

    @property
    def actions(self) -> ActionCodec:
        return self.head.actions

    def act(self, rows: np.ndarray, noise: np.ndarray | None = None) -> Decision:
        """Internal actions for encoded observations. Greedy without ``noise`` from the head."""
        outputs = self.network(rows)
        return Decision(self.head.act(outputs, noise), outputs)

    def __call__(self, observation: Any) -> Any:
        """The env's greedy action for its raw observation."""
        try:
            row = self.observations.encode(observation)
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(
                f"This is not one observation of the policy's env ({error}). Pass the observation "
                "alone, not a batch or the (observation, info) pair from reset."
            ) from error
        return self.actions.decode(self.act(row[None]).actions[0])
