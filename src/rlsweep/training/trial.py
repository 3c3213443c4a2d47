"""One trial from its checkpoint to its stop: training, evaluation and saving."""

import pickle
import time
from typing import Any

from rlsweep.envs.seeds import Stream
from rlsweep.errors import TrialError
from rlsweep.evaluation.policy import Policy
from rlsweep.planning.report_schedule import next_evaluation, next_report
from rlsweep.results.records import Status, Summary
from rlsweep.results.store import Store
from rlsweep.results.summary import mean_return, score_figures
from rlsweep.results.writer import TrialWriter
from rlsweep.training.job import Job, evaluation_record
from rlsweep.training.recorder import TIMES, Recorder, Tally
from rlsweep.training.rounds import Rounds
from rlsweep.training.tensorboard import write_events

# However short `checkpoint_every` is, saving takes no more than about a tenth of the time.
_WORK_PER_SAVE = 10


class TrialRun:
    def __init__(self, job: Job, algorithm: Rounds, began: float) -> None:
        """``began`` is when, on ``time.perf_counter``, the trial's start-up began."""
        self.job, self.algorithm = job, algorithm
        self._store = Store(job.location)
        self._writer = TrialWriter(self._store, job.trial)
        with self._writer.checkpoint() as file:
            saved = None if file is None else pickle.load(file)
        self._tally = tally = Tally() if saved is None else Tally(**saved["tally"])
        self._recorder = Recorder(job, self._writer, tally)
        algorithm.start(saved and saved["algorithm"])
        for name in TIMES:
            setattr(algorithm, name, tally.times[name])
        if algorithm.env_steps < job.stop_at:
            tally.startup_time_s += time.perf_counter() - began
            tally.oversubscribed |= job.oversubscribed
            if saved is not None:
                tally.resumed = True
                tally.exact &= algorithm.exact and job.obeys_seed
        self._save_due = time.perf_counter() + job.settings.recovery.checkpoint_every
        self._commit("running", hosts=algorithm.hosts)

    def advance(self, seconds: float) -> bool:
        """Train for about this long. Returns whether the trial reached its stop and was closed."""
        algorithm, tally, evaluation = self.algorithm, self._tally, self.job.settings.evaluation
        deadline = time.perf_counter() + seconds
        while algorithm.env_steps < self.job.stop_at:
            report_at = next_report(tally.reported_at)
            evaluate_at = next_evaluation(tally.evaluated_at, evaluation) if evaluation else 1 << 62
            self._train(
                min(report_at, evaluate_at, self.job.stop_at), min(deadline, self._save_due)
            )
            if algorithm.env_steps >= report_at:
                self._report()
            if algorithm.env_steps >= evaluate_at:
                self._evaluate()
            if algorithm.env_steps < self.job.stop_at:
                if time.perf_counter() >= self._save_due:
                    self.save("running")
                if time.perf_counter() >= deadline:
                    return False
        self._close()
        return True

    def recent_return(self) -> float | None:
        return self._recorder.recent_return()

    def save(self, status: Status) -> None:
        started = time.perf_counter()
        state = {"algorithm": self.algorithm.get_state(), "tally": vars(self._tally)}
        checkpoint = self.algorithm.env_steps, [pickle.dumps(state, protocol=5)]
        self._commit(
            status, checkpoint=checkpoint, policies=self._policies(self.algorithm.policy())
        )
        now = time.perf_counter()
        gap = max(self.job.settings.recovery.checkpoint_every, _WORK_PER_SAVE * (now - started))
        self._save_due = now + gap

    def fail(self, error: TrialError) -> str:
        """Keep what led up to the fault, to be dropped if the trial is tried again."""
        first, _, rest = str(error).partition("\n")
        message = f"After {self.algorithm.env_steps:,} env steps, {first}\n{rest}".strip()
        self._commit("failed", error=message)
        return message

    def _train(self, until_env_steps: int, until_time: float) -> None:
        """At least one round."""
        algorithm, tally, clock = self.algorithm, self._tally, time.perf_counter
        origin = clock() - tally.train_time_s
        while True:
            algorithm.training_step()
            now = clock()
            tally.train_time_s = now - origin
            if algorithm.episodes:
                self._recorder.add_episodes(algorithm.episodes)
                algorithm.episodes = []
            if algorithm.env_steps >= until_env_steps or now >= until_time:
                break
        tally.times = {name: getattr(algorithm, name) for name in TIMES}

    def _report(self) -> None:
        algorithm = self.algorithm
        self._recorder.add_report(algorithm.env_steps, algorithm.gradient_steps, algorithm.losses())

    def _evaluate(self) -> None:
        tally, evaluation, policy = (
            self._tally,
            self.job.settings.evaluation,
            self.algorithm.policy(),
        )
        assert evaluation is not None
        score = mean_return(self._play(policy, Stream.SELECT, "periodic", evaluation.episodes))
        tally.evaluated_at = self.algorithm.env_steps
        # On a tie the later policy wins: it has had more training.
        if score >= tally.best_score:
            tally.best_score, tally.best_env_steps = score, self.algorithm.env_steps
            tally.best_policy = policy.to_bytes()

    def _play(
        self, policy: Policy, stream: Stream, kind: str, episodes: int
    ) -> list[dict[str, Any]]:
        started = time.perf_counter()
        rows = self.algorithm.score(policy, stream, episodes)
        self._tally.eval_time_s += time.perf_counter() - started
        at = self._tally.best_env_steps if kind == "best" else None
        self._recorder.add_evaluation(at or self.algorithm.env_steps, kind, rows, mean_return(rows))
        return rows

    def _close(self) -> None:
        """Save first: what follows belongs to this stop alone, and a longer run would not do it."""
        self.save("running")
        job, tally, env_steps = self.job, self._tally, self.algorithm.env_steps
        if tally.reported_at < env_steps:
            self._report()
        last, scores = self.algorithm.policy(), {}
        if evaluation := job.settings.evaluation:
            if tally.evaluated_at < env_steps:
                self._evaluate()
            final = best = self._play(last, Stream.FINAL, "final", evaluation.final_episodes)
            if tally.best_policy is not None and tally.best_env_steps != env_steps:
                policy = Policy.from_bytes(tally.best_policy)
                best = self._play(policy, Stream.FINAL, "best", evaluation.final_episodes)
            else:
                self._recorder.add_evaluation(env_steps, "best", best, mean_return(best))
            scores = score_figures(final, job.settings.record_info) | {
                "best_return": mean_return(best)
            }
        policies = self._policies(last)
        scores["fingerprint"] = self._recorder.fingerprint(policies["last"])
        summary = self._summary(**scores)
        self._commit(
            "finished" if env_steps >= job.settings.steps else "running",
            summary=summary,
            stops={**self._writer.manifest.stops, job.stop_at: summary},
            policies=policies,
            evaluation=evaluation_record(job.settings),
        )

    def _policies(self, last: Policy) -> dict[str, bytes]:
        data = last.to_bytes()
        return {"last": data, "best": self._tally.best_policy or data}

    def _summary(self, **scores: Any) -> Summary:
        algorithm = self.algorithm
        return self._recorder.summary(algorithm.env_steps, algorithm.gradient_steps, **scores)

    def _commit(self, status: Status, summary: Summary | None = None, **fields: Any) -> None:
        checkpoint = self._writer.manifest.checkpoint
        first_step = checkpoint.env_steps if checkpoint else 0
        write_events(self._store.folder, self.job, first_step, self._recorder.points)
        self._recorder.points = []
        fields = {"error": None, "evaluation": None, "steps": self.job.settings.steps, **fields}
        self._writer.commit(status=status, summary=summary or self._summary(), **fields)
