"""``rlsweep.submit``, and the job that it starts on a cluster."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlsweep import api, running
from rlsweep.cluster import slurm_job
from rlsweep.cluster.batch_script import Allocation, SiteOptions, allocation, batch_script
from rlsweep.cluster.job import SchedulerJob, follow, new_name
from rlsweep.cluster.submitted import SubmittedJob, read_submitted, require_free
from rlsweep.errors import InputError, RlsweepError
from rlsweep.keywords import public
from rlsweep.results.store import Store
from rlsweep.spec.reading import Overrides, Source
from rlsweep.text.formats import say

if TYPE_CHECKING:
    from rlsweep.cluster.package import Package
    from rlsweep.sweep.plan import Plan
    from rlsweep.view import Results

Limits = tuple[int | None, float | None]


@dataclass(frozen=True, repr=False)
class ClusterJob:
    """A submitted experiment. It is path-like, so ``rlsweep.load(job)`` reads its results."""

    _job: SchedulerJob
    _store: Store

    def __repr__(self) -> str:
        return f"<ClusterJob {self.id} on {self._job.place}>"

    def __fspath__(self) -> str:
        return self._store.folder.location

    @property
    def id(self) -> str:
        """As Ray or Slurm knows it."""
        return self._job.id

    @property
    def state(self) -> str:
        """``pending``, ``running``, ``succeeded``, ``failed`` or ``stopped``."""
        return self._job.state().name

    @property
    def failure(self) -> str | None:
        """Why it failed, where its log cannot say."""
        return self._job.state().failure

    def status(self) -> str:
        """How the job and its trials are doing, in words."""
        from rlsweep.results.frames import StoredSweep

        state = self._job.state()
        text = f"Job {self.id} on {self._job.place}: {state.name}. {state.detail}".strip()
        if self._store.find_sweep() and len(trials := StoredSweep.open(self._store).trials):
            counts = ", ".join(f"{n} {name}" for name, n in Counter(trials["status"]).most_common())
            text += f"\nTrials: {counts}. {trials['env_steps'].sum():,.0f} env steps are saved."
        return text

    def logs(self) -> str:
        """Its progress and errors so far."""
        self._job.state()  # It explains a job that the cluster has forgotten.
        return self._job.log()

    def follow(self, show: Callable[[str], None] = say) -> int:
        """Show its log until it ends. Returns the exit status that ``rlsweep run`` would have."""
        return follow(self._job, show)

    def wait(self) -> "Results":
        """Show its log until it ends, and return its results, even if trials failed."""
        if self.follow() == 2 or self.failure or not self._store.find_sweep():
            raise RlsweepError(self.failure or f"Job {self.id} trained nothing. Its log says why.")
        return api.load(self)

    def stop(self) -> None:
        """Return once its trials have saved. Submitting again resumes them."""
        if self._job.state().exit_status is None:
            self._job.stop()
        while self._job.state().exit_status is None:
            time.sleep(0.5)


@public
def submit(
    experiment: Source,
    *,
    jobs_url: str | None = None,
    slurm: bool = False,
    out: running.Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    max_concurrent: int | None = None,
    time_limit: float | str | None = None,
    nodes: int | None = None,
    cpus_per_node: int | None = None,
    memory_per_node: int | str | None = None,
    sbatch: Mapping[str, object] | None = None,
) -> ClusterJob:
    """Check the envs here, and send the experiment to the Ray cluster at ``jobs_url``, or to Slurm.

    ``out`` is a folder shared with every node, or on Ray an ``s3://`` URI. It does not wait.
    The last four are for Slurm, where ``sbatch`` is such as ``{"partition": "gpu"}``.
    """
    to = destination(jobs_url, slurm, nodes, cpus_per_node, memory_per_node, sbatch)
    return send(experiment, overrides, out, to, running.limits(max_concurrent, time_limit))


@public
def slurm_script(
    experiment: Source,
    *,
    out: running.Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    max_concurrent: int | None = None,
    nodes: int | None = None,
    cpus_per_node: int | None = None,
    memory_per_node: int | str | None = None,
    sbatch: Mapping[str, object] | None = None,
) -> str:
    """The batch script that ``submit`` would give to Slurm. Nothing is written or submitted."""
    wanted = allocation(nodes, cpus_per_node, memory_per_node, sbatch)
    return script_for(experiment, overrides, out, wanted, running.limits(max_concurrent, None))


@public
def find_job(folder: running.Location, *, jobs_url: str | None = None) -> ClusterJob:
    """The job last submitted for a folder. ``jobs_url`` replaces the address it was sent to."""
    return job_of(folder, jobs_url)


def job_of(folder: str | os.PathLike[str], jobs_url: str | None) -> ClusterJob:
    store = Store(folder)
    submitted = read_submitted(store.folder, jobs_url)
    if submitted.slurm_id:
        job = slurm_job.SlurmJob(store.folder, submitted.job, submitted.slurm_id)
        return ClusterJob(job, store)
    from rlsweep.cluster import client, ray_job

    return ClusterJob(ray_job.RayJob(client.Jobs(str(submitted.jobs_url)), submitted.job), store)


def destination(
    jobs_url: str | None,
    slurm: bool,
    nodes: int | None,
    cpus: int | None,
    memory: int | str | None,
    sbatch: SiteOptions | None,
) -> str | Allocation:
    """A Ray dashboard's address, or what to ask Slurm for."""
    if bool(slurm) == (jobs_url is not None):
        remedy = "Give either --jobs-url with a Ray dashboard's address, or --slurm."
        raise InputError("", "A job goes to one Ray cluster or to Slurm.", remedy)
    if jobs_url is None:
        return allocation(nodes, cpus, memory, sbatch)
    given = {"nodes": nodes, "cpus-per-node": cpus, "memory-per-node": memory, "sbatch": sbatch}
    if flag := next((flag for flag, value in given.items() if value), None):
        raise InputError(f"--{flag}", "this is for Slurm only.", "Leave it out, or give --slurm.")
    return jobs_url


def send(
    source: Source,
    overrides: Overrides | None,
    out: running.Location | None,
    to: str | Allocation,
    limits: Limits,
) -> ClusterJob:
    if isinstance(to, Allocation):
        with _checked(source, overrides, out, slurm_job.is_live) as (plan, store):
            wanted = _sized(to, plan, limits)
            with _packed(plan, store, limits) as (package, files):
                job = slurm_job.submit(store.folder, wanted, partial(package.copy_to, extra=files))
        say(f"Asked Slurm for {wanted}.")
        return ClusterJob(job, store)
    from rlsweep.cluster import client, ray_job

    if out is None:
        remedy = "Give an s3:// URI, or a folder shared with every node."
        raise InputError("--out", "a job on a Ray cluster has no default for this.", remedy)
    jobs = client.Jobs(to)
    jobs.require_same_versions()
    with (
        _checked(source, overrides, out, partial(ray_job.is_live, jobs)) as (plan, store),
        _packed(plan, store, limits) as (package, files),
    ):
        return ClusterJob(ray_job.submit(jobs, store.folder, package.runtime_env(files)), store)


def script_for(
    source: Source,
    overrides: Overrides | None,
    out: running.Location | None,
    wanted: Allocation,
    limits: Limits,
) -> str:
    with _checked(source, overrides, out, is_live=None) as (plan, store):
        home = slurm_job.home_of(store.folder, name := new_name())
        return batch_script(name, _sized(wanted, plan, limits), home)


@contextmanager
def _checked(
    source: Source,
    overrides: Overrides | None,
    out: running.Location | None,
    is_live: Callable[[SubmittedJob], bool] | None,
) -> Iterator[tuple["Plan", Store]]:
    from rlsweep.sweep.progress import Display

    with running.unloading():
        plan, store = running.prepare(source, overrides, out)
        if is_live:
            require_free(store.folder, is_live)
        yield running.checked(plan, Display()), store


@contextmanager
def _packed(
    plan: "Plan", store: Store, limits: Limits
) -> Iterator[tuple["Package", dict[str, bytes]]]:
    from rlsweep.cluster.package import Package
    from rlsweep.sweep.index import commit_of
    from rlsweep.sweep.options import RunOptions, job_files
    from rlsweep.sweep.processes import JOB_GRACE_S

    with tempfile.TemporaryDirectory() as scratch:
        package = Package.gather(plan.envs.values(), plan.experiment.pip, Path(scratch))
        commit, homes = commit_of(plan.experiment.base_dir), package.env_homes
        options = RunOptions(None, *limits, commit=commit, env_homes=homes, grace_s=JOB_GRACE_S)
        yield package, job_files(plan, store.folder.location, options)


def _sized(wanted: Allocation, plan: "Plan", limits: Limits) -> Allocation:
    from rlsweep.sweep.sizing import node_size

    cpus, memory = node_size(plan, wanted.nodes, wanted.cpus, wanted.memory, limits[0])
    site = wanted.site_options
    uses_gpu = any(planned.settings.resources.gpus for planned in plan.variants)
    if uses_gpu and not any(option.startswith(("--gres=", "--gpus")) for option in site):
        site = ("--gres=gpu:1", *site)
    return replace(wanted, cpus=cpus, memory=memory, site_options=site)
