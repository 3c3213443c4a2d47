"""PPO's networks and its loss: RLlib's, fed with arrays, and the same written out in NumPy."""

import math
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.ppo import LEARNER_RESULTS_VF_EXPLAINED_VAR_KEY
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical
from ray.rllib.core.learner.learner import (
    DEFAULT_OPTIMIZER,
    ENTROPY_KEY,
    POLICY_LOSS_KEY,
    VF_LOSS_KEY,
)
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.utils.schedules.scheduler import Scheduler
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import distributions, nn

from rlsweep.algorithms.agent import Inputs
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.encoder_step import EncoderStep
from rlsweep.algorithms.learner import ArrayLearner, Module, Tensors
from rlsweep.algorithms.numpy_step import NumpyMLP, NumpyStep, legal
from rlsweep.envs.spaces import ActionCodec
from rlsweep.networks.description import Network
from rlsweep.networks.policy import HALF_LOG_2PI, Head, Stochastic
from rlsweep.networks.torch_network import MLP, Memory, to_numpy
from rlsweep.values import value_at


class PPOBatch(NamedTuple):
    """Rows to learn from. ``actions`` is ``[rows, components]``; observations are encoded."""

    observations: np.ndarray
    actions: np.ndarray
    log_probs: np.ndarray
    advantages: np.ndarray
    value_targets: np.ndarray


class PPOModule(Module, ValueFunctionAPI):
    """Separate policy and value nets, which share only the encoder and the memory."""

    def build(self, generator: torch.Generator) -> None:
        actions, lstm_size = self.task.actions, self.params.lstm_size
        network = self.describe(actions.outputs, lstm_size=lstm_size)
        self.encoder = self.new_encoder(network, generator)
        self.policy = MLP(network, generator, output_gain=0.01)
        self.value = MLP(self.describe(1, lstm_size=lstm_size), generator, output_gain=1.0)
        self.memory = Memory(network.memory, generator) if network.memory else None
        log_std = torch.full([actions.continuous], math.log(self.params.init_std))
        self.log_std = nn.Parameter(log_std) if actions.continuous else None
        if actions.kind == "multi_discrete":
            sizes = list(actions.sizes)
            self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(input_lens=sizes)
        elif actions.kind == "mixed":
            self.action_dist_cls = SimpleNamespace(from_logits=partial(MixedDistribution, actions))

    def trained(self) -> dict[str, list[nn.Parameter]]:
        return {DEFAULT_OPTIMIZER: list(self.parameters())}

    def acting_network(self) -> Network:
        network = self.encoder.describe(self.policy.describe())
        return replace(network, memory=self.memory.describe() if self.memory else None)

    def action_head(self, env_steps: int, pretrained: bool) -> Head:
        log_std = None if self.log_std is None else to_numpy(self.log_std)
        return Stochastic(self.task.actions, log_std)

    def _forward(self, batch: Tensors, **kwargs: Any) -> Tensors:
        features = self._features(batch)
        outputs = self.legal(self.policy(features), batch, "mask")
        if self.log_std is not None:
            outputs = torch.cat([outputs, self.log_std.expand(len(outputs), -1)], dim=1)
        found = {Columns.ACTION_DIST_INPUTS: outputs}
        return found | {Columns.EMBEDDINGS: features} if torch.is_grad_enabled() else found

    def compute_values(self, batch: Tensors, embeddings: Any = None) -> torch.Tensor:
        return self.value(self._features(batch) if embeddings is None else embeddings).squeeze(-1)

    def _features(self, batch: Tensors) -> torch.Tensor:
        features = self.encoder(self.inputs(batch[Columns.OBS]))
        if self.memory is None:
            return features
        return self.memory.remember(features, batch["states"], batch["starts"])


class MixedDistribution:
    """What RLlib's loss asks of a distribution, for choices and Box components together."""

    def __init__(self, codec: ActionCodec, inputs: torch.Tensor) -> None:
        self._choices = [
            distributions.Categorical(logits=inputs[:, part]) for part in codec.choices
        ]
        means, log_std = inputs[:, sum(codec.sizes) : codec.outputs], inputs[:, codec.outputs :]
        self._values = distributions.Normal(means, log_std.exp())

    def logp(self, actions: torch.Tensor) -> torch.Tensor:
        total = self._values.log_prob(actions[:, len(self._choices) :]).sum(dim=1)
        return sum((c.log_prob(a) for c, a in zip(self._choices, actions.T, strict=False)), total)

    def entropy(self) -> torch.Tensor:
        return sum(
            (choice.entropy() for choice in self._choices), self._values.entropy().sum(dim=1)
        )


class PPOStep(NumpyStep):
    trains_encoder = True

    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        module, adam = self.module, self.adams[DEFAULT_OPTIMIZER]
        self._adam, self._codec = adam, module.task.observations
        self.policy, self.value = NumpyMLP(module.policy, adam), NumpyMLP(module.value, adam)
        if module.encoder.user is not None:
            self.encoder = EncoderStep(module.encoder.user)
        choices = module.task.actions.choices
        self.distribution: Categorical | Gaussian | Mixed = Categorical(choices)
        if module.log_std is not None:
            gaussian = Gaussian(*adam.part(module.log_std))
            self.distribution = Mixed(choices, gaussian) if choices else gaussian

    def features(self, inputs: Inputs) -> np.ndarray:
        return self.encoder.forward(inputs) if self.encoder else inputs[0]

    def run(self, batch: PPOBatch, inputs: Inputs) -> np.ndarray:
        """Descend -min(r A, clip(r) A) + c_v (V - target)^2 - c_e H. Returns log r."""
        clip, entropy_coeff = self.learner.clip, self.learner.entropy_coeff
        rows = len(vector := self.features(inputs))
        masks = self._codec.masks(batch.observations) if self._codec.mask_size else None
        outputs = legal(self.policy.forward(vector), masks)
        logp, entropy = self.distribution.evaluate(outputs.T, batch.actions)
        ratio = np.exp(log_ratio := logp - batch.log_probs)
        surrogate = ratio * batch.advantages
        clipped = np.minimum(np.maximum(ratio, 1 - clip), 1 + clip) * batch.advantages
        dloss_dlogp = surrogate * (surrogate <= clipped) * (-1 / rows)
        self.policy.backward(self.distribution.backward(dloss_dlogp, -entropy_coeff / rows).T)
        error = self.value.forward(vector)[0] - batch.value_targets
        self.value.backward(error[None] * (2 * self.params.vf_loss_coeff / rows))
        if self.encoder:
            delta = self.policy.input_gradient() + self.value.input_gradient()
            self.encoder.step(delta, self._adam, self.learner.lr)
        else:
            self._adam.step(self.learner.lr)
        self._last = surrogate, clipped, error, entropy, batch.value_targets
        return log_ratio

    def losses(self) -> dict[str, float]:
        surrogate, clipped, error, entropy, targets = self._last
        return {
            "policy_loss": -float(np.minimum(surrogate, clipped).mean()),
            "value_loss": float(error @ error) / len(error),
            "entropy": float(entropy.mean()),
            # RLlib's formula, with its floor.
            "explained_variance": max(-1.0, 1 - float(error.var() / (targets.var() + 1e-6))),
        }


class PPOLearner(ArrayLearner, PPOTorchLearner):
    module_class, numpy_step_class = PPOModule, PPOStep

    @classmethod
    def algorithm_config(cls, task: Task) -> Any:
        # Connectors turn RLlib's episodes into arrays, and take a while to build.
        config = PPOConfig().learners(add_default_connectors_to_learner_pipeline=task.is_stock)
        return config.training(
            lambda_=task.params.gae_lambda,
            vf_loss_coeff=task.params.vf_loss_coeff,
            vf_clip_param=math.inf,
            use_kl_loss=False,
        )

    def begin_round(self, round_start: int, env_steps: int) -> None:
        self.entropy_coeff = value_at(self.task.params.entropy_coeff, round_start)
        self.clip = value_at(self.task.params.clip_param, round_start)
        super().begin_round(round_start, env_steps)

    def set_torch_schedules(self) -> None:
        super().set_torch_schedules()
        self.config.clip_param = self.clip
        self.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID] = Scheduler(
            fixed_value_or_schedule=self.entropy_coeff, framework="torch"
        )

    @torch.no_grad()
    def values(self, inputs: Inputs, **memory: np.ndarray) -> np.ndarray:
        if isinstance(step := self.numpy_step, PPOStep):
            return step.value.predict(step.features(inputs))[0]
        batch = convert_to_torch_tensor({Columns.OBS: inputs, **memory}, self.device)
        return to_numpy(self.network.compute_values(batch))

    def learn(self, batch: PPOBatch, inputs: Inputs, **memory: np.ndarray) -> None:
        """One gradient step. ``memory`` is what a Memory needs besides the features."""
        self._log_ratio = self.gradient_step(batch, inputs, **memory)

    def torch_step(self, batch: PPOBatch, inputs: Inputs, **memory: np.ndarray) -> np.ndarray:
        actions, observations = self.task.actions, self.task.observations
        masks = {"mask": observations.masks(batch.observations)} if observations.mask_size else {}
        width = actions.outputs + actions.continuous
        self.update_from(
            {
                Columns.OBS: inputs,
                Columns.ACTIONS: batch.actions[:, 0]
                if actions.kind == "discrete"
                else batch.actions,
                Columns.ACTION_LOGP: batch.log_probs,
                # Only the KL loss reads these, and it is off.
                Columns.ACTION_DIST_INPUTS: np.zeros((len(batch.actions), width), np.float32),
                Columns.ADVANTAGES: batch.advantages,
                Columns.VALUE_TARGETS: batch.value_targets,
                **masks,
                **memory,
            }
        )
        return self._log_ratio

    def compute_loss_for_module(self, *, batch: Any, fwd_out: Any, **others: Any) -> Any:
        loss = super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **others)
        outputs = fwd_out[Columns.ACTION_DIST_INPUTS].detach()
        logp = self.network.get_train_action_dist_cls().from_logits(outputs).logp
        self._log_ratio = to_numpy(logp(batch[Columns.ACTIONS]) - batch[Columns.ACTION_LOGP])
        return loss

    def approx_kl(self, since: np.ndarray | float = 0.0) -> float:
        """At the last minibatch: the mean of r - 1 - log r.

        It is from the policy that acted, or from a later one whose log r was ``since``.
        """
        log_ratio = self._log_ratio - since
        return float(np.mean(np.expm1(log_ratio) - log_ratio))

    def torch_losses(self) -> dict[str, float]:
        return self.logged(
            policy_loss=POLICY_LOSS_KEY,
            value_loss=VF_LOSS_KEY,
            entropy=ENTROPY_KEY,
            explained_variance=LEARNER_RESULTS_VF_EXPLAINED_VAR_KEY,
        )

    def diagnostics(self) -> dict[str, float]:
        clipped = np.abs(np.expm1(self._log_ratio)) > self.clip
        found = {"approx_kl": self.approx_kl(), "clip_fraction": float(np.mean(clipped))}
        if (log_std := self.network.log_std) is not None:
            found["action_std"] = float(np.exp(to_numpy(log_std)).mean())
        return found


class Categorical:
    """One softmax for each component of the action. Actions are ``[rows, components]``."""

    def __init__(self, choices: list[slice]) -> None:
        self._choices, self._starts = choices, np.array([part.start for part in choices])

    def evaluate(self, logits: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log-probabilities and entropies, each ``[rows]``."""
        # NumPy reduces along a short last axis slowly, so the work is done on [outputs, rows].
        logp = np.ascontiguousarray(logits.T)
        for choices in self._choices:
            part = logp[choices]
            part -= part.max(axis=0)
            part -= np.log(np.exp(part).sum(axis=0))
        self._logp, self._p = logp, np.exp(logp)
        self._taken = (actions.T.astype(np.intp) + self._starts[:, None], np.arange(len(logits)))
        self._plogp = self._p * logp
        return logp[self._taken].sum(axis=0), -self._plogp.sum(axis=0)

    def backward(self, dloss_dlogp: np.ndarray, dloss_dentropy: float) -> np.ndarray:
        """The derivative ``[rows, outputs]``, from those for the last ``evaluate``'s results."""
        delta = self._p * -dloss_dlogp
        delta[self._taken] += dloss_dlogp
        if dloss_dentropy:
            for choices in self._choices:
                plogp = self._plogp[choices]
                delta[choices] -= dloss_dentropy * (plogp - self._p[choices] * plogp.sum(axis=0))
        return delta.T


class Gaussian:
    """A diagonal Gaussian whose log standard deviation is a parameter, the same in every state."""

    def __init__(self, log_std: np.ndarray, gradient: np.ndarray) -> None:
        self.log_std, self._gradient = log_std, gradient

    def evaluate(self, means: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._inverse_std = np.exp(-self.log_std)
        self._z = (actions - means) * self._inverse_std
        constant = float(self.log_std.sum()) + len(self.log_std) * HALF_LOG_2PI
        logp = -0.5 * np.einsum("ij,ij->i", self._z, self._z) - constant
        return logp, np.full(len(means), constant + len(self.log_std) / 2, np.float32)

    def backward(self, dloss_dlogp: np.ndarray, dloss_dentropy: float) -> np.ndarray:
        self._gradient[:] = dloss_dlogp @ (np.square(self._z) - 1) + dloss_dentropy * len(
            dloss_dlogp
        )
        return dloss_dlogp[:, None] * self._z * self._inverse_std


class Mixed:
    """Choices and then Box components, drawn independently."""

    def __init__(self, choices: list[slice], gaussian: Gaussian) -> None:
        self._parts = Categorical(choices), gaussian
        self._scores, self._count = choices[-1].stop, len(choices)

    def evaluate(self, outputs: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (categorical, gaussian), scores, count = self._parts, self._scores, self._count
        first = categorical.evaluate(outputs[:, :scores], actions[:, :count])
        second = gaussian.evaluate(outputs[:, scores:], actions[:, count:])
        return first[0] + second[0], first[1] + second[1]

    def backward(self, dloss_dlogp: np.ndarray, dloss_dentropy: float) -> np.ndarray:
        return np.hstack([part.backward(dloss_dlogp, dloss_dentropy) for part in self._parts])
