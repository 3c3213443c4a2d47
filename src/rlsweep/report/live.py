"""The parts of the live page, each made again only when it is asked for and may have changed."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from rlsweep.analysis.masking import without_secrets
from rlsweep.analysis.wording import duration, listing, number
from rlsweep.report import page
from rlsweep.report.vega import vega_script
from rlsweep.results.frames import StoredSweep
from rlsweep.results.progress import SweepProgress, folder_version, progress_of
from rlsweep.results.store import Store

T = TypeVar("T")
REST = 20
"""After a second of CPU time a part rests for so many, which leaves the cores to the run."""
JOB_REST_S = 10.0
_STATES = ("running", "failed", "stopped", "pending", "finished", "pruned")


class JobNews(NamedTuple):
    """What became of the folder's cluster job."""

    text: str = ""
    has_more_to_do: bool = False
    """Whether it waits, runs, or ended before it was through."""


class Paced(Generic[T]):
    """Repeats its last result, or its last error, until it has rested."""

    def __init__(self, make: Callable[[], T], least_s: float = 1.0) -> None:
        self._make, self._least_s, self._lock = make, least_s, threading.Lock()
        self._due, self._key = -math.inf, False
        self._made: T | Exception

    def __call__(self, key: bool = False) -> T:
        """A change of ``key`` cuts the rest short."""
        with self._lock:
            if key != self._key or time.monotonic() >= self._due:
                began, cpu = time.monotonic(), time.thread_time()
                try:
                    self._made = self._make()
                except Exception as error:
                    self._made = error
                # Waiting counts for less: it is for requests to S3, or for a busy machine.
                cost = max(time.thread_time() - cpu, (time.monotonic() - began) / 5)
                self._due, self._key = time.monotonic() + max(self._least_s, REST * cost), key
            if isinstance(self._made, Exception):
                raise self._made.with_traceback(None)
            return self._made


class LivePage:
    def __init__(self, store: Store, rank_by: str | None, job_news: Callable[[], JobNews]) -> None:
        self._store, self._job_news = store, Paced(job_news, JOB_REST_S)
        self._progress = self._following(progress_of)
        self._report = self._following(lambda stored: page.render(stored, rank_by, vega=False))
        self._template = page.environment().from_string(page.asset("progress.html"))

    def frame(self) -> str:
        """The page with nothing in it yet. Its script asks for the rest."""
        template = page.environment().from_string(page.asset("watch.html"))
        return template.render(
            style=page.asset("page.css") + page.asset("watch.css"),
            vega=vega_script(),
            script="\n".join(map(page.asset, (*page.SCRIPTS, "watch.js"))),
        )

    def report(self) -> str:
        """Once the run is over there is nobody to leave the cores to."""
        progress = self._progress()
        return self._report(bool(progress and progress.running)) or ""

    def progress(self) -> str:
        progress = self._progress()
        trials = sorted(progress.trials if progress else [], key=lambda t: _STATES.index(t.state))
        counts = Counter(trial.state for trial in trials)
        job = JobNews() if progress and progress.running else self._job_news()
        return self._template.render(
            progress=progress,
            folder=self._store.folder.location,
            trials=trials,
            counts=counts,
            tally=listing([f"{n:,} {state}" for state, n in counts.items()], len(_STATES)),
            share=_share_done(progress) if progress else 0,
            job=job,
            number=number,
            duration=lambda seconds: duration(math.ceil(seconds)),
        )

    def _following(self, make: Callable[[StoredSweep], T]) -> Paced[T | None]:
        """None while the folder has no results."""

        @lru_cache(maxsize=1)
        def made_at(version: str) -> T | None:
            if self._store.find_sweep() is None:
                return None
            return make(without_secrets(StoredSweep.open(self._store)))

        return Paced(lambda: made_at(folder_version(self._store)))


def _share_done(progress: SweepProgress) -> float:
    """A trial that has ended early will run no more steps."""
    trials = progress.trials
    left = sum(max(0, t.steps - t.env_steps) for t in trials if t.state not in ("failed", "pruned"))
    done = sum(trial.env_steps for trial in trials)
    return done / (done + left) if done else 0.0
