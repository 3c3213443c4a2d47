"""The engine for a job. RLlib is imported only here, and only when a trial starts."""

import pkgutil
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.errors import RlsweepError
from rlsweep.importing import uncollected
from rlsweep.training.job import Job
from rlsweep.training.pool import LocalWorker, RemoteWorkers, WorkerPool
from rlsweep.training.worker import prepare_process

if TYPE_CHECKING:
    from rlsweep.training.engine import Engine


class EngineBuilder:
    """Builds one engine after another, keeping the worker processes for as long as they suit."""

    def __init__(self, *, in_process: bool = False) -> None:
        self._in_process = in_process
        self._pool: WorkerPool = LocalWorker()
        self._shape: tuple[int, float] = (0, 0.0)

    def build(self, job: Job) -> "Engine":
        if self._in_process and job.engine == "stock":
            raise RlsweepError("RLlib's Algorithm would start Ray by itself.")
        workers = 0 if self._in_process or job.engine == "stock" else job.settings.workers
        cpus_each = job.bundles[-1]["CPU"] if len(job.bundles) > 1 else 0.0
        if (workers, cpus_each) != self._shape:
            self.close()
            self._shape = workers, cpus_each
            if workers:
                self._pool = RemoteWorkers.launch(workers, cpus_each)
        with nullcontext() if "ray.rllib" in sys.modules else uncollected():
            agent_class = pkgutil.resolve_name(ALGORITHMS[job.settings.algorithm].agent)
        prepare_process(job.seed, 0, 0)
        if job.engine == "stock":
            from rlsweep.training.stock.algorithms import build_stock

            return build_stock(job)
        from rlsweep.algorithms.roles import RoleAgents
        from rlsweep.training.engine import FastEngine

        if len(job.resolved.roles) > 1:
            agents = RoleAgents(agent_class, job.task, job.resolved.padding)
            return FastEngine(job, agents, self._pool)
        return FastEngine(job, agent_class(job.task), self._pool)

    def close(self) -> None:
        self._pool.close()
        self._pool, self._shape = LocalWorker(), (0, 0.0)
