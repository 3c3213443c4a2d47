"""Keeping count of a run's progress, and saying it in plain lines on standard error."""

import math
import re
import sys
import textwrap
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from rlsweep.analysis.wording import duration
from rlsweep.redaction import masked_text
from rlsweep.results.progress import ProgressRecord, RunningTrial
from rlsweep.sweep.messages import Ended, Progress, Restarting
from rlsweep.training.job import Job

_QUIET_SECONDS = 15.0
_LISTED_TRIALS = 20


class Countdown:
    """A guess from the pace since the first report, which leaves out the start-up."""

    def __init__(self, steps_left: int) -> None:
        self.steps_left = steps_left
        self._steps_timed = 0
        self._began: float | None = None

    def add(self, env_steps: int) -> None:
        if self._began is None:
            self._began = time.monotonic()
        else:
            self._steps_timed += max(0, env_steps)  # Steps that a restart lost still took time.
        self.steps_left -= env_steps

    def seconds_left(self) -> float | None:
        if self._began is None or not self._steps_timed or self.steps_left <= 0:
            return None
        return (time.monotonic() - self._began) / self._steps_timed * self.steps_left


@dataclass
class TrialProgress:
    label: str
    env_steps: int
    stop_at: int
    recent_return: float | None = None

    def __post_init__(self) -> None:
        self.countdown = Countdown(max(0, self.stop_at - self.env_steps))


def harmless(text: str) -> str:
    """Names and errors come from users' files and envs, so a terminal must obey none of it."""
    text = masked_text(text)
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


class Display:
    def __init__(self) -> None:
        self.trials: dict[str, TrialProgress] = {}
        self.running: dict[str, TrialProgress] = {}
        self.ended = 0
        self.stage = ""
        """Where a run in several stages has got to."""
        self._errors: dict[str, str] = {}
        self._said_at = time.monotonic()
        self._countdown = Countdown(0)

    def note(self, text: str) -> None:
        self._said_at = time.monotonic()
        # Nobody reading the progress any more is no reason to stop training.
        with suppress(OSError):
            print(harmless(text), file=sys.stderr, flush=True)

    def expect(self, jobs: Sequence[Job], saved_at: Mapping[str, int]) -> None:
        """Begin counting a new set of jobs, some of which go on from a checkpoint."""
        self.trials = {
            job.trial: TrialProgress(
                f"{job.variant} seed {job.seed}", saved_at[job.trial], job.stop_at
            )
            for job in jobs
        }
        self.running, self.ended = {}, 0
        self._countdown = Countdown(sum(t.countdown.steps_left for t in self.trials.values()))

    def update(self, message: Progress | Restarting | Ended) -> None:
        trial = self.trials[message.trial]
        if isinstance(message, Progress):
            gained = min(message.env_steps, trial.stop_at) - min(trial.env_steps, trial.stop_at)
            self._countdown.add(gained)
            trial.countdown.add(gained)
            trial.env_steps, trial.recent_return = message.env_steps, message.recent_return
            self.running[message.trial] = trial
            self._show_running(trial)
        elif isinstance(message, Restarting):
            self.running.pop(message.trial, None)
            self.note(f"{trial.label} restarts from its checkpoint: {message.cause}")
        else:
            self.ended += 1
            self._countdown.steps_left -= trial.countdown.steps_left
            self.running.pop(message.trial, None)
            if message.error is None:
                self._show_ended(trial)
            else:
                self._show_failed(trial, message.error)

    def time_left(self) -> str:
        left = self._countdown.seconds_left()
        return "" if left is None else f"about {duration(math.ceil(left))} left"

    def record(self) -> ProgressRecord:
        """The same figures, for readers of the folder. Any thread may ask."""
        running = {
            key: RunningTrial(
                env_steps=trial.env_steps,
                recent_return=trial.recent_return,
                seconds_left=trial.countdown.seconds_left(),
            )
            for key, trial in self.running.copy().items()
        }
        left = self._countdown.seconds_left()
        return ProgressRecord(stage=self.stage, seconds_left=left, running=running)

    def close(self) -> None:
        """The run is over."""

    def _show_running(self, trial: TrialProgress) -> None:
        if time.monotonic() - self._said_at >= _QUIET_SECONDS and trial.env_steps < trial.stop_at:
            self._line(trial, f"{trial.env_steps:,} of {trial.stop_at:,} steps")

    def _show_ended(self, trial: TrialProgress) -> None:
        """A large sweep gets a line now and then, and not one for each trial."""
        is_due = time.monotonic() - self._said_at >= _QUIET_SECONDS
        if is_due or self.ended == len(self.trials) or len(self.trials) <= _LISTED_TRIALS:
            self._line(trial, f"done at {trial.env_steps:,} steps")

    def _show_failed(self, trial: TrialProgress, error: str) -> None:
        """A traceback is shown once, however many trials it fails."""
        first, _, rest = error.partition("\n")
        twin = self._errors.setdefault(rest, trial.label)
        detail = rest if twin == trial.label else rest and f"The details are as for {twin}."
        head = f"[{self.ended}/{len(self.trials)}] {trial.label} failed: {first}"
        self.note("\n".join(filter(None, [head, textwrap.indent(detail, "  ")])))

    def _line(self, trial: TrialProgress, state: str) -> None:
        recent = "" if trial.recent_return is None else f"recent return {trial.recent_return:,.1f}"
        parts = ", ".join(filter(None, [state, recent, self.time_left()]))
        self.note(f"[{self.ended}/{len(self.trials)}] {trial.label}: {parts}")
