"""How far a sweep has got, for any reader of its folder."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from pydantic import Field, ValidationError

from rlsweep.errors import ReplacedError, StorageError
from rlsweep.results.fencing import FencedFile, Generation
from rlsweep.results.frames import StoredSweep
from rlsweep.results.lease import in_use
from rlsweep.results.records import Manifest, Record, VariantRecord
from rlsweep.results.scores import is_finished
from rlsweep.results.store import SWEEP_FILE, Store
from rlsweep.results.throttle import Throttle
from rlsweep.spec.trial import Trial

DELAY_S = 2.0
_FILE = ".progress.json"
_NOT_RESULTS = (".leases/", "logs/", "tensorboard/", "tracking/", "report.html")

State = Literal["pending", "running", "stopped", "failed", "finished", "pruned"]


class RunningTrial(Record):
    env_steps: int = 0
    recent_return: float | None = None
    seconds_left: float | None = None


class ProgressRecord(Record):
    """``.progress.json``: what the run's terminal shows. It is there only while the run lasts."""

    run: Generation = ()
    stage: str = ""
    seconds_left: float | None = None
    running: dict[str, RunningTrial] = Field(default_factory=dict)


class ProgressWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._throttle = Throttle(self._write, DELAY_S)

    def show(self, record: Callable[[], ProgressRecord]) -> None:
        """``record`` is called in another thread, and only when a write is due."""
        self._throttle.offer(record)

    def close(self) -> None:
        self._throttle.close()
        with suppress(StorageError, ReplacedError):
            self._store.folder.delete(_FILE)

    def _write(self, record: Callable[[], ProgressRecord]) -> None:
        stamped = record().model_copy(update={"run": self._store.generation or ()})
        self._store.folder.write(_FILE, stamped.to_bytes())


@dataclass(frozen=True)
class TrialState:
    trial: str
    variant: str
    seed: int
    state: State
    """An unfinished trial is ``pending`` while a run holds the folder, and else ``stopped``."""
    env_steps: int
    steps: int
    recent_return: float | None
    """The mean of its last 20 episodes while it runs, and after that its ``train_return``."""
    seconds_left: float | None


@dataclass(frozen=True)
class SweepProgress:
    running: bool
    """Whether a run holds the folder."""
    stage: str
    """Where a run in several stages has got to."""
    seconds_left: float | None
    """Of training. A search or ``seeds: auto`` knows only that of the trials it has asked for."""
    trials: list[TrialState]


def progress_of(stored: StoredSweep) -> SweepProgress:
    running = in_use(stored.store.folder)
    record = _read(stored.store) if running else ProgressRecord()
    trials = []
    for trial in stored.sweep.trials:
        manifest, steps = stored.manifests[trial.id], trial.variant.steps
        state, summary = _state(trial, manifest, running), manifest.summary
        now = record.running.get(trial.id) if state == "running" else None
        now = now or RunningTrial(recent_return=summary.train_return)
        trials.append(
            TrialState(
                trial=trial.id,
                variant=trial.variant.name,
                seed=trial.seed,
                state=state,
                env_steps=max(now.env_steps, summary.env_steps),
                steps=steps,
                recent_return=now.recent_return,
                seconds_left=now.seconds_left,
            )
        )
    return SweepProgress(running, record.stage, record.seconds_left, trials)


def folder_version(store: Store) -> str:
    """Differs once results have changed, or a run has begun or died. It opens none of them."""
    written = store.folder.modified("").items()
    files = [
        (name, at)
        for name, at in written
        if not name.startswith(_NOT_RESULTS) and not name.endswith(".draft")
    ]
    return hashlib.sha256(ascii((sorted(files), in_use(store.folder))).encode()).hexdigest()[:16]


def _read(store: Store) -> ProgressRecord:
    """That of a killed run says nothing of the run that holds the folder now."""
    with suppress(ValidationError):
        record = ProgressRecord.model_validate_json(store.folder.read(_FILE) or b"")
        if all(run <= record.run for run in FencedFile(store.folder, SWEEP_FILE).writers()):
            return record
    return ProgressRecord()


def _state(trial: Trial[VariantRecord], manifest: Manifest, is_held: bool) -> State:
    if is_finished(trial, manifest):
        return "finished"
    if manifest.status == "failed" or manifest.status == "pruned":
        return manifest.status
    if not is_held:
        return "stopped"
    return "running" if manifest.status == "running" and manifest.live else "pending"
