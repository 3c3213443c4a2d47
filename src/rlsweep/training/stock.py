"""The stock engine: RLlib's episodes, connectors, replay buffers and losses."""

from typing import Any

import numpy as np
from ray.rllib.algorithms.dqn import DQN
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rlsweep.fastpath.normalisers import RewardScaler
from rlsweep.training.learners import timesteps
from rlsweep.training.rounds import Rounds
from rlsweep.training.stock_replay import sample_transitions
from rlsweep.training.stock_runner import Trace
from rlsweep.values import value_at

Chunks = list[SingleAgentEpisode]


class _Stock(Rounds):
    SAVED = (*Rounds.SAVED, "_losses")

    def __init__(self, config: Any, runners: Any = None) -> None:
        super().__init__(config, runners)
        self._losses: dict[str, float] = {}

    def _orders(self) -> list[tuple[Any, ...]]:
        state = self.learner.network.get_state()
        weights = {name: array for name, array in state.items() if not name.startswith("target.")}
        epsilon = value_at(getattr(self.params, "epsilon", 0.0), self.env_steps)
        return [(weights, epsilon)] * len(self.shares)

    def _learn(self, samples: list[tuple[Chunks, list[Trace]]]) -> None:
        chunks = [chunk for part, _ in samples for chunk in part]
        traces = [trace for _, part in samples for trace in part]
        round_start, steps = self.env_steps, sum(len(trace.rewards) for trace in traces)
        # Envs do not step in lockstep here, so an ending is placed by its share of its env's steps.
        rows = [
            {**row, "env_steps": round_start + steps * step // len(trace.rewards)}
            for trace in traces
            for step, row in trace.endings
        ]
        self.episodes += sorted(rows, key=lambda row: row["env_steps"])
        self.env_steps += steps
        seen = [chunk.get_observations(slice(0, len(chunk))) for chunk in chunks if self.normaliser]
        self._update(chunks, traces, round_start)
        if self.normaliser:
            self.normaliser.add(np.concatenate(seen)[:, : len(self.normaliser.mean)])
            self.learner.network.use_statistics(self.normaliser)

    def _update(self, chunks: Chunks, traces: list[Trace], round_start: int) -> None:
        raise NotImplementedError

    def losses(self) -> dict[str, float]:
        return self._losses


class StockPPO(_Stock, PPO):
    SAVED = (*_Stock.SAVED, "reward_scaler")

    def __init__(self, config: Any, runners: Any = None) -> None:
        super().__init__(config, runners)
        self.reward_scaler = RewardScaler(self.job.batch.num_envs, self.params.gamma)

    def _update(self, chunks: Chunks, traces: list[Trace], round_start: int) -> None:
        if self.params.normalize_rewards:
            scaler = self.reward_scaler
            each = [scaler.running_returns(n, t.rewards, t.dones) for n, t in enumerate(traces)]
            scaler.add(np.concatenate(each))
            for chunk in chunks:
                # Not set_rewards, which writes in place: a remote worker's arrays are read-only.
                chunk.rewards.data = scaler.scaled(chunk.rewards.data)
        count = int(self.job.batch.gradient_steps_per_round)
        [results] = self.learner_group.update(
            episodes=chunks,
            timesteps=timesteps(round_start, self.env_steps),
            num_epochs=max(2, self.params.num_epochs),  # With one epoch RLlib never shuffles.
            minibatch_size=self.job.batch.minibatch_size,
            num_total_minibatches=count,
            shuffle_batch_per_epoch=True,
        )
        self._losses = self.learner.losses(results)
        self.gradient_steps += count


class StockDQN(_Stock, DQN):
    """RLlib ties its updates to rounds and to the worker count. Here they are owed per step."""

    def _update(self, chunks: Chunks, traces: list[Trace], round_start: int) -> None:
        params, buffer = self.params, self.local_replay_buffer
        buffer.rng = self.rng  # RLlib never seeds it.
        buffer.add(chunks)
        due = self.job.batch.updates_due(self.env_steps, params.learning_starts)
        while self.gradient_steps < due:
            transitions = sample_transitions(buffer, self.job.batch.minibatch_size, params)
            steps = timesteps(round_start, self.env_steps)
            [results] = self.learner_group.update(episodes=transitions, timesteps=steps)
            if params.prioritized:
                buffer.update_priorities(self.learner.td_errors)
            self._losses = self.learner.losses(results)
            self.gradient_steps += 1
        buffer.get_metrics()  # They pile up until they are read.

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        replay = self.local_replay_buffer.get_state()
        return super().get_state() | {
            "replay": replay,
            "target_copy": self.learner.last_target_copy,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.local_replay_buffer.set_state(state["replay"])
        self.learner.last_target_copy = state["target_copy"]
