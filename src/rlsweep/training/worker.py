"""A rollout worker: a plain Ray actor, or the same object called in process.

Importing this must bring in neither RLlib nor torch, so that a worker is small and starts quickly.
"""

import logging
import pickle
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlsweep.envs.adapters.batch import Copies, Saved
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vector_world import VectorWorld
from rlsweep.envs.adapters.worlds import ManyAgents
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream
from rlsweep.envs.watchdog import may_end_process
from rlsweep.errors import RlsweepError, TrialError
from rlsweep.evaluation.scoring import score
from rlsweep.networks.policy import Policy
from rlsweep.sampling.rollout import Rollout
from rlsweep.sampling.sampler import Sampler
from rlsweep.sampling.world_sampler import WorldSampler
from rlsweep.training.process import prepare_process

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assignment:
    """One worker's part in a trial. ``index`` is 0 in the learner's own process."""

    resolved: ResolvedEnv
    evaluation_env: ResolvedEnv
    seed: int
    timeout_s: float
    index: int
    share: range
    env_steps: int
    saved: list[Saved] | None


class Worker:
    """It has no envs until ``start``, so an env's fault never stops the actor from starting."""

    envs: tuple[SeededEnv, ...] = ()
    _evaluation_env: SeededEnv | None = None

    def start(self, assignment: Assignment) -> list[int]:
        """Take on a trial. Returns the envs whose saved episode could not go on."""
        self.close_envs()
        self._assignment = assignment
        if assignment.index:
            may_end_process()
        prepare_process(assignment.seed, assignment.index, assignment.env_steps)
        share, facts = assignment.share, assignment.resolved.facts
        for index in share[:: facts.block]:
            block = min(facts.block, share.stop - index) if facts.kind == "vector" else None
            self.envs += (self._open(assignment.resolved, Stream.TRAIN, index, block),)
        return self._start_episodes(assignment)

    def score(
        self, policy: Policy, stream: Stream, episodes: range, on_training_env: bool
    ) -> list[dict[str, Any]]:
        if not episodes:
            return []
        given, env = self._assignment, self._evaluation_env
        resolved = given.resolved if on_training_env else given.evaluation_env
        if env is None or env.resolved is not resolved:
            if env is not None:
                env.close()
            env = self._evaluation_env = self._open(resolved, stream, 0)
        env.stream = stream
        return score(policy, env, episodes, sample=not policy.greedy)

    def close_envs(self) -> None:
        for env in filter(None, (*self.envs, self._evaluation_env)):
            env.close()
        self.envs, self._evaluation_env = (), None

    def host(self) -> str:
        import ray

        return str(ray.util.get_node_ip_address())

    def call_packed(self, call: bytes) -> bytes:
        """A method's result or fault, and its seconds.

        Ray passes bytes on as they are, far quicker than its handling of small arrays.
        """
        method, arguments = pickle.loads(call)
        started = time.perf_counter()
        try:
            result = getattr(self, method)(*arguments)
        except RlsweepError as error:
            result = error
        except Exception as error:
            _log.exception("A worker failed")
            result = TrialError(f"a worker failed with {type(error).__name__}: {error}")
        return pickle.dumps((result, time.perf_counter() - started), protocol=5)

    def _start_episodes(self, assignment: Assignment) -> list[int]:
        raise NotImplementedError

    def _open(
        self, resolved: ResolvedEnv, stream: Stream, index: int, block: int | None = None
    ) -> SeededEnv:
        given = self._assignment
        return SeededEnv(resolved, given.seed, stream, index, given.timeout_s, block=block)


class RolloutWorker(Worker):
    _sampler: Sampler | WorldSampler

    def sample(self, policy: Policy, noise: np.ndarray) -> Rollout:
        return self._sampler.sample(policy, noise)

    def save_episodes(self) -> list[Saved]:
        return self._sampler.save()

    def _start_episodes(self, assignment: Assignment) -> list[int]:
        if (kind := assignment.resolved.facts.kind) == "single":
            rows = assignment.resolved.observations.empty(len(self.envs))
            self._sampler = Sampler(Copies(self.envs), rows, assignment.share.start)
        else:
            world = VectorWorld if kind == "vector" else ManyAgents
            self._sampler = WorldSampler([world(env) for env in self.envs])
        return self._sampler.start(assignment.saved)
