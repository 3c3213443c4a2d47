"""A trial's rollout worker: a plain Ray actor, or the same object called in process.

Importing this must bring in neither RLlib nor torch, so that a worker is small and starts quickly.
"""

import logging
import math
import pickle
import sys
import time
from collections.abc import Generator
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rlsweep.envs.adapters.choice import block_sizes, vec_envs
from rlsweep.envs.adapters.lessons import Lesson
from rlsweep.envs.adapters.opponents import OpponentEnv
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.state import shared_counters
from rlsweep.envs.adapters.vec_env import LockstepVecEnv, Saved
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream, generator, seed_global_random_state
from rlsweep.envs.subprocess_env.state import SharedCounters
from rlsweep.envs.watchdog import may_end_process
from rlsweep.errors import RlsweepError, TrialError
from rlsweep.evaluation.scoring import match, play, policy_player, random_player
from rlsweep.networks.policy import Policy
from rlsweep.sampling.rollout import EarlyEnd, LockstepCollector, Rollout, join
from rlsweep.sampling.self_play import Matchmaker, OpponentPool
from rlsweep.sampling.transitions import QueueCollector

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
    lesson: Lesson | None = None
    opponents: OpponentPool | None = None
    """In self-play."""


@dataclass(frozen=True)
class Paused:
    """The answer of a worker that is part of the way through a round. ``resume`` goes on."""

    ended: list[EarlyEnd]
    """Since it last paused."""


class Worker:
    """It has no envs until ``start``, so an env's fault never stops the actor from starting."""

    envs: tuple[SeededEnv, ...] = ()
    _evaluation_env: SeededEnv | None = None
    _counters: SharedCounters | None = None
    _round: Generator[Paused, None, Rollout | None]

    def start(self, assignment: Assignment) -> list[int]:
        """Take on a trial. Returns the envs whose saved episode could not go on."""
        self.close_envs()
        self._assignment = assignment
        if assignment.index:
            may_end_process()
        prepare_process(assignment.seed, assignment.index, assignment.env_steps)
        for index, block in block_sizes(assignment.resolved, assignment.share).items():
            self.envs += (self._open(assignment.resolved, Stream.TRAIN, index, block),)
        self._counters = shared_counters(self.envs[0].env) if self.envs else None
        self._new_states = [env.state() for env in self.envs]
        return self._start_episodes(assignment)

    def resume(self) -> Paused | Rollout | None:
        try:
            return next(self._round)
        except StopIteration as stop:
            rollout: Rollout | None = stop.value
            return rollout

    def state_not_rebuilt(self) -> list[str]:
        """After a resume, the attributes that are not as they were when the envs were saved."""
        saved, first = self._assignment.saved or [], self._assignment.share.start
        found = []
        for env in self.envs:
            now, was = env.state(), saved[env.env_index - first].get("state", {})
            found += [name for name in was if name not in now or now[name].checksum != was[name]]
        return found

    def score(
        self,
        policy: Policy | None,
        stream: Stream,
        episodes: range,
        on_training_env: bool,
        opponent: Policy | None = None,
    ) -> list[dict[str, Any]]:
        if not episodes:
            return []
        given, env = self._assignment, self._evaluation_env
        resolved = given.resolved if on_training_env else given.evaluation_env
        if env is None or env.resolved is not resolved:
            before = shared_counters(self.envs[0].env) if self.envs else None
            if env is not None:
                env.close()
            env = self._evaluation_env = self._open(resolved, stream, 0)
            # What a constructor counts, such as ports or open copies, has to stay counted.
            if self._counters and before:
                self._counters.forget(before.changed())
        env.stream, counters = stream, shared_counters((*self.envs, env)[0].env)
        try:
            if policy and opponent:
                return match(policy, opponent, env, episodes)
            return play(policy_player(policy) if policy else random_player(resolved), env, episodes)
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
    def sample(
        self,
        policy: Policy,
        noise: np.ndarray,
        lesson: Lesson | None = None,
        pause_s: float = math.inf,
    ) -> Paused | Rollout | None:
        """None if its share is empty, so that it only evaluates.

        It pauses every ``pause_s`` to tell of the episodes that ended, which changes no step.
        """
        if lesson:
            for env in self.envs:
                env.set_lesson(lesson)
        self._round = self._pausing(policy, noise, pause_s)
        return self.resume()

    def _pausing(
        self, policy: Policy, noise: np.ndarray, pause_s: float
    ) -> Generator[Paused, None, Rollout | None]:
        parts, ended, clock = list[Rollout](), list[EarlyEnd](), time.perf_counter
        due = first_due = clock() + pause_s
        for _ in self._steps(policy, noise, parts, ended):
            if ended and clock() >= due:
                yield Paused(ended.copy())
                ended.clear()
                due = clock() + pause_s
        if ended and clock() >= first_due:  # Another worker may have far to go yet.
            yield Paused(ended)
        return join(parts) if parts else None

    def _steps(
        self, policy: Policy, noise: np.ndarray, parts: list[Rollout], ended: list[EarlyEnd]
    ) -> Generator[None, None, None]:
        # All of a trial's envs are of one kind, so one of these lists is empty.
        lockstep = [c for c in self._collectors if isinstance(c, LockstepCollector)]
        queued = [c for c in self._collectors if isinstance(c, QueueCollector)]
        for collector in lockstep:
            parts.append((yield from collector.collect(policy, noise, ended)))
        parts += yield from QueueCollector.collect(queued, policy, len(noise), ended)

    def add_opponent(self, data: bytes) -> None:
        assert self._opponents is not None
        self._opponents.add(data)

    def save_episodes(self) -> list[Saved]:
        """With checksums of what has changed in each env, to tell whether a replay rebuilds it."""
        saved = [each for collector in self._collectors for each in collector.save()]
        for env, new in zip(self.envs, self._new_states, strict=True):
            moved = {
                name: now.checksum for name, now in env.state().items() if now != new.get(name)
            }
            own = saved[env.env_index - self._assignment.share.start]
            own.update(env.saved_lesson(), state=moved)
        for matchmaker, own in zip(self._matchmakers, saved, strict=False):
            own.update(matchmaker.save())
        return saved

    def _start_episodes(self, assignment: Assignment) -> list[int]:
        self._collectors: list[LockstepCollector | QueueCollector] = []
        lost, first = list[int](), assignment.share.start
        adapted, goals = vec_envs(self.envs), assignment.resolved.goals
        for each in self.envs:
            if assignment.lesson:
                each.set_lesson(assignment.lesson)
            if assignment.saved:
                each.restore_lesson(assignment.saved[each.env_index - first])
        self._opponents = pool = copy(assignment.opponents)
        self._matchmakers = [Matchmaker(each, pool) for each in self.envs] if pool else []
        for n, matchmaker in enumerate(self._matchmakers):
            matchmaker.restore(assignment.saved[n] if assignment.saved else {})
            adapted[n] = OpponentEnv(adapted[n], assignment.resolved.facts, matchmaker)
        for env in adapted:
            collector: LockstepCollector | QueueCollector
            if isinstance(env, LockstepVecEnv):
                collector = LockstepCollector(env, first, goals)
            else:
                collector = QueueCollector(env, first, assignment.seed, goals)
            self._collectors.append(collector)
            saved = assignment.saved and assignment.saved[first - assignment.share.start :]
            lost += collector.start(saved and saved[: env.num_envs])
            first += env.num_envs
        return lost


def prepare_process(seed: int, worker_index: int, env_steps: int) -> None:
    """One thread, since sums round differently across more, and nothing left by the last trial."""
    threadpool_limits(1)
    # A resumed trial must not draw the numbers that it began with again.
    first = int(generator(seed, Stream.PROCESS, worker_index).integers(2**31))
    process_seed = (first + env_steps) % 2**32
    seed_global_random_state(process_seed)
    # A rollout worker has torch only if the env imports it.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
        torch.manual_seed(process_seed)
