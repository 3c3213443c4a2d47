"""SAC's RLModule: what RLlib's loss reads, with the noise given and not drawn."""

import math
from typing import Any

import torch
from ray.rllib.algorithms.sac.sac_learner import QF_PREDS, QF_TWIN_PREDS
from ray.rllib.core.columns import Columns
from torch import nn

from rlsweep.algorithms.actor_critic.module import ActorCriticModule, frozen, q_values
from rlsweep.algorithms.module import Tensors
from rlsweep.networks.policy import HALF_LOG_2PI, LOG_STD_RANGE, SquashedGaussian

# Keeps the logarithm of tanh's slope finite at the bounds.
SLOPE_FLOOR = 1e-6


class SACModule(ActorCriticModule):
    head_class, with_targets = SquashedGaussian, ("encoder", "critics")

    def build(self, generator: torch.Generator) -> None:
        self.build_networks(generator, 2 * self.task.actions.width, critics=2)
        self.log_alpha = nn.Parameter(torch.tensor([math.log(self.params.initial_temperature)]))

    def trained(self) -> dict[str, list[nn.Parameter]]:
        return super().trained() | {"temperature": [self.log_alpha]}

    def _forward_train(self, batch: Tensors, **kwargs: Any) -> Tensors:
        features, after = self.encoder(self.inputs(batch[Columns.OBS])), batch[Columns.NEXT_OBS]
        first, second = q_values(self.critics, features, batch[Columns.ACTIONS])
        actions, logp = self._draw(features.detach(), batch["noise"][:, 0])
        with torch.no_grad():
            then, next_logp = self._draw(self.encoder(self.inputs(after)), batch["noise"][:, 1])
            future = self.forward_target({Columns.OBS: after, Columns.ACTIONS: then})
        return {
            QF_PREDS: first,
            QF_TWIN_PREDS: second,
            "q_curr": q_values(frozen(self.critics), features.detach(), actions).amin(dim=0),
            "logp_resampled": logp,
            "q_target_next": future,
            "logp_next_resampled": next_logp,
        }

    def _draw(self, features: torch.Tensor, noise: torch.Tensor) -> tuple[Any, Any]:
        means, log_std = self.actor(features).chunk(2, dim=1)
        log_std = log_std.clamp(*LOG_STD_RANGE)
        actions = torch.tanh(means + log_std.exp() * noise)
        log_slope = torch.log(1 - actions**2 + SLOPE_FLOOR)
        return actions, -(0.5 * noise**2 + HALF_LOG_2PI + log_std + log_slope).sum(dim=1)
