"""One trial from its checkpoint to its stop: training, evaluation and saving."""

import time
from datetime import UTC, datetime
from typing import Any, BinaryIO

from rlsweep.algorithms.base import DivergedError
from rlsweep.algorithms.roles import role_agents
from rlsweep.envs.loading.edits import require_unchanged
from rlsweep.errors import TrialError
from rlsweep.networks.policy_file import write_policy
from rlsweep.planning.report_schedule import next_evaluation, next_report
from rlsweep.planning.trials import evaluation_record
from rlsweep.results.events import run_folder, write_events
from rlsweep.results.migrations.checkpoint import is_pickled, lifted_checkpoint
from rlsweep.results.records import Manifest, Status, Summary
from rlsweep.results.store import Store
from rlsweep.results.trends import trends_of
from rlsweep.results.writer import TrialWriter
from rlsweep.training.checkpoint import read_checkpoint, write_checkpoint
from rlsweep.training.demonstrations import learn_from_demonstrations
from rlsweep.training.engine import Engine
from rlsweep.training.evaluator import Evaluator
from rlsweep.training.game_evaluator import GameEvaluator
from rlsweep.training.job import Job
from rlsweep.training.recorder import TIMES, Recorder, Totals
from rlsweep.training.warm_start import training_arrays, warm_start

# However short `checkpoint_every` is, saving takes no more than about a tenth of the time.
_WORK_PER_SAVE = 10


class TrialRun:
    def __init__(self, job: Job, engine: Engine, began: float) -> None:
        """``began`` is when, on ``time.perf_counter``, the trial's start-up began."""
        self.job, self.engine = job, engine
        self._store = Store(job.location, job.generation)
        self._writer = TrialWriter(self._store, job.trial)
        self._require_same_envs(replay=True)
        with self._writer.checkpoint() as file:
            saved = None if file is None else self._read(file)
            if saved is None and job.start:
                warm_start(engine.agent, job.start)
            if job.demonstrations:
                [only] = role_agents(engine.agent)
                learn_from_demonstrations(job, only, resumed=saved is not None)
            self._pretrained = bool(job.start or job.demonstrations)
            for agent in role_agents(engine.agent):
                agent.pretrained = self._pretrained
            engine.start(saved and saved["engine"])
        self._totals = totals = Totals() if saved is None else Totals(**saved["tally"])
        self._clone_return: float | None = (saved or {}).get("clone_return")
        self._recorder = Recorder(job, self._writer, totals)
        evaluation = job.settings.evaluation
        is_game = (job.evaluation_env or job.resolved).facts.competitive
        kind = GameEvaluator if is_game else Evaluator
        self._evaluator = evaluation and kind(evaluation, engine, self._recorder)
        for name in TIMES:
            setattr(engine, name, totals.times[name])
        if engine.env_steps < job.stop_at:
            totals.startup_time_s += time.perf_counter() - began
            totals.oversubscribed |= job.oversubscribed
            if saved is not None:
                totals.resumed = True
                totals.inexact_reason = totals.inexact_reason or engine.inexact_reason
                totals.exact &= engine.exact
        self._save_due = time.perf_counter() + job.settings.recovery.checkpoint_every
        self._commit("running", hosts=engine.hosts(), goes_on=True)

    def advance(self, seconds: float) -> bool:
        """Train for about this long. Returns whether the trial reached its stop and was closed."""
        engine, totals, evaluator = self.engine, self._totals, self._evaluator
        deadline = time.perf_counter() + seconds
        if evaluator and totals.scoring != self.job.scoring:
            evaluator.begin_again()
            totals.scoring, self._clone_return = self.job.scoring, None
        if self._pretrained and evaluator and engine.env_steps == 0:
            # The curve begins with the policy that RL was given, which may yet prove the best.
            evaluator.periodic(first := self._policy_file(), 0)
            if self.job.demonstrations:
                self._clone_return = evaluator.final_return(first)
        while engine.env_steps < self.job.stop_at:
            report_at, evaluate_at = next_report(totals.reported_at), 1 << 62
            if evaluator:
                evaluate_at = next_evaluation(totals.evaluated_at, evaluator.settings)
            self._train(
                min(report_at, evaluate_at, self.job.stop_at), min(deadline, self._save_due)
            )
            if engine.env_steps >= report_at:
                self._report()
            self._show()
            if evaluator and engine.env_steps >= evaluate_at:
                evaluator.periodic(self._policy_file(), engine.env_steps)
                self._show()
            if engine.env_steps < self.job.stop_at:
                if time.perf_counter() >= self._save_due:
                    self.save("running")
                if time.perf_counter() >= deadline:
                    return False
        self._close()
        return True

    @property
    def manifest(self) -> Manifest:
        return self._writer.manifest

    def recent_return(self) -> float | None:
        return self._recorder.recent_return()

    def save(self, status: Status) -> None:
        started = time.perf_counter()
        self._require_same_envs(replay=False)
        state = {
            "engine": self.engine.checkpoint_state(),
            "tally": vars(self._totals),
            "clone_return": self._clone_return,
        }
        checkpoint = self.engine.env_steps, write_checkpoint(state)
        policies = _only(self._policy_file())
        self._commit(status, checkpoint=checkpoint, policies=policies, goes_on=status == "running")
        now = time.perf_counter()
        gap = max(self.job.settings.recovery.checkpoint_every, _WORK_PER_SAVE * (now - started))
        self._save_due = now + gap

    def fail(self, error: TrialError) -> str:
        """Keep what led up to the fault, to be dropped if the trial is tried again."""
        first, _, rest = str(error).partition("\n")
        message = f"After {self.engine.env_steps:,} env steps, {first}\n{rest}".strip()
        self._commit("failed", error=message)
        return message

    def abandon(self) -> None:
        """Take back from readers whatever has not been saved."""
        if live := self._writer.live:
            live.withdraw()

    def _show(self) -> None:
        engine = self.engine
        self._recorder.show(engine.env_steps, engine.agent.gradient_steps, engine.early_episodes)

    def _require_same_envs(self, *, replay: bool) -> None:
        job = self.job
        for env in {id(env): env for env in (job.resolved, job.evaluation_env) if env}.values():
            require_unchanged(env, job.settings.recovery.env_timeout, replay)

    def _read(self, file: BinaryIO) -> dict[str, Any]:
        job = self.job
        if is_pickled(self.manifest.checkpoint):
            codec = job.resolved.observations
            return lifted_checkpoint(file, self._store, job.trial, codec, job.engine)
        return read_checkpoint(file, self._store.folder.place(f"trials/{job.trial}"))

    def _train(self, until_env_steps: int, until_time: float) -> None:
        """At least one round."""
        engine, totals, clock = self.engine, self._totals, time.perf_counter
        origin, is_first = clock() - totals.train_time_s, True

        def take_episodes() -> None:
            if engine.episodes or engine.early_episodes:
                totals.train_time_s = clock() - origin
                self._recorder.add_episodes(engine.episodes)
                engine.episodes = []
                # A round that is long enough to matter is usually the first of its call.
                if is_first or engine.early_episodes:
                    self._show()

        while True:
            try:
                engine.run_round(take_episodes)
            except DivergedError:
                step = engine.agent.gradient_steps + 1
                raise TrialError(
                    f"the loss became NaN or infinite at gradient step {step:,}.\n"
                    "Lower params.lr, and leave params.normalize_observations and "
                    "params.normalize_rewards on."
                ) from None
            now = clock()
            totals.train_time_s, is_first = now - origin, False
            if engine.env_steps >= until_env_steps or now >= until_time:
                break
        totals.times = {name: getattr(engine, name) for name in TIMES}

    def _report(self) -> None:
        engine = self.engine
        self._recorder.add_report(
            engine.env_steps, engine.agent.gradient_steps, engine.agent.losses()
        )

    def _close(self) -> None:
        """Save first: what follows belongs to this stop alone, and a longer run would not do it."""
        self.save("running")
        job, totals, env_steps = self.job, self._totals, self.engine.env_steps
        if totals.reported_at < env_steps:
            self._report()
        last = self._policy_file()
        policies, scores = _only(last), dict[str, Any]()
        if self._evaluator:
            policies, scores = self._evaluator.final(last, env_steps)
        self.engine.close()  # Some envs allow only one copy at a time.
        try:
            self._require_same_envs(replay=True)
        except TrialError:
            self._writer.forget()  # Nothing says when it changed, so no checkpoint is safe.
            raise
        scores["fingerprint"] = self._recorder.fingerprint(last)
        summary, finished = self._summary(**scores), env_steps >= job.settings.steps
        trends = trends_of(self._recorder.rows, env_steps) if finished else None
        self._commit(
            "finished" if finished else "running",
            summary=summary.model_copy(update={"trends": trends}),
            date=datetime.now(UTC).isoformat(timespec="seconds"),
            stops={**self._writer.manifest.stops, job.stop_at: summary},
            policies=policies,
            evaluation=evaluation_record(job.settings, job.scoring),
        )

    def _policy_file(self) -> bytes:
        return write_policy(self.engine.policy(), training_arrays(self.engine.agent))

    def _summary(self, **scores: Any) -> Summary:
        engine = self.engine
        scores |= engine.lesson_figures()
        if given := self.job.demonstrations:
            scores |= {"clone_return": self._clone_return, "recorded_return": given.recorded_return}
        return self._recorder.summary(engine.env_steps, engine.agent.gradient_steps, **scores)

    def _commit(self, status: Status, summary: Summary | None = None, **fields: Any) -> None:
        checkpoint = self._writer.manifest.checkpoint
        first_step = checkpoint.env_steps if checkpoint else 0
        fields = {"error": None, "evaluation": None, "steps": self.job.settings.steps, **fields}
        fields |= {"scoring": self.job.scoring, "workers": self.job.settings.workers}
        self._writer.commit(status=status, summary=summary or self._summary(), **fields)
        run = run_folder(self.job.variant, self.job.seed, self.job.trial)
        write_events(self._store.folder, run, first_step, self._recorder.points)
        self._recorder.points = []


def _only(last: bytes) -> dict[str, bytes]:
    """The best policy is the last one until a final evaluation shows another to be better."""
    return {"last": last, "best": last}
