"""RLlib's PPO Learner, fed with arrays."""

import math
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.ppo import LEARNER_RESULTS_VF_EXPLAINED_VAR_KEY
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import ENTROPY_KEY, POLICY_LOSS_KEY, VF_LOSS_KEY
from ray.rllib.utils.schedules.scheduler import Scheduler
from ray.rllib.utils.torch_utils import convert_to_torch_tensor

from rlsweep.algorithms.agent import Inputs
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.learner import Learner
from rlsweep.algorithms.ppo.module import PPOModule
from rlsweep.algorithms.ppo.numpy_update import PPOBatch, PPOUpdate
from rlsweep.networks.torch_network import to_numpy
from rlsweep.values import value_at


class PPOLearner(Learner, PPOTorchLearner):
    module_class = PPOModule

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

    def build(self) -> None:
        super().build()
        self.numpy_update = PPOUpdate(self.network, *self.adams.values()) if self.adams else None

    def begin_round(self, round_start: int, env_steps: int) -> None:
        super().begin_round(round_start, env_steps)
        self._entropy_coeff = value_at(self.task.params.entropy_coeff, round_start)
        self._clip = value_at(self.task.params.clip_param, round_start)
        if self.numpy_update is None:
            self.config.clip_param = self._clip
            self.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID] = Scheduler(
                fixed_value_or_schedule=self._entropy_coeff, framework="torch"
            )

    @torch.no_grad()
    def values(self, inputs: Inputs, **memory: np.ndarray) -> np.ndarray:
        batch = convert_to_torch_tensor({Columns.OBS: inputs, **memory}, self.device)
        return to_numpy(self.network.compute_values(batch))

    def learn(self, batch: PPOBatch, inputs: Inputs, **memory: np.ndarray) -> None:
        """One gradient step. ``memory`` is what a Memory needs besides the features."""
        if update := self.numpy_update:
            self._log_ratio = update.step(
                batch, inputs[0], self.lr, self._clip, self._entropy_coeff
            )
            return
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

    def losses(self) -> dict[str, float]:
        if self.numpy_update:
            found = self.numpy_update.losses()
        else:
            found = self.logged(
                policy_loss=POLICY_LOSS_KEY,
                value_loss=VF_LOSS_KEY,
                entropy=ENTROPY_KEY,
                explained_variance=LEARNER_RESULTS_VF_EXPLAINED_VAR_KEY,
            )
        found["approx_kl"] = self.approx_kl()
        found["clip_fraction"] = float(np.mean(np.abs(np.expm1(self._log_ratio)) > self._clip))
        if (log_std := self.network.log_std) is not None:
            found["action_std"] = float(np.exp(to_numpy(log_std)).mean())
        return found
