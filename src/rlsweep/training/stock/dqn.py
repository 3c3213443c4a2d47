"""RLlib's whole DQN, changed only so that ``params`` mean what they say."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ray.rllib.algorithms.dqn import DQN
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rlsweep.algorithms.base import Task
from rlsweep.algorithms.dqn import DQNParams
from rlsweep.algorithms.dqn.agent import DQNLearner
from rlsweep.sampling.replay import ALPHA, rescaled
from rlsweep.training.job import Job
from rlsweep.training.stock.algorithms import Chunks, StockAgent, StockEngine
from rlsweep.values import value_at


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


class StockDQN(StockEngine, DQN):
    agent_class = StockDQNAgent

    def _with_buffer(self, config: Any, job: Job) -> Any:
        params = job.task.params
        buffer: dict[str, Any] = {"type": "EpisodeReplayBuffer", "capacity": params.buffer_size}
        if params.prioritized:
            buffer["type"] = "PrioritizedEpisodeReplayBuffer"
            buffer |= {"alpha": ALPHA, "beta": params.prioritized_beta}
        return config.training(replay_buffer_config=buffer)

    def _epsilon(self, env_steps: int) -> float:
        return value_at(self.agent.params.epsilon, env_steps)


def sample_transitions(buffer: Any, count: int, params: DQNParams) -> list[SingleAgentEpisode]:
    """n-step transitions from RLlib's episode buffers, with the same maths as the fast engine's.

    The buffers' own n-step sampling goes wrong within n steps of an episode's end. The prioritised
    one never draws those steps. The uniform one miscounts them, so that it returns too many rows,
    or never returns if episodes are short. So single steps are drawn, and then lengthened here.
    """
    beta = params.prioritized_beta
    rows: list[SingleAgentEpisode] = buffer.sample(
        num_items=count, n_step=1, batch_length_T=0, lookback=0, beta=beta, sample_episodes=True
    )
    if params.prioritized:
        columns = [row.extra_model_outputs["weights"].data for row in rows]
        weights = rescaled(np.array([column[0] for column in columns]), beta)
        for column, weight in zip(columns, weights, strict=True):
            column[0] = weight
    if params.n_step > 1:
        discounts = params.gamma ** np.arange(params.n_step)
        for row, episode in zip(rows, _sources(buffer, rows, params.prioritized), strict=True):
            start, end = row.t_started, min(row.t_started + params.n_step, len(episode))
            row.rewards.data[0] = episode.get_rewards(slice(start, end)) @ discounts[: end - start]
            row.observations.data[1] = episode.get_observations(end)
            row.extra_model_outputs["n_step"].data[0] = end - start
            row.is_terminated = episode.is_terminated and end == len(episode)
    return rows


def _sources(
    buffer: Any, rows: list[SingleAgentEpisode], prioritized: bool
) -> Iterator[SingleAgentEpisode]:
    """The stored episode that each row was drawn from."""
    for position, row in enumerate(rows):
        if prioritized:
            leaf = buffer._last_sampled_indices[position]
            index = buffer._indices[buffer._tree_idx_to_sample_idx[leaf]][0]
        else:
            index = buffer.episode_id_to_index[row.id_]
        yield buffer.episodes[index - buffer._num_episodes_evicted]
