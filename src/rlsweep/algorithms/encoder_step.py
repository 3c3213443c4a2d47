"""A user's network inside a NumPy step. torch takes its passes, and nothing above its features."""

from collections.abc import Sequence

import numpy as np
import torch

from rlsweep.algorithms.numpy_step import Adam
from rlsweep.networks.user_module import UserModule


class EncoderStep:
    def __init__(self, module: UserModule) -> None:
        self._module, self._parameters = module, list(module.parameters())
        # As a group, since that may be empty.
        self.adam = torch.optim.Adam([{"params": self._parameters}], fused=True)

    def forward(self, leaves: Sequence[np.ndarray]) -> np.ndarray:
        """The features, ``[rows, features]``."""
        self._features = self._module.forward([torch.as_tensor(leaf) for leaf in leaves])
        return self._features.detach().numpy()

    def step(self, delta: np.ndarray, heads: Adam, lr: float) -> None:
        """From the loss's derivative for the features. It is clipped as one with ``heads``."""
        for parameter in self._parameters:
            parameter.grad = None
        if self._features.requires_grad:
            self._features.backward(torch.from_numpy(delta))
        gradients = [p.grad.numpy() for p in self._parameters if p.grad is not None]
        clip = heads.step(lr, sum(float(np.vdot(each, each)) for each in gradients))
        for gradient in gradients if clip < 1 else ():
            gradient *= clip
        self.adam.param_groups[0]["lr"] = lr
        self.adam.step()
