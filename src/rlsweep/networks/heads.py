"""Action heads: from a network's outputs to an action, greedy or exploring.

The learner draws unit noise for all envs at once, so that it cannot depend on which worker steps
an env. The head gives it its shape. Without noise, a head acts greedily.
"""

import math
from dataclasses import dataclass

import numpy as np

from rlsweep.envs.spaces import ActionCodec

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@dataclass(eq=False)
class Head:
    """Takes the best of each component's choices, and continuous outputs as they are."""

    actions: ActionCodec

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        raise ValueError("This policy was saved without its exploration, so it cannot sample.")

    def act(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        """Internal actions, as ActionCodec defines them, for ``[rows, outputs]``."""
        if self.actions.kind == "discrete":
            return outputs.argmax(axis=1)
        if self.actions.kind == "box":
            return outputs
        return np.stack([outputs[:, part].argmax(axis=1) for part in self.actions.choices], axis=1)

    def log_probs(self, steps: list[np.ndarray], actions: np.ndarray) -> np.ndarray | None:
        """``[time, env]``, for actions drawn from each step's outputs, if learning needs them."""
        return None


@dataclass(eq=False)
class Stochastic(Head):
    """A softmax for each discrete component, or a Gaussian with the same spread in every state."""

    log_std: np.ndarray | None = None

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        if self.log_std is not None:
            return rng.standard_normal((*shape, len(self.log_std)), np.float32)
        # The argmax of logits plus Gumbel noise is a draw from their softmax.
        return rng.gumbel(size=(*shape, self.actions.outputs)).astype(np.float32)

    def act(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        if noise is not None:
            outputs = outputs + (noise if self.log_std is None else noise * np.exp(self.log_std))
        return super().act(outputs, None)

    def log_probs(self, steps: list[np.ndarray], actions: np.ndarray) -> np.ndarray:
        # Sums run along a row, so that they do not depend on the number of rows.
        outputs = np.concatenate(steps)
        actions, total = actions.reshape(len(outputs), -1), np.zeros(len(outputs), np.float32)
        for part, taken in zip(self.actions.choices, actions.T, strict=False):
            logits = outputs[:, part] - outputs[:, part].max(axis=1, keepdims=True)
            total += logits[np.arange(len(logits)), taken] - np.log(np.exp(logits).sum(axis=1))
        if self.log_std is not None:
            z = (actions - outputs) * np.exp(-self.log_std)
            total -= (0.5 * np.square(z) + self.log_std + HALF_LOG_2PI).sum(axis=1)
        return total.reshape(len(steps), -1)


@dataclass(eq=False)
class EpsilonGreedy(Head):
    epsilon: float = 0.0

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return rng.random(shape)

    def act(self, outputs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        # A dueling net's last output is the state's value, which changes no choice.
        count = self.actions.outputs
        actions = outputs[:, :count].argmax(axis=1)
        if noise is not None:
            # A draw below epsilon is uniform there, and so also says which action to take.
            for row, draw in enumerate(noise.tolist()):
                if draw < self.epsilon:
                    actions[row] = draw / self.epsilon * count
        return actions


# By the names that policy files use.
HEADS: dict[str, type[Head]] = {
    "greedy": Head,
    "stochastic": Stochastic,
    "epsilon_greedy": EpsilonGreedy,
}
