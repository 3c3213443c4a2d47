"""Adam with global-norm clipping over one flat vector, as torch and RLlib compute them."""

import math

import numpy as np

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class DivergedError(ArithmeticError):
    """A loss or its gradient is no longer a finite number."""


class Adam:
    """Kingma and Ba (2015), with torch's defaults. Fill ``gradients``, then call ``step``."""

    def __init__(self, size: int, grad_clip: float | None) -> None:
        self.weights, self.gradients, self.mean, self.square, self._work = (
            np.zeros(size, np.float32) for _ in range(5)
        )
        self.steps = 0
        self._grad_clip = grad_clip

    def step(self, lr: float) -> None:
        gradients, mean, square, work = self.gradients, self.mean, self.square, self._work
        norm = math.sqrt(np.dot(gradients, gradients))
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
