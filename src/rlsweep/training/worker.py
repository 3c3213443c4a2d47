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
from rlsweep.envs.adapters.state import shared_counters
from rlsweep.envs.adapters.vector_world import VectorWorld
from rlsweep.envs.adapters.worlds import ManyAgents
from rlsweep.envs.guest.state import SharedCounters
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
    _counters: SharedCounters | None = None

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
        self._counters = shared_counters(self.envs[0].env)
        self._new_states = [env.state() for env in self.envs]
        return self._start_episodes(assignment)

    def state_not_rebuilt(self) -> list[str]:
        """After a resume, the attributes that are not as they were when the envs were saved."""
        saved, first = self._assignment.saved or [], self._assignment.share.start
        found = []
        for env in self.envs:
            now, was = env.state(), saved[env.env_index - first].get("state", {})
            found += [name for name in was if name not in now or now[name].checksum != was[name]]
        return found

    def score(
        self, policy: Policy, stream: Stream, episodes: range, on_training_env: bool
    ) -> list[dict[str, Any]]:
        if not episodes:
            return []
        given, env = self._assignment, self._evaluation_env
        resolved = given.resolved if on_training_env else given.evaluation_env
        if env is None or env.resolved is not resolved:
            before = shared_counters(self.envs[0].env)
            if env is not None:
                env.close()
            env = self._evaluation_env = self._open(resolved, stream, 0)
            # What a constructor counts, such as ports or open copies, has to stay counted.
            assert self._counters
            self._counters.forget(before.changed())
        env.stream, counters = stream, shared_counters(self.envs[0].env)
        try:
            return score(policy, env, episodes, sample=not policy.greedy)
        finally:
            counters.restore()  # Or evaluation would move the training envs' curriculum on.

    def close_envs(self) -> None:
        if self._counters:
            self._counters.restore()  # This process may go on to another trial.
        for env in filter(None, (*self.envs, self._evaluation_env)):
            env.close()
        self.envs, self._evaluation_env, self._counters = (), None, None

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
        """With checksums of what has changed in each env, to tell whether a replay rebuilds it."""
        saved = self._sampler.save()
        for env, new in zip(self.envs, self._new_states, strict=True):
            moved = {
                name: now.checksum for name, now in env.state().items() if now != new.get(name)
            }
            saved[env.env_index - self._assignment.share.start]["state"] = moved
        return saved

    def _start_episodes(self, assignment: Assignment) -> list[int]:
        if (kind := assignment.resolved.facts.kind) == "single":
            rows = assignment.resolved.observations.empty(len(self.envs))
            self._sampler = Sampler(Copies(self.envs), rows, assignment.share.start)
        else:
            world = VectorWorld if kind == "vector" else ManyAgents
            self._sampler = WorldSampler([world(env) for env in self.envs])
        return self._sampler.start(assignment.saved)
