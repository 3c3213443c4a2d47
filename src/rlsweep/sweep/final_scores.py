"""Playing what a folder lacks once training is over: the baselines, and the test env.

Every choice has been made by then, so none can depend on these scores.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rlsweep.analysis.wording import counted
from rlsweep.envs.crashes import run_apart
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvRequest
from rlsweep.errors import RlsweepError
from rlsweep.evaluation.baselines import Baseline
from rlsweep.planning.machine import local_cores
from rlsweep.planning.trials import PlannedVariant
from rlsweep.results.folder import Folder
from rlsweep.results.frames import read_manifests
from rlsweep.results.late_files import LateFiles
from rlsweep.results.records import scoring_key
from rlsweep.results.scores import Score, read_scores, scores_of, write_score
from rlsweep.sweep.plan import Plan, request_for_test, request_key
from rlsweep.sweep.scoring_jobs import ScoringJob, play_apart, play_here, play_quietly
from rlsweep.sweep.session import StoppedError
from rlsweep.sweep.trial_runner import TrialRunner
from rlsweep.training.job import as_shipped

_QUIET_S = 10.0


def play_missing(run: TrialRunner) -> int:
    """Says what could not be scored, and why. Returns how many players that is."""
    if not (jobs := _missing(run)):
        return 0
    display, said_at, done = run.display, time.monotonic(), 0
    display.note(f"Scoring {_described(jobs)}.")

    def meanwhile() -> None:
        nonlocal said_at
        run.session.stop_if_due()
        if time.monotonic() - said_at > _QUIET_S:
            said_at = time.monotonic()
            display.note(f"[{done}/{len(jobs)}] sets of episodes are scored.")

    count = min(local_cores(), run.options.max_concurrent or len(jobs), len(jobs))
    played = (
        play_here(jobs, meanwhile) if run.options.in_process else play_apart(jobs, count, meanwhile)
    )
    failed: dict[str, None] = {}
    try:
        for job, result in played:
            done += 1
            if not isinstance(result, RlsweepError):
                write_score(run.store, job.wanted, result)
            elif job.who not in failed:
                failed[job.who] = None
                which = "test" if job.wanted.split == "test" else "evaluation"
                display.note(f"Error: {job.who} was not scored on the {which} env.\n{result}")
    except KeyboardInterrupt:
        raise StoppedError from None
    return len(failed)


def try_baselines(plan: Plan) -> dict[str, dict[str, float]]:
    """For ``check``: by variant, each baseline's return in one episode. Raises for a faulty one."""
    jobs: dict[tuple[str, str], tuple[str, ScoringJob]] = {}
    for planned in plan.variants:
        for name, baseline in plan.baselines_of(planned).items():
            wanted = Score(name, baseline.identity, "validation", "", 0, 1)
            job = _job(plan, planned, wanted, name, baseline)
            jobs.setdefault((name, request_key(planned.evaluation_request)), (planned.name, job))
    returns: dict[str, dict[str, float]] = {}
    played = run_apart([(job.request, partial(play_quietly, job)) for _, job in jobs.values()])
    for (variant, job), [row] in zip(jobs.values(), played, strict=True):
        returns.setdefault(variant, {})[job.who] = row["episode_return"]
    return returns


def _missing(run: TrialRunner) -> list[ScoringJob]:
    store, plan, options = run.store, run.plan, run.options
    if not any(plan.baselines_of(v) or v.settings.test for v in plan.variants):
        return []
    trials, jobs = store.sweep().trials, {}
    manifests = read_manifests(store, trials)
    # A submitted job runs where the envs' files were sent, and any other run where they lie.
    homes = {} if options.runtime_env else options.env_homes or {}
    envs: dict[int, ResolvedEnv] = {}
    for trial in trials:
        planned = run.index.variants[trial.variant.name]
        for wanted in scores_of(trial, manifests[trial.id]):
            if wanted.file in jobs:
                continue
            if (name := wanted.baseline) is None:
                job = _job(plan, planned, wanted, f"{planned.name} seed {trial.seed}", store.folder)
            else:
                baseline = plan.baselines_of(planned)[name]
                job = _job(plan, planned, wanted, f"the baseline {name}", baseline)
            if id(env := job.env) not in envs:
                # Not under the source hash, which the training env may share: a file that only
                # the test env reads must not count for the trials.
                late = LateFiles(store.folder, scoring_key(env.to_json(), greedy=True))
                envs[id(env)] = as_shipped(env, homes).recording(late)
            jobs[wanted.file] = replace(job, env=envs[id(env)])
    found = read_scores((store, job.wanted) for job in jobs.values())
    return [job for job, rows in zip(jobs.values(), found, strict=True) if rows is None]


def _job(
    plan: Plan, planned: PlannedVariant, wanted: Score, who: str, player: Baseline | Folder
) -> ScoringJob:
    request = request_for_test(planned) if wanted.split == "test" else planned.evaluation_request
    env = plan.envs[request_key(request)]
    # Whose native code crashed is not known.
    blamed = request.name + " or its baseline" * isinstance(player, Baseline)
    named = EnvRequest(blamed, Path(), places=request.places)
    timeout_s = planned.settings.recovery.env_timeout
    return ScoringJob(wanted, who, player, env, named, timeout_s, planned.network)


def _described(jobs: Sequence[ScoringJob]) -> str:
    names = dict.fromkeys(job.wanted.baseline for job in jobs if job.wanted.baseline is not None)
    trials = sum(job.wanted.baseline is None for job in jobs)
    parts = [f"the baseline{'s' * (len(names) > 1)} {', '.join(names)}"] if names else []
    return ", and ".join(parts + [f"{counted(trials, 'trial')} on the test env"] * bool(trials))
