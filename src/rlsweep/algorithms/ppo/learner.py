"""RLlib's PPO Learner, fed with arrays."""

import math
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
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
        return PPOConfig().training(
            lambda_=task.params.gae_lambda,
            clip_param=task.params.clip_param,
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
        if self.numpy_update is None:
            self.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID] = Scheduler(
                fixed_value_or_schedule=self._entropy_coeff, framework="torch"
            )

    @torch.no_grad()
    def values(self, inputs: Inputs) -> np.ndarray:
        batch = convert_to_torch_tensor({Columns.OBS: inputs}, self.device)
        return to_numpy(self.network.compute_values(batch))

    def learn(self, batch: PPOBatch, inputs: Inputs) -> None:
        """One gradient step."""
        if self.numpy_update:
            self.numpy_update.step(batch, inputs[0], self.lr, self._entropy_coeff)
            return
        codec = self.task.actions
        width = codec.outputs * (2 if codec.kind == "box" else 1)
        self.update_from(
            {
                Columns.OBS: inputs,
                Columns.ACTIONS: batch.actions[:, 0] if codec.kind == "discrete" else batch.actions,
                Columns.ACTION_LOGP: batch.log_probs,
                # Only the KL loss reads these, and it is off.
                Columns.ACTION_DIST_INPUTS: np.zeros((len(batch.actions), width), np.float32),
                Columns.ADVANTAGES: batch.advantages,
                Columns.VALUE_TARGETS: batch.value_targets,
            }
        )

    def losses(self) -> dict[str, float]:
        if self.numpy_update:
            return self.numpy_update.losses()
        return self.logged(policy_loss=POLICY_LOSS_KEY, value_loss=VF_LOSS_KEY, entropy=ENTROPY_KEY)
