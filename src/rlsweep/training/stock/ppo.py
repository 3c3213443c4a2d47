"""RLlib's whole PPO, changed only so that ``params`` mean what they say."""

from typing import Any

import numpy as np
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns

from rlsweep.algorithms.base import Task
from rlsweep.algorithms.ppo.agent import PPOAgent
from rlsweep.training.stock.algorithms import Chunks, StockAgent, StockEngine


class StockPPOAgent(StockAgent, PPOAgent):
    learner: Any

    def __init__(self, task: Task, learner: Any, algorithm: Any) -> None:
        super().__init__(task, learner)
        learner._learner_connector.append(_RealRowsShuffled())

    def _update_from(self, chunks: Chunks) -> None:
        if self.reward_scaler:
            for chunk in chunks:
                # Not set_rewards, which writes in place: a remote worker's arrays are read-only.
                chunk.rewards.data = self.reward_scaler.scaled(chunk.rewards.data)
        count = int(self.task.batch.gradient_steps_per_round)
        self.learner.update_from(
            episodes=chunks,
            num_epochs=max(2, self.params.num_epochs),  # With one epoch RLlib never shuffles.
            minibatch_size=self.task.batch.minibatch_size,
            num_total_minibatches=count,
            shuffle_batch_per_epoch=True,
        )
        self.stepped(count)


class StockPPO(StockEngine, PPO):
    agent_class = StockPPOAgent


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
