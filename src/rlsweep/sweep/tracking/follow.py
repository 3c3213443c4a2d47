"""The process that sends what a results folder gains, until its standard input closes."""

import json
import pkgutil
import sys
import threading
from collections.abc import Callable
from typing import Any, Protocol

from pydantic import Field

from rlsweep.analysis.variants import flatten
from rlsweep.redaction import masked, masked_text
from rlsweep.results.events import Point, read_events, run_folder
from rlsweep.results.frames import summary_columns
from rlsweep.results.records import Manifest, Record, VariantRecord
from rlsweep.results.store import Store
from rlsweep.spec.settings import AFTER_TRAINING
from rlsweep.spec.trial import Trial, digest
from rlsweep.sweep.tracking import FAILED, SENT

_POLL_S = 30.0


class Tracker(Protocol):
    """Made from the experiment's name. Where it sends is set in the tracker's own usual ways."""

    destination: str
    queues: bool
    """Whether logged points are sure to have arrived only once their run is closed."""

    def open(self, run: str | None, name: str, group: str, settings: dict[str, Any]) -> str:
        """Begin a run, or go on with ``run``. Returns its id."""

    def log(self, run: str, points: list[Point]) -> None: ...

    def close(self, run: str, status: str, summary: dict[str, float]) -> None: ...


class Sent(Record):
    """What a tracker has of one trial, so that a later run sends only the rest."""

    run: str | None = None
    env_steps: dict[str, int] = Field(default_factory=dict)
    """By curve."""
    manifest: str = ""
    """A digest of the trial's manifest, once its run there is closed."""


class Follower:
    def __init__(self, name: str, store: Store, connect: Callable[[str], Tracker]) -> None:
        self._name, self._store, self._connect = name, store, connect
        self._tracker: Tracker | None = None
        self._open: dict[str, dict[str, int]] = {}
        """How far each curve of each open run has been logged."""

    def send(self, *, last: bool) -> bool:
        """Whether the tracker took every trial. One that it refuses holds up no other."""
        if (sweep := self._store.find_sweep()) is None:
            return True
        tracker = self._tracker = self._tracker or self._connect(sweep.name)
        trials = sweep.trials
        trials = [t for t in trials if self._name in t.variant.settings.get("track", ())]
        manifests = self._store.manifests([trial.id for trial in trials])
        took_all = True
        for trial in trials:
            try:
                if manifests[trial.id].status != "pending":
                    self._send_trial(tracker, trial, manifests[trial.id], last)
            except Exception as error:
                _report(error, f"trial {trial.id}: ")
                took_all = False
        return took_all

    def _send_trial(
        self, tracker: Tracker, trial: Trial[VariantRecord], manifest: Manifest, last: bool
    ) -> None:
        folder, variant = self._store.folder, trial.variant
        left_out = "seeds", "track", *AFTER_TRAINING
        settings = {k: v for k, v in variant.settings.items() if k not in left_out}
        own = {"seed": trial.seed, "trial": trial.id}
        # MLflow lets no setting of a run change, so other settings are another run.
        key = digest([tracker.destination, flatten(settings) | own, variant.scoring_key])
        file, state = f"tracking/{self._name}-{key}.json", digest(manifest.model_dump(mode="json"))
        sent = Sent(**json.loads(folder.read(file) or "{}"))
        if sent.manifest == state:
            return
        run = sent.run
        if run is None or run not in self._open:
            group, shown = masked_text(variant.name, settings), flatten(masked(settings)) | own
            run = tracker.open(run, f"{group} seed {trial.seed}", group, shown)
            self._open[run] = sent.env_steps
            folder.write(file, sent.model_copy(update={"run": run}).to_bytes())
        points, reached = [], dict(self._open[run])
        for env_steps, scalars in read_events(
            folder, run_folder(variant.name, trial.seed, trial.id)
        ):
            if new := {tag: v for tag, v in scalars.items() if env_steps > reached.get(tag, -1)}:
                points.append((env_steps, new))
                reached |= dict.fromkeys(new, env_steps)
        tracker.log(run, points)
        self._open[run] = reached
        if ended := last or manifest.status != "running":
            figures = summary_columns(manifest.summary).items()
            numbers = {name: value for name, value in figures if type(value) in (int, float)}
            del self._open[run]
            tracker.close(run, manifest.status, numbers)
        if ended or not tracker.queues:
            sent = Sent(run=run, env_steps=reached, manifest=state if ended else "")
            folder.write(file, sent.to_bytes())
        print(f"{SENT}{trial.id}", flush=True)


def _report(error: Exception, place: str = "") -> None:
    """The next pass tries again, and the run shows the last of these if that fails too."""
    print(FAILED + " ".join(f"{place}{type(error).__name__}: {error}".split()), flush=True)


def main(name: str, location: str) -> int:
    def connect(experiment: str) -> Tracker:
        return pkgutil.resolve_name(f"rlsweep.sweep.tracking.to_{name}:Tracker")(experiment)

    follower = Follower(name, Store(location), connect)
    run = threading.Thread(target=sys.stdin.read, daemon=True)
    run.start()
    while True:
        run.join(_POLL_S)
        last = not run.is_alive()
        try:
            took_all = follower.send(last=last)
        except Exception as error:
            _report(error)
            took_all = False
        if last:
            return int(not took_all)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
