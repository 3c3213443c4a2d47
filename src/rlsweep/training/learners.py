"""RLlib's torch Learners, changed only so that ``params`` mean what they say."""

import math
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.dqn.dqn_learner import QF_LOSS_KEY, QF_MEAN_KEY
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import ENTROPY_KEY, POLICY_LOSS_KEY, VF_LOSS_KEY
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.rllib.utils.schedules.scheduler import Scheduler

from rlsweep.fastpath.adam import DivergedError
from rlsweep.values import value_at

_ROUND_START = "env_steps_at_round_start"


def timesteps(round_start: int, env_steps: int) -> dict[str, int]:
    return {_ROUND_START: round_start, NUM_ENV_STEPS_SAMPLED_LIFETIME: env_steps}


class _Scheduled:
    """Reads schedules at the round's start. RLlib's own lag an update, and reset on a restore."""

    module: Any
    get_optimizer: Any

    @property
    def network(self) -> Any:
        return self.module[DEFAULT_MODULE_ID]

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        for group in self.get_optimizer().param_groups:
            group["lr"] = value_at(self.network.params.lr, timesteps[_ROUND_START])

    def compute_losses(self, *, fwd_out: dict[str, Any], batch: dict[str, Any]) -> dict[str, Any]:
        # RLlib would replace the NaN gradients with zeros and carry on.
        losses: dict[str, Any] = super().compute_losses(fwd_out=fwd_out, batch=batch)  # type: ignore[misc]
        if not math.isfinite(losses[DEFAULT_MODULE_ID].item()):
            raise DivergedError
        return losses


class PPOLearner(_Scheduled, PPOTorchLearner):
    def build(self) -> None:
        super().build()
        self._learner_connector.append(_RealRowsShuffled())

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=timesteps)
        coefficient = value_at(self.network.params.entropy_coeff, timesteps[_ROUND_START])
        self.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID] = Scheduler(
            fixed_value_or_schedule=coefficient, framework="torch"
        )

    @staticmethod
    def losses(results: dict[str, Any]) -> dict[str, float]:
        keys = {"policy_loss": POLICY_LOSS_KEY, "value_loss": VF_LOSS_KEY, "entropy": ENTROPY_KEY}
        return {ours: float(results[DEFAULT_MODULE_ID][key].peek()) for ours, key in keys.items()}


class DQNLearner(_Scheduled, DQNTorchLearner):
    td_errors = np.zeros(0)

    def compute_loss_for_module(self, **arguments: Any) -> torch.Tensor:
        loss: torch.Tensor = super().compute_loss_for_module(**arguments)
        logged = self.metrics.peek((DEFAULT_MODULE_ID, "td_error"), compile=False)[-1]
        self.td_errors = np.asarray(logged.detach().cpu() if torch.is_tensor(logged) else logged)
        return loss

    @property
    def last_target_copy(self) -> int:
        """RLlib leaves this out of its checkpoints."""
        return int(self.last_update_ts_by_mid[DEFAULT_MODULE_ID])

    @last_target_copy.setter
    def last_target_copy(self, env_steps: int) -> None:
        self.last_update_ts_by_mid[DEFAULT_MODULE_ID] = env_steps

    @staticmethod
    def losses(results: dict[str, Any]) -> dict[str, float]:
        keys = {"td_loss": QF_LOSS_KEY, "q_mean": QF_MEAN_KEY}
        return {ours: float(results[DEFAULT_MODULE_ID][key].peek()) for ours, key in keys.items()}


class _RealRowsShuffled(ConnectorV2):
    """Drops the rows that RLlib adds for bootstrapping, and shuffles for the first epoch too.

    Left in, those rows take up minibatch slots and shift the advantages, the more so the shorter
    the episodes and the more envs there are.
    """

    def __call__(self, *, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        columns = batch[DEFAULT_MODULE_ID]
        real = np.random.permutation(np.flatnonzero(columns.pop(Columns.LOSS_MASK).cpu()))
        columns = {name: column[real] for name, column in columns.items()}
        advantages = columns[Columns.ADVANTAGES]
        spread = max(1e-4, advantages.std(correction=0).item())
        columns[Columns.ADVANTAGES] = (advantages - advantages.mean()) / spread
        return {DEFAULT_MODULE_ID: columns}
