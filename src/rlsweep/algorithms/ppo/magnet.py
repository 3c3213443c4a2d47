"""A pull of the weights towards their own running average.

In a game, each policy answers the last one, so training goes in circles around an equilibrium. The
average lies inside the circle, and a pull towards it makes a spiral of it.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from rlsweep.networks.torch_network import to_numpy

# Round n counts for about n to this power, so the average lags by a seventh of the rounds so far.
_RECENCY = 5


class Magnet:
    def __init__(self, parameters: Iterable[torch.Tensor]) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._averages = [parameter.detach().clone() for parameter in self._parameters]
        self._rounds = 0

    @torch.no_grad()
    def pull(self, share: float) -> None:
        """Take this round's weights into the average, and move them ``share`` of the way to it."""
        self._rounds += 1
        for parameter, average in zip(self._parameters, self._averages, strict=True):
            average.lerp_(parameter, (_RECENCY + 1) / (_RECENCY + self._rounds))
            parameter.lerp_(average, share)

    def get_state(self) -> dict[str, Any]:
        return {"rounds": self._rounds, "averages": [np.copy(to_numpy(a)) for a in self._averages]}

    def set_state(self, state: dict[str, Any]) -> None:
        self._rounds = state["rounds"]
        for average, saved in zip(self._averages, state["averages"], strict=True):
            average.copy_(torch.tensor(saved))
