"""What a plan will do, as rows and notes. Nothing here trains or writes."""

import math
from typing import Any

from rlsweep.analysis.wording import counted
from rlsweep.planning.cpus import is_oversubscribed, wanted_cpus
from rlsweep.planning.machine import local_cores
from rlsweep.planning.report_schedule import evaluation_steps
from rlsweep.planning.search import fresh_seeds, rungs
from rlsweep.planning.trials import PlannedVariant, trials_of
from rlsweep.results.store import Store
from rlsweep.spec.layers import lookup
from rlsweep.spec.names import text_of
from rlsweep.spec.search import Search
from rlsweep.spec.settings import Settings
from rlsweep.spec.trial import Trial
from rlsweep.sweep.fit import memory_of
from rlsweep.sweep.index import stored_trials
from rlsweep.sweep.missing import find_stored
from rlsweep.sweep.options import agents_notes, defaults_notes, local_notes
from rlsweep.sweep.plan import Plan

Row = dict[str, Any]


def plan_notes(plan: Plan) -> list[str]:
    on_envs = dict.fromkeys(note for env in plan.envs.values() for note in env.notes)
    notes = [headline(plan), *_derived_notes(plan), *defaults_notes(plan), *_rounding_notes(plan)]
    notes += [*agents_notes(plan), *_network_notes(plan)]
    return [*notes, *_after_training(plan), *on_envs, *local_notes(plan, None)]


def headline(plan: Plan) -> str:
    engines = {variant.engine for variant in plan.variants}
    engine = "on both engines" if len(engines) > 1 else f"on the {engines.pop()} engine"
    if plan.engine == "stock" and any(v.settings.engine == "auto" for v in plan.variants):
        engine += f", since {plan.engine_reason}"
    name, search = plan.experiment.name, plan.experiment.search
    if search is not None:
        return f"{name}: {_describe(search, plan.variants[0].settings)}, {engine}."
    trials = sum(len(variant.settings.seeds) for variant in plan.variants)
    size = f"{counted(len(plan.variants), 'variant')}, {counted(trials, 'trial')}"
    if (most := sum(len(variant.settings.seeds) for variant in plan.at_most().variants)) > trials:
        size = (
            f"{counted(len(plan.variants), 'variant')}, {trials:,} to {most:,} trials (seeds: auto)"
        )
    return f"{name}: {size}, {engine}."


def variant_row(plan: Plan, planned: PlannedVariant) -> Row:
    settings, batch, cores = planned.settings, planned.batch, local_cores()
    env_steps = math.ceil(settings.steps / batch.steps_per_round) * batch.steps_per_round
    evaluation, memory = settings.evaluation, memory_of(plan, planned)
    marks = (
        evaluation_steps(settings.steps, batch.steps_per_round, evaluation) if evaluation else []
    )
    return {
        "variant": planned.name,
        "algorithm": settings.algorithm,
        "engine": planned.engine,
        "seeds": len(settings.seeds),
        **({"most_seeds": auto.max} if (auto := plan.experiment.auto_seeds) else {}),
        "workers": settings.workers,
        "num_envs": batch.num_envs,
        "steps_per_round": batch.steps_per_round,
        "minibatch_size": batch.minibatch_size,
        "gradient_steps_per_round": float(batch.gradient_steps_per_round),
        "gradient_steps": batch.updates_due(env_steps, settings.params.warmup_steps),
        "env_steps": env_steps,
        "evaluations": len(marks),
        "cpus": min(cores, wanted_cpus(settings)),
        "oversubscribed": is_oversubscribed(settings, cores),
        "memory_bytes": memory.total,
        "checkpoint_bytes": memory.checkpoint,
    }


def _network_notes(plan: Plan) -> list[str]:
    names = dict.fromkeys(v.network.name for v in plan.variants if v.network)
    return [
        f"{name} gets observations unnormalised, and its features go to params.hiddens."
        for name in names
    ]


def _after_training(plan: Plan) -> list[str]:
    notes = []
    if names := dict.fromkeys(name for v in plan.variants for name in plan.baselines_of(v)):
        notes.append(f"Baselines, played on the agents' episodes: {', '.join(names)}.")
    for episodes in dict.fromkeys(v.settings.test_episodes for v in plan.variants):
        if episodes:
            played = f"each best policy plays {counted(episodes, 'episode')} of the test env"
            notes.append(f"At the end {played}, which chooses nothing.")
    return notes


def _derived_notes(plan: Plan) -> list[str]:
    """Each default that follows from the task, under the algorithm and env that it is for."""
    lines: dict[str, dict[str, None]] = {}
    for planned in plan.variants:
        settings = planned.settings.as_written()
        heading = f"Chosen for {planned.settings.algorithm} on {planned.facts.name}:"
        for key, reason in planned.reasons.items():
            line = f"  {key}: {text_of(lookup(settings, key))}, since {reason}."
            lines.setdefault(heading, {})[line] = None
    return [line for heading, found in lines.items() for line in (heading, *found)]


def _rounding_notes(plan: Plan) -> list[str]:
    notes: dict[str, None] = {}
    for planned in plan.variants:
        settings, size = planned.settings, planned.batch.steps_per_round
        written, envs = settings.params.steps_per_round, settings.num_envs
        if written % envs:
            whole = math.ceil(written / envs) * envs
            notes[
                f"A round has {whole:,} steps, not {written:,}, to share evenly among {envs} envs."
            ] = None
        if settings.evaluation:
            marks = [f"{n:,}" for n in evaluation_steps(settings.steps, size, settings.evaluation)]
            shown = ", ".join(marks if len(marks) <= 4 else [*marks[:3], "...", marks[-1]])
            notes[f"With rounds of {size:,} steps, evaluations fall at steps {shown}."] = None
    return list(notes)[:10]


def trial_rows(plan: Plan, store: Store) -> list[Row]:
    first_wave = {(trial.variant.name, trial.seed) for trial in trials_of(plan.variants)}
    rows = [
        _trial_row(s.trial, s.state, s.saved_at)
        for s in find_stored(store, trials_of(plan.at_most().variants))
        if s.state != "new" or (s.trial.variant.name, s.trial.seed) in first_wave
    ]
    sweep, wanted = store.find_sweep(), {row["trial"] for row in rows}
    gone = [t for t in (stored_trials(store, sweep) if sweep else []) if t.id not in wanted]
    manifests = store.manifests([trial.id for trial in gone])
    return rows + [
        _trial_row(t, "no longer in the file", manifests[t.id].summary.env_steps) for t in gone
    ]


def _trial_row(trial: Trial[Any], state: str, env_steps: int) -> Row:
    return {
        "trial": trial.id,
        "variant": trial.variant.name,
        "seed": trial.seed,
        "state": state,
        "env_steps": env_steps,
    }


def _describe(search: Search, settings: Settings) -> str:
    options = search.settings
    stops = " and ".join(f"{rung:,}" for rung in rungs(search, settings)[:-1])
    return (
        f"a {options.method.replace('tpe', 'TPE')} search of {options.candidates} candidates"
        + f" on {counted(len(settings.seeds), 'seed')}"
        + (
            f", with the weaker ones stopped after the rounds that reach {stops} steps"
            if stops
            else ""
        )
        + f"; then the top {options.confirm.top} and your own settings (the baseline) on "
        + (f"{search.auto_seeds.min} to " if search.auto_seeds else "")
        + f"{len(fresh_seeds(search, settings))} fresh seeds"
    )
