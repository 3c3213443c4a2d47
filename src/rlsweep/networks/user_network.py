"""A user's torch Module as a part of a network's description. Only using it imports torch."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rlsweep.envs.spaces import ObservationCodec
from rlsweep.envs.user_code import UserCode

if TYPE_CHECKING:
    from rlsweep.networks.user_module import RowByRow


@dataclass(frozen=True, eq=False)
class UserNetwork:
    """The settings ``network`` and ``network_config``, with the env's observation space."""

    code: UserCode
    config: Mapping[str, Any]
    space: gym.Space
    _acting: "dict[ObservationCodec, RowByRow]" = field(
        default_factory=dict, init=False, repr=False
    )

    def acting(self, codec: ObservationCodec) -> "RowByRow":
        """The one copy of the Module that acts in this process, whatever its weights."""
        if codec not in self._acting:
            from rlsweep.networks.user_module import RowByRow

            self._acting[codec] = RowByRow(self, codec)
        return self._acting[codec]

    def __reduce__(self) -> Any:
        # A worker is sent it with each round's policy, and must find the Module that it has built.
        return _unpickled, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self.code, dict(self.config), self.space))


@lru_cache(maxsize=4)
def _unpickled(pickled: bytes) -> UserNetwork:
    network = UserNetwork(*pickle.loads(pickled))
    vars(network)["_pickled"] = pickled
    return network


@dataclass(frozen=True, eq=False)
class UserEncoder:
    """It takes the place of the normalised vector and of the cameras' convolutions."""

    network: UserNetwork
    weights: Mapping[str, np.ndarray]
    """The Module's ``state_dict``. They never change."""

    def __call__(self, codec: ObservationCodec, rows: np.ndarray) -> np.ndarray:
        """Encoded observations to ``[rows, features]``."""
        return self.network.acting(codec)(self.weights, rows)
