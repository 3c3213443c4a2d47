"""A user's torch Module as a part of a network's description. Only calling it imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rlsweep.envs.spaces import ObservationCodec
from rlsweep.envs.user_code import UserNetwork


@dataclass(frozen=True)
class NetworkReport:
    """What the check found of a user's Module."""

    features: int
    weights: int
    activations: int
    """The values that a backward pass needs, for one observation."""
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class UserEncoder:
    """It takes the place of the normalised vector and of the cameras' convolutions."""

    network: UserNetwork
    weights: Mapping[str, np.ndarray]
    """The Module's ``state_dict``. They never change."""
    block: int = 1
    """How many training envs share a forward pass. A policy file does not keep it."""
    first_env: int | None = None
    """The index of the first row's env, if the rows are those of training envs, in order."""

    def __call__(self, codec: ObservationCodec, rows: np.ndarray) -> np.ndarray:
        """Encoded observations to ``[rows, features]``."""
        from rlsweep.networks.user_module import acting

        block = 1 if self.first_env is None else self.block
        return acting(self.network, codec, block)(self.weights, rows, self.first_env or 0)
