"""Adam with global-norm clipping over one flat vector, as torch and RLlib compute them."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from rlsweep.algorithms.base import DivergedError

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def views(flat: np.ndarray, parameters: Iterable[torch.Tensor]) -> Iterator[np.ndarray]:
    """Each parameter's part of ``flat``, where a weight is stored transposed."""
    start = 0
    for parameter in parameters:
        yield flat[start : start + parameter.numel()].reshape(parameter.shape[::-1]).T
        start += parameter.numel()


def flatten(parameters: Sequence[torch.Tensor]) -> np.ndarray:
    """One vector of which the parameters are views from now on, so that nothing is ever copied."""
    flat = np.zeros(sum(parameter.numel() for parameter in parameters), np.float32)
    for parameter, view in zip(parameters, views(flat, parameters), strict=True):
        parameter.data = torch.from_numpy(view).copy_(parameter.data)
    return flat


class Adam:
    """Kingma and Ba (2015), with torch's defaults. Fill ``gradients``, then call ``step``."""

    def __init__(self, parameters: Sequence[torch.Tensor], grad_clip: float | None) -> None:
        self.parameters, self.weights = parameters, flatten(parameters)
        self.gradients, self.mean, self.square, self._work = (
            np.zeros_like(self.weights) for _ in range(4)
        )
        self.steps, self.grad_norm = 0, 0.0
        self._grad_clip = grad_clip

    def part(self, *parameters: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The weights and gradients of some of its parameters, which follow one another."""
        sizes = [parameter.numel() for parameter in self.parameters]
        first = [id(parameter) for parameter in self.parameters].index(id(parameters[0]))
        span = slice(sum(sizes[:first]), sum(sizes[: first + len(parameters)]))
        return self.weights[span], self.gradients[span]

    def step(self, lr: float) -> None:
        gradients, mean, square, work = self.gradients, self.mean, self.square, self._work
        self.grad_norm = norm = math.sqrt(np.dot(gradients, gradients))
        if not math.isfinite(norm):
            raise DivergedError
        clip = 1.0 if self._grad_clip is None else min(1.0, self._grad_clip / (norm + 1e-6))
        self.steps += 1
        mean *= BETA1
        mean += np.multiply(gradients, clip * (1 - BETA1), out=work)
        np.square(work, out=work)
        work *= (1 - BETA2) / (1 - BETA1) ** 2
        square *= BETA2
        square += work
        correction = math.sqrt(1 - BETA2**self.steps)
        np.sqrt(square, out=work)
        work += EPSILON * correction
        np.divide(mean, work, out=work)
        work *= lr * correction / (1 - BETA1**self.steps)
        self.weights -= work
        if self.steps % 100 == 0:
            # A dead unit's averages decay into denormal numbers, which many CPUs are slow at.
            mean[np.abs(mean) < 1e-25] = 0
            square[square < 1e-35] = 0
