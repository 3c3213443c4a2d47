"""What the Learners and Agents of SAC, TD3 and DDPG share."""

from typing import Any

import numpy as np
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from rlsweep.algorithms.agent import Inputs, OffPolicyAgent
from rlsweep.algorithms.replay_learner import ReplayLearner
from rlsweep.networks.policy import NumpyPolicy
from rlsweep.sampling.replay import Transitions


class ActorCriticLearner(ReplayLearner):
    update_class: Any
    noise_draws: int
    """How many unit Gaussians a gradient step needs for each action."""

    def build(self) -> None:
        super().build()  # type: ignore[misc]
        self.numpy_update = self.update_class(self.network, **self.adams) if self.adams else None

    def learn(
        self, batch: Transitions, before: Inputs, after: Inputs, rng: np.random.Generator
    ) -> np.ndarray:
        # Drawn here, so that both kinds of step, and a resumed trial, get the same.
        rows, width = batch.actions.shape
        noise = rng.standard_normal((self.noise_draws, width, rows), np.float32)
        if self.numpy_update is None:
            return self.learn_by_autograd(batch, before, after, noise=noise.transpose(2, 0, 1))
        errors = self.numpy_update.step(batch, before[0], after[0], noise, self.lr)
        return np.abs(errors).mean(axis=0) if batch.weights is not None else errors[0]

    def compute_gradients(self, loss_per_module: Any, **kwargs: Any) -> dict[Any, Any]:
        """No loss reaches another's weights, so one backward pass serves them all."""
        gradients = TorchLearner.compute_gradients(self, loss_per_module, **kwargs)
        return {key: gradient for key, gradient in gradients.items() if gradient is not None}


class ActorCriticAgent(OffPolicyAgent):
    def policy(self, env_steps: int) -> NumpyPolicy:
        policy: Any = super().policy(env_steps)
        policy.head.warming_up = not self.pretrained and env_steps < self.params.learning_starts
        return policy
