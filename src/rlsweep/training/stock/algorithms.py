"""One of RLlib's Algorithms, with a ``training_step`` that is one of our rounds."""

import pkgutil
import tempfile
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.training.engine import Engine
from rlsweep.training.job import Job
from rlsweep.training.pool import LocalWorker, RemoteWorkers, WorkerPool
from rlsweep.training.stock.runner import StepLog, StockRunner

Chunks = list[SingleAgentEpisode]


class StockAgent(Agent):
    """Learns from RLlib's episodes, with a Learner that the Algorithm built."""

    learner: Any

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
            self.learner.network.set_normalizer(found.shift, found.scale)

    def _update_from(self, chunks: Chunks) -> None:
        raise NotImplementedError


class StockEngine(Engine):
    agent: StockAgent
    agent_class: Any
    _is_closed = False
    # RLlib's Algorithm has these.
    env_runner_group: Any
    learner_group: Any
    train: Any
    stop: Any

    def __init__(self, job: Job) -> None:
        config = (
            self.agent_class.learner_class.configure(job.task)
            .env_runners(
                env_runner_cls=StockRunner,
                num_env_runners=job.settings.workers,
                num_cpus_per_env_runner=job.bundles[-1]["CPU"] if len(job.bundles) > 1 else 0,
                create_local_env_runner=True,
            )
            .reporting(min_sample_timesteps_per_iteration=0)
            .debugging(log_sys_usage=False)
            # A lost worker rolls the trial back to its checkpoint instead.
            .fault_tolerance(restart_failed_env_runners=False)
        )
        super(Engine, self).__init__(config=self._with_buffer(config, job))  # type: ignore[call-arg]
        group = self.env_runner_group
        pool: WorkerPool = LocalWorker(group.local_env_runner)
        if job.settings.workers:
            # Called directly, since the group only logs a runner's fault and carries on.
            ask = {"local_env_runner": False, "healthy_only": False}
            pool = RemoteWorkers(group.foreach_env_runner("handle", **ask))
        [learner] = [found.get() for found in self.learner_group.foreach_learner(lambda own: own)]
        super().__init__(job, self.agent_class(job.task, learner, self), pool)
        self._sampled: Callable[[], None] = lambda: None

    def run_round(self, sampled: Callable[[], None] = lambda: None) -> None:
        self._sampled = sampled
        self.train()

    def training_step(self) -> None:
        started, round_start = perf_counter(), self.env_steps
        state = self.agent.learner.network.get_state()
        weights = {name: array for name, array in state.items() if not name.startswith("target.")}
        epsilon = self._epsilon(round_start)
        requests = [(weights, epsilon, self.job.batch.steps_per_env)] * self.pool.size
        parts, sample_time_s = self.pool.call_workers("collect", requests)
        sampled = perf_counter()

        chunks = [chunk for part, _ in parts for chunk in part]
        logs = [log for _, part in parts for log in part]
        steps = sum(len(log.rewards) for log in logs)
        self.env_steps += steps

        # Envs do not step in lockstep here, so an ending is placed by its share of its env's steps.
        rows = [
            {**row, "env_steps": round_start + steps * step // len(log.rewards)}
            for log in logs
            for step, row in log.endings
        ]
        self.episodes += sorted(rows, key=lambda row: row["env_steps"])
        self._sampled()

        self.agent.learn_from_episodes(chunks, logs, round_start, self.env_steps)
        ended = perf_counter()
        self._add_times(ended - started, sample_time_s, ended - sampled)

    def close(self) -> None:
        if self._is_closed:  # Its workers are gone.
            return
        self._is_closed = True
        try:
            super().close()
        finally:
            self.stop()

    def _with_buffer(self, config: Any, job: Job) -> Any:
        return config

    def _epsilon(self, env_steps: int) -> float:
        """How often the env runners act at random."""
        return 0.0

    def _setup_logdir(self) -> None:
        # RLlib would make a folder in ~/ray_results. Nothing is written to this one.
        self._logdir = tempfile.gettempdir()


def build_stock(job: Job) -> StockEngine:
    stock = ALGORITHMS[job.settings.algorithm].stock
    assert stock is not None
    engine: StockEngine = pkgutil.resolve_name(stock.engine)(job)
    return engine
