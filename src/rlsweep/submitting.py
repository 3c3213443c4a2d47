"""``rlsweep.submit``, and the job that it starts on a cluster."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlsweep import api, running
from rlsweep.cluster import client, submission
from rlsweep.cluster.submitted import read_submitted
from rlsweep.errors import RlsweepError
from rlsweep.keywords import public
from rlsweep.results.store import Store
from rlsweep.spec.reading import Overrides, Source
from rlsweep.text.formats import say

if TYPE_CHECKING:
    from rlsweep.view import Results


@dataclass(frozen=True, repr=False)
class ClusterJob:
    """A submitted experiment. It is path-like, so ``rlsweep.load(job)`` reads its results."""

    id: str
    _jobs: "client.Jobs"
    _store: Store

    def __repr__(self) -> str:
        return f"<ClusterJob {self.id} on {self._jobs.url}>"

    def __fspath__(self) -> str:
        return self._store.folder.location

    @property
    def state(self) -> str:
        """``pending``, ``running``, ``succeeded``, ``failed`` or ``stopped``."""
        details = self._jobs.details(self.id)
        stopped = details.status.is_terminal() and submission.exit_status(details) == 130
        return "stopped" if stopped else str(details.status.value).lower()

    @property
    def failure(self) -> str | None:
        """Why it failed, where its log cannot say."""
        return submission.unexplained(self._jobs.details(self.id))

    def status(self) -> str:
        """How the job and its trials are doing, in words."""
        from rlsweep.results.frames import StoredSweep

        text = f"Job {self.id} on {self._jobs.url}: {self.state}."
        if self._store.find_sweep() and len(trials := StoredSweep.open(self._store).trials):
            counts = ", ".join(f"{n} {name}" for name, n in Counter(trials["status"]).most_common())
            text += f"\nTrials: {counts}. {trials['env_steps'].sum():,.0f} env steps are saved."
        return text

    def logs(self) -> str:
        """Its progress and errors so far."""
        self._jobs.details(self.id)
        return submission.job_log(self._jobs, self.id)

    def follow(self, show: Callable[[str], None] = say) -> int:
        """Show its log until it ends. Returns the exit status that ``rlsweep run`` would have."""
        return submission.exit_status(submission.follow(self._jobs, self.id, show))

    def wait(self) -> "Results":
        """Show its log until it ends, and return its results, even if trials failed."""
        if self.follow() == 2 or self.failure or not self._store.find_sweep():
            raise RlsweepError(self.failure or f"Job {self.id} trained nothing. Its log says why.")
        return api.load(self)

    def stop(self) -> None:
        """Return once its trials have saved. Submitting again resumes them."""
        if not self._jobs.details(self.id).status.is_terminal():
            self._jobs.stop(self.id)
            submission.wait(self._jobs, self.id)


@public
def submit(
    experiment: Source,
    *,
    jobs_url: str,
    out: running.Location,
    overrides: Mapping[str, Any] | None = None,
    max_concurrent: int | None = None,
    time_limit: float | str | None = None,
) -> ClusterJob:
    """Check the envs here, and send the experiment to the Ray cluster with this dashboard.

    ``out`` is an ``s3://`` URI, or a folder shared with every node. It does not wait.
    """
    return send(experiment, overrides, out, jobs_url, max_concurrent, time_limit)


@public
def find_job(folder: running.Location, *, jobs_url: str | None = None) -> ClusterJob:
    """The job last submitted for a folder. ``jobs_url`` replaces the address it was sent to."""
    return job_of(folder, jobs_url)


def job_of(folder: str | os.PathLike[str], jobs_url: str | None) -> ClusterJob:
    store = Store(folder)
    submitted = read_submitted(store.folder, jobs_url)
    return ClusterJob(submitted.job, client.Jobs(submitted.jobs_url), store)


def send(
    source: Source,
    overrides: Overrides | None,
    out: running.Location,
    jobs_url: str,
    max_concurrent: int | None,
    time_limit: float | str | None,
) -> ClusterJob:
    from rlsweep.cluster.package import Package
    from rlsweep.sweep.index import commit_of
    from rlsweep.sweep.options import RunOptions, job_files
    from rlsweep.sweep.progress import Display

    limits, jobs = running.limits(max_concurrent, time_limit), client.Jobs(jobs_url)
    jobs.require_same_versions()
    with running.unloading(), tempfile.TemporaryDirectory() as scratch:
        plan, store = running.prepare(source, overrides, out)
        submission.require_free(jobs, store.folder)
        plan = running.checked(plan, Display())
        package = Package.gather(plan.envs.values(), plan.experiment.pip, Path(scratch))
        commit, homes = commit_of(plan.experiment.base_dir), package.env_homes
        options = RunOptions(None, *limits, commit=commit, env_homes=homes)
        files = job_files(plan, store.folder.location, options)
        job = submission.submit(jobs, store.folder, package.runtime_env(files))
    return ClusterJob(job, jobs, store)
