"""Playing what a folder lacks once training is over: the baselines, the test env and matches.

Each trial's policies are chosen by then, so no such choice can depend on these scores.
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
from rlsweep.results.matches import with_panels
from rlsweep.results.records import SweepRecord, scoring_key
from rlsweep.results.scores import Score, read_scores, scores_of, write_score
from rlsweep.results.summary import mean_return
from rlsweep.sweep.env_requests import request_for_test, request_key
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.scoring_jobs import ScoringJob, play_apart, play_here, play_quietly
from rlsweep.sweep.session import StoppedError
from rlsweep.sweep.trial_runner import TrialRunner
from rlsweep.training.job import as_shipped

_QUIET_S = 10.0


def play_missing(run: TrialRunner) -> int:
    """Says what could not be scored, and why. Returns how many players that is."""
    sweep = run.store.sweep()
    if any(variant.sides for variant in sweep.variants):
        sweep = with_panels(sweep, read_manifests(run.store, sweep.trials))
        run.store.write_sweep(sweep)
    return _play(run, _missing(run, sweep))


def play_panels(run: TrialRunner, sweep: SweepRecord) -> SweepRecord:
    """Only the games between its trials. Returns it with their panels."""
    sweep = with_panels(sweep, read_manifests(run.store, sweep.trials))
    _play(run, [job for job in _missing(run, sweep) if _is_between_trials(job.wanted)])
    return sweep


def _play(run: TrialRunner, jobs: list[ScoringJob]) -> int:
    if not jobs:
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
    """For ``check``: by variant, each baseline's return in an episode from each side.

    Raises for a faulty one.
    """
    jobs: dict[tuple[str, str], tuple[str, ScoringJob]] = {}
    for planned in plan.variants:
        for name, baseline in plan.baselines_of(planned).items():
            sides = len(plan.evaluation_env(planned).facts.sides) or 1
            wanted = Score(name, baseline.identity, "validation", "", 0, sides)
            job = _job(plan, planned, wanted, name, baseline)
            jobs.setdefault((name, request_key(planned.evaluation_request)), (planned.name, job))
    returns: dict[str, dict[str, float]] = {}
    played = run_apart([(job.request, partial(play_quietly, job)) for _, job in jobs.values()])
    for (variant, job), rows in zip(jobs.values(), played, strict=True):
        returns.setdefault(variant, {})[job.who] = mean_return(rows)
    return returns


def _missing(run: TrialRunner, sweep: SweepRecord) -> list[ScoringJob]:
    store, plan, options = run.store, run.plan, run.options
    if not any(v.baselines or v.test_key or v.panel for v in sweep.variants):
        return []
    trials, jobs = sweep.trials, {}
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
            if (other := wanted.opponent) and other.trial:
                job = replace(job, opponent_network=run.index.variants[other.name].network)
            elif other:
                baseline = plan.baselines_of(planned)[other.name]
                job = replace(job, who=f"the baseline {other.name}", opponent=baseline)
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
    has_baseline = wanted.baseline or (wanted.opponent and not wanted.opponent.trial)
    # Whose native code crashed is not known.
    blamed = request.name + " or its baseline" * bool(has_baseline)
    named = EnvRequest(blamed, Path(), places=request.places)
    timeout_s = planned.settings.recovery.env_timeout
    return ScoringJob(wanted, who, player, env, named, timeout_s, planned.network)


def _is_between_trials(score: Score) -> bool:
    return bool(score.opponent and score.opponent.trial)


def _described(jobs: Sequence[ScoringJob]) -> str:
    named = (job.opponent.name if job.opponent else job.wanted.baseline for job in jobs)
    names = dict.fromkeys(name for name in named if name is not None)
    trials = sum(job.wanted.baseline is None and not job.wanted.opponent for job in jobs)
    matches = sum(_is_between_trials(job.wanted) for job in jobs)
    parts = [f"the baseline{'s' * (len(names) > 1)} {', '.join(names)}"] if names else []
    parts += [f"{counted(trials, 'trial')} on the test env"] * bool(trials)
    return ", and ".join(parts + [f"{counted(matches, 'pairing')} of trials"] * bool(matches))
