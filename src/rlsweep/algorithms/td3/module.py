"""The RLModule of TD3 and DDPG."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns

from rlsweep.algorithms.actor_critic.module import ActorCriticModule, frozen, q_values
from rlsweep.algorithms.module import Tensors
from rlsweep.networks.policy import Squashed


class TD3Module(ActorCriticModule):
    head_class, with_targets = Squashed, ("encoder", "critics", "actor")

    def build(self, generator: torch.Generator) -> None:
        self.build_networks(generator, self.task.actions.width, self.params.critics)
        self.steps = 0
        """The gradient steps so far."""

    @property
    def actor_is_due(self) -> bool:
        """Whether this gradient step also moves the actor and the targets."""
        return self.steps % self.params.policy_delay == 0

    def _forward_train(self, batch: Tensors, **kwargs: Any) -> Tensors:
        features, after = self.encoder(self.inputs(batch[Columns.OBS])), batch[Columns.NEXT_OBS]
        with torch.no_grad():
            limit = self.params.target_noise_clip
            noise = (self.params.target_noise * batch["noise"][:, 0]).clamp(-limit, limit)
            then = self.target.actor(self.target.encoder(self.inputs(after))).tanh()
            future = self.forward_target(
                {Columns.OBS: after, Columns.ACTIONS: (then + noise).clamp(-1, 1)}
            )
        found = {"q": q_values(self.critics, features, batch[Columns.ACTIONS]), "future": future}
        if self.actor_is_due:
            actions = self.actor(features.detach()).tanh()
            found["q_actor"] = q_values(frozen(self.critics[:1]), features.detach(), actions)
        return found
