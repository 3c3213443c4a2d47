"""A user's torch Module as a part of a network's description. Only calling it imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rlsweep.envs.spaces import ObservationCodec
from rlsweep.envs.user_code import UserNetwork


@dataclass(frozen=True, eq=False)
class UserEncoder:
    """It takes the place of the normalised vector and of the cameras' convolutions."""

    network: UserNetwork
    weights: Mapping[str, np.ndarray]
    """The Module's ``state_dict``. They never change."""

    def __call__(self, codec: ObservationCodec, rows: np.ndarray) -> np.ndarray:
        """Encoded observations to ``[rows, features]``."""
        from rlsweep.networks.user_module import acting

        return acting(self.network, codec)(self.weights, rows)
