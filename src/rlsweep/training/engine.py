"""What a trial asks of either engine, and the fast engine's round, which names no algorithm."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from time import perf_counter
from typing import Any

import ray

from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.roles import RoleAgents, role_agents
from rlsweep.envs.adapters.state import listed
from rlsweep.envs.seeds import Stream
from rlsweep.evaluation.sides import is_mixed_strategy
from rlsweep.networks.multi_policy import StoredPolicy, for_each_role
from rlsweep.networks.policy import Policy
from rlsweep.networks.policy_file import write_policy
from rlsweep.sampling.rollout import EarlyEnd, EpisodeEnd, Rollout, join
from rlsweep.sampling.self_play import OpponentPool
from rlsweep.spec.self_play import SelfPlay
from rlsweep.training.curriculum import LessonTracker
from rlsweep.training.job import Job
from rlsweep.training.pool import WorkerPool
from rlsweep.training.worker import Assignment, Paused, prepare_process

Row = dict[str, Any]
PAUSE_S = 2.0
"""How often a worker tells of the episodes of a round that takes longer."""


class Engine:
    def __init__(self, job: Job, agent: Agent | RoleAgents, pool: WorkerPool) -> None:
        self.job, self.agent, self.pool = job, agent, pool
        self.shares = job.batch.split_by_worker(pool.size, job.resolved.facts.block)
        self.env_steps = 0
        self.sample_time_s = self.learn_time_s = self.sync_time_s = 0.0
        self.episodes: list[Row] = []
        """Those that have ended since the trial last took them."""
        self.early_episodes: list[Row] = []
        """Those so far of a slow round, for readers alone. The whole round replaces them."""
        self.inexact_reason: str | None = None
        """Why a resumed trial may end otherwise than one that never stopped."""
        self._lessons: LessonTracker | None = None
        self._opponents: OpponentPool | None = None

    @property
    def exact(self) -> bool:
        return self.inexact_reason is None

    def run_round(self, sampled: Callable[[], None] = lambda: None) -> None:
        """``sampled`` is called as ``episodes`` or ``early_episodes`` grow: a round may be slow."""
        raise NotImplementedError

    def start(self, state: dict[str, Any] | None) -> None:
        """Open the envs, afresh or as ``checkpoint_state`` left them."""
        job = self.job
        if state is not None:
            self.env_steps = state["env_steps"]
            self.agent.set_state(state["agent"])
        prepare_process(job.seed, 0, self.env_steps)
        if curriculum := job.settings.curriculum:
            self._lessons = LessonTracker(curriculum, state and state["lessons"])
        # A resumed env goes on in the lesson that it saved.
        lesson = self._lessons.lesson(0) if self._lessons and state is None else None
        common = (
            job.resolved,
            job.evaluation_env or job.resolved,
            job.seed,
            job.settings.recovery.env_timeout,
        )
        assignments = []
        for index, share in enumerate(self.shares, self.pool.is_remote):
            saved = None if state is None else state["envs"][share.start : share.stop]
            own = Assignment(*common, index, share, self.env_steps, saved, lesson, self._opponents)
            assignments.append((own,))
        lost = [env for part in self.pool.call_workers("start", assignments)[0] for env in part]
        for env_index in lost:
            self._episode_lost(env_index)
        if state is not None:
            self.inexact_reason = self._why_inexact(bool(lost))

    def checkpoint_state(self) -> dict[str, Any]:
        envs = [env for part in self.pool.call_workers("save_episodes")[0] for env in part]
        state = {"env_steps": self.env_steps, "agent": self.agent.get_state(), "envs": envs}
        return state | {"lessons": self._lessons.state()} if self._lessons else state

    def lesson_figures(self) -> dict[str, Any]:
        return self._lessons.figures() if self._lessons else {}

    def policy(self) -> Policy:
        """As it is scored and stored. Exploration that lasts is for training alone."""
        policy = self.agent.policy(self.env_steps)
        if isinstance(policy, StoredPolicy):
            evaluation = self.job.settings.evaluation
            is_chosen = evaluation is not None and evaluation.greedy is True
            if is_mixed_strategy(policy, self.job.resolved.facts) and not is_chosen:
                policy = replace(policy, greedy=False)  # Also if it is never scored.
            return for_each_role(policy, lambda own: replace(own, head=own.head.independent()))
        return policy

    def score(
        self,
        policy: Policy | None,
        stream: Stream,
        episodes: range,
        on_training_env: bool = False,
        opponent: Policy | None = None,
    ) -> list[Row]:
        """Evaluation episodes, split among the workers and put back in order. None is random."""
        count, rest = self.pool.size, (on_training_env, opponent)
        requests = [(policy, stream, episodes[n::count], *rest) for n in range(count)]
        parts, _ = self.pool.call_workers("score", requests)
        return [parts[index % count][index // count] for index in range(len(episodes))]

    def hosts(self) -> list[str]:
        """The address of the learner's node, then that of each worker's."""
        own = ray.util.get_node_ip_address() if ray.is_initialized() else "127.0.0.1"
        return [own, *(self.pool.call_workers("host")[0] if self.pool.is_remote else ())]

    def close(self) -> None:
        """End the trial's envs. The pool can go on to another trial."""
        self.agent.close()
        self.pool.call_workers("close_envs")

    def _why_inexact(self, lost_episodes: bool) -> str | None:
        if self.job.engine == "stock":
            return "the stock engine drops open episodes"
        if self.job.resolved.factory.is_unity:
            return "a Unity scene cannot be saved"
        if lost_episodes:  # Such an env is in a new episode, so all of its state differs.
            return (
                "an open episode could not be replayed: it was too long, or the env ignores its "
                "seed or keeps state across episodes"
            )
        if not self.job.obeys_seed:
            return "the env ignores its seed or keeps state across episodes"
        parts, _ = self.pool.call_workers("state_not_rebuilt")
        if names := sorted({name for part in parts for name in part}):
            return f"the env keeps state across episodes, which began anew ({listed(names)})"
        return None

    def _episode_lost(self, env_index: int) -> None:
        self.agent.episode_lost(env_index)

    def _add_times(self, round_s: float, sample_s: float, learn_s: float) -> None:
        """Whatever else a round took was spent on sending, if there was anyone to send to."""
        if not self.pool.is_remote:
            sample_s, busy_s = round_s - learn_s, round_s
        else:
            busy_s = max(sample_s, learn_s) if self.job.settings.overlap else sample_s + learn_s
        self.sample_time_s += sample_s
        self.learn_time_s += learn_s
        self.sync_time_s += max(0.0, round_s - busy_s)


class FastEngine(Engine):
    _ahead: Rollout | None = None
    """With ``overlap``: the next round's rollout, sampled while this round's was learned from."""
    _next_snapshot = 0
    """In self-play: the env steps at which the policy next joins the pool."""
    _learn_s = 0.0
    """What the last update took."""

    def run_round(self, sampled: Callable[[], None] = lambda: None) -> None:
        """Send the policy, sample, record the episodes that ended, and learn."""
        started, round_start, batch = perf_counter(), self.env_steps, self.job.batch
        rollout, sample_s = (self._ahead, 0.0) if self._ahead else self._sample(sampled)()
        self.env_steps += batch.steps_per_round
        ended = self._rows(rollout.endings, round_start)
        self.episodes, self.early_episodes = self.episodes + ended, []
        next_round = self._sample(sampled) if self.job.settings.overlap else None
        if self._lessons:
            for row in ended:
                self._lessons.add(row)
        sampled()

        learning = perf_counter()
        self.agent.learn(rollout, round_start)
        self._learn_s = learn_s = perf_counter() - learning

        if next_round:
            self._ahead, ahead_s = next_round()
            sample_s += ahead_s
        self._add_times(perf_counter() - started, sample_s, learn_s)

    def start(self, state: dict[str, Any] | None) -> None:
        settings = self.job.settings
        for agent in role_agents(self.agent):
            agent.lags = settings.overlap
        if isinstance(given := settings.self_play, SelfPlay):
            self._next_snapshot, files = state["opponents"] if state else (0, ())
            shape = given.pool_size, given.latest_share
            self._opponents = OpponentPool(*shape, self.job.network, files)
        if state and state.get("ahead"):
            self._ahead = Rollout.from_saved(state["ahead"])
        super().start(state)

    def checkpoint_state(self) -> dict[str, Any]:
        state = super().checkpoint_state() | {"ahead": self._ahead}
        if self._opponents:
            state["opponents"] = self._next_snapshot, self._opponents.files
        return state

    def _rows(self, endings: Iterable[EpisodeEnd | EarlyEnd], round_start: int) -> list[Row]:
        envs = self.job.batch.num_envs
        return [
            {**end.record, "env_steps": round_start + end.t * envs + end.env_index + 1}
            for end in endings
            if end.record is not None
        ]

    def _sample(self, sampled: Callable[[], None]) -> Callable[[], tuple[Rollout, float]]:
        """Set the workers going with the policy as it is now. The function waits for them."""
        round_start, pause_s = self.env_steps, PAUSE_S
        if self.job.settings.overlap and self.pool.is_remote:
            # Nobody resumes a worker during the update.
            pause_s = max(pause_s, 1.5 * self._learn_s)
        if self._opponents and round_start >= self._next_snapshot:
            self._add_opponent(self._opponents)
        policy = self.agent.policy(round_start)
        noise = self.agent.noise(policy)
        if lesson := self._lessons and self._lessons.lesson(round_start):
            self.agent.set_lesson(lesson.attributes)

        def on_pause(paused: Paused) -> None:
            if round_start < self.job.stop_at:  # With overlap, one more round is sampled.
                self.early_episodes += self._rows(paused.ended, round_start)
                sampled()

        requests = [(policy, noise[:, s.start : s.stop], lesson, pause_s) for s in self.shares]
        answers = self.pool.submit("sample", requests, on_pause)

        def wait() -> tuple[Rollout, float]:
            parts, seconds = answers()
            return join([part for part in parts if part]), seconds

        return wait

    def _add_opponent(self, pool: OpponentPool) -> None:
        given = self.job.settings.self_play
        assert isinstance(given, SelfPlay)
        self._next_snapshot = (self.env_steps // given.snapshot_every + 1) * given.snapshot_every
        pool.add(data := write_policy(self.policy()))
        self.pool.call_workers("add_opponent", [(data,)] * self.pool.size)

    def _episode_lost(self, env_index: int) -> None:
        if self._ahead:
            self._ahead.cut(env_index)
        else:
            super()._episode_lost(env_index)
