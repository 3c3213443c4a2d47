"""What each kind of RLModule minimises in order to act, and to value, as a demonstrator does.

Each function gives the loss on the actions and the loss on the values.
"""

import math
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import QNetAPI, ValueFunctionAPI
from torch.nn.functional import mse_loss

from rlsweep.algorithms.actor_critic.learner import q_values
from rlsweep.algorithms.learner import Tensors
from rlsweep.networks.policy import ILLEGAL

Losses = tuple[torch.Tensor, torch.Tensor]

SPREAD = 0.3
"""Of a clone's Gaussian, in half ranges: it stays near the demonstrator, and can find better."""
# Q values count as logits at this temperature, which leaves a margin of about 0.5 (as in DQfD).
_TEMPERATURE = 0.1
# A tanh that is fitted to the bounds themselves has no gradient left for RL.
_REACH = 0.98


def cloning_losses(module: Any, batch: Tensors, smoothing: float) -> Losses:
    """``smoothing`` is the probability that a softmax keeps for trying other choices."""
    if isinstance(module, ValueFunctionAPI):
        return _policy_and_value(module, batch, smoothing)
    return (_q_net if isinstance(module, QNetAPI) else _actor_and_critics)(module, batch)


def _policy_and_value(module: Any, batch: Tensors, smoothing: float) -> Losses:
    codec, found = module.task.actions, module.forward_train(batch)
    outputs, actions = found[Columns.ACTION_DIST_INPUTS], batch[Columns.ACTIONS]
    loss = outputs.new_zeros(())
    for part, taken in zip(codec.choices, actions.T, strict=False):
        loss = loss + _cross_entropy(outputs[:, part], taken, smoothing / len(codec.choices))
    if codec.continuous:
        means = outputs[:, sum(codec.sizes) : codec.outputs]
        loss = loss + _gaussian(means, actions[:, len(codec.sizes) :])
    values = module.compute_values(batch, found[Columns.EMBEDDINGS])
    return loss, mse_loss(values, batch["returns"])


def _q_net(module: Any, batch: Tensors) -> Losses:
    [q], taken = module.compute_q_values(batch).values(), batch[Columns.ACTIONS].long()
    margin = _cross_entropy(module.legal(q / _TEMPERATURE, batch, "mask"), taken[:, 0], 0.0)
    return margin, mse_loss(q.gather(1, taken)[:, 0], batch["returns"])


def _actor_and_critics(module: Any, batch: Tensors) -> Losses:
    features, actions = module.encoder(module.inputs(batch[Columns.OBS])), batch[Columns.ACTIONS]
    outputs, width = module.actor(features), actions.shape[1]
    loss = _gaussian(outputs[:, :width].tanh(), actions.clamp(-_REACH, _REACH))
    if outputs.shape[1] > width:
        loss = loss + (outputs[:, width:] - math.log(SPREAD)).square().mean()
    if "other_actions" not in batch:
        return loss, loss.new_zeros(())
    # Critics that had seen one action in each state would lead the actor anywhere.
    others = batch["other_actions"]
    lower = batch["returns"] - (others - actions).square().mean(dim=1)
    q = q_values(module.critics, features.repeat(2, 1), torch.cat([actions, others]))
    return loss, (q - torch.cat([batch["returns"], lower])).square().mean()


def _cross_entropy(logits: torch.Tensor, taken: torch.Tensor, smoothing: float) -> torch.Tensor:
    logp, legal = logits.log_softmax(dim=1), logits > float(ILLEGAL)
    uniform = logp.where(legal, 0).sum(dim=1) / legal.sum(dim=1)
    own = logp.gather(1, taken.long()[:, None])[:, 0]
    return -((1 - smoothing) * own + smoothing * uniform).mean()


def _gaussian(means: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    return ((means - actions) / SPREAD).square().sum(dim=1).mean() / 2
