"""Learning from RLlib's episodes, changed only so that ``params`` mean what they say."""

from typing import Any

import numpy as np
import torch
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.dqn.agent import DQNLearner
from rlsweep.algorithms.ppo.agent import PPOAgent
from rlsweep.training.stock.replay import sample_transitions
from rlsweep.training.stock.runner import StepLog

Chunks = list[SingleAgentEpisode]


class StockAgent(Agent):
    def learn_from_episodes(
        self, chunks: Chunks, logs: list[StepLog], round_start: int, env_steps: int
    ) -> None:
        # Taken first, since PPO's connectors lengthen the chunks.
        seen = [c.get_observations(slice(0, len(c))) for c in chunks if self.normalizer]
        self.learner.begin_round(round_start, env_steps)
        if self.reward_scaler:
            self.reward_scaler.observe([log.rewards for log in logs], [log.dones for log in logs])
        self._update_from(chunks)
        if found := self.normalizer:
            found.add(np.concatenate(seen)[:, : len(found.mean)])
            self.learner.network.mean.copy_(torch.from_numpy(found.shift))
            self.learner.network.scale.copy_(torch.from_numpy(found.scale))

    def _update_from(self, chunks: Chunks) -> None:
        raise NotImplementedError


class StockPPOAgent(StockAgent, PPOAgent):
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


class StockDQNAgent(StockAgent):
    """RLlib ties its updates to rounds and to the worker count. Here they follow the env steps."""

    learner_class = DQNLearner

    def __init__(self, task: Task, learner: Any, algorithm: Any) -> None:
        super().__init__(task, learner)
        self.replay = self.parts["replay"] = algorithm.local_replay_buffer
        self.replay.rng = self.rng  # RLlib never seeds it.

    def _update_from(self, chunks: Chunks) -> None:
        params, batch = self.params, self.task.batch
        self.replay.add(chunks)
        due = batch.updates_due(self.learner.env_steps, params.learning_starts)
        while self.gradient_steps < due:
            drawn = sample_transitions(self.replay, batch.minibatch_size, params)
            if self.reward_scaler:
                self.reward_divisor = self.reward_scaler.divisor
                for row in drawn:
                    row.rewards.data[0] /= self.reward_divisor
            self.learner.update_from(episodes=drawn)
            if params.prioritized:
                self.replay.update_priorities(self.learner.td_errors)
            self.stepped()
        self.replay.get_metrics()  # They pile up until they are read.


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
