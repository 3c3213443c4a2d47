"""``rlsweep plan``."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlsweep.cli.formats import Format, print_rows, say
from rlsweep.cli.options import File, Formatted, Sets

if TYPE_CHECKING:
    from rlsweep.planning.trials import PlannedVariant
    from rlsweep.results.store import Store
    from rlsweep.sweep.plan import Plan

Row = dict[str, Any]
_HEADINGS = {
    "num_envs": "envs",
    "steps_per_round": "steps per round",
    "minibatch_size": "minibatch",
    "gradient_steps_per_round": "gradient steps per round",
    "gradient_steps": "gradient steps",
    "env_steps": "env steps",
    "cpus": "CPUs",
    "memory_bytes": "memory",
    "checkpoint_bytes": "checkpoint",
}


def plan(
    file: File,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Say which trials this folder still needs.")
    ] = None,
    sets: Sets = None,
    format: Formatted = Format.text,
) -> None:
    """List each variant's batch size, gradient steps, CPUs and memory. Trains nothing."""
    from rlsweep import api
    from rlsweep.sweep.options import defaults_notes, local_notes

    planned, store = api.prepare(file, sets, out)
    notes = [headline(planned), *defaults_notes(planned), *_rounding_notes(planned)]
    notes += [*dict.fromkeys(n for env in planned.envs.values() for n in env.notes)]
    notes += local_notes(planned, None)
    if out is not None and planned.experiment.search is None:
        rows = _trial_rows(planned, store)
        states = Counter(row["state"] for row in rows)
        notes.append(f"Trials: {', '.join(f'{n} {state}' for state, n in states.items())}.")
    else:
        rows = [_variant_row(planned, variant) for variant in planned.variants]
        if format == Format.text:
            rows = [_readable(row) for row in rows]
            notes.append("A round samples one batch of env steps, and then learns.")
            notes.append("Memory is for one trial, without the env's own, which `check` measures.")
    print_rows(rows, format)
    for note in notes:
        say(note)


def headline(plan: "Plan") -> str:
    from rlsweep.analysis.wording import counted
    from rlsweep.sweep.procedure import at_most

    engines = {variant.engine for variant in plan.variants}
    engine = "on both engines" if len(engines) > 1 else f"on the {engines.pop()} engine"
    if plan.engine == "stock" and any(v.settings.engine == "auto" for v in plan.variants):
        engine += f", since {plan.engine_reason}"
    name, search = plan.experiment.name, plan.experiment.search
    if search is not None:
        from rlsweep.sweep.search.schedule import describe

        return f"{name}: {describe(search, plan.variants[0].settings)}, {engine}."
    trials = sum(len(variant.settings.seeds) for variant in plan.variants)
    size = f"{counted(len(plan.variants), 'variant')}, {counted(trials, 'trial')}"
    if (most := sum(len(variant.settings.seeds) for variant in at_most(plan).variants)) > trials:
        size = (
            f"{counted(len(plan.variants), 'variant')}, {trials:,} to {most:,} trials (seeds: auto)"
        )
    return f"{name}: {size}, {engine}."


def _readable(row: Row) -> Row:
    from rlsweep.planning.memory import size_text

    if "most_seeds" in row:
        row = row | {"seeds": f"{row['seeds']} to {row['most_seeds']}"}
    return {
        _HEADINGS.get(key, key): size_text(value) if key.endswith("_bytes") else value
        for key, value in row.items()
        if key not in ("algorithm", "engine", "oversubscribed", "most_seeds")
    }


def _variant_row(plan: "Plan", planned: "PlannedVariant") -> Row:
    from rlsweep.planning.cpus import is_oversubscribed, wanted_cpus
    from rlsweep.planning.machine import local_cores
    from rlsweep.planning.report_schedule import evaluation_steps
    from rlsweep.sweep.fit import memory_of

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
        "gradient_steps": batch.updates_due(
            env_steps, getattr(settings.params, "learning_starts", 0)
        ),
        "env_steps": env_steps,
        "evaluations": len(marks),
        "cpus": min(cores, wanted_cpus(settings)),
        "oversubscribed": is_oversubscribed(settings, cores),
        "memory_bytes": memory.total,
        "checkpoint_bytes": memory.checkpoint,
    }


def _rounding_notes(plan: "Plan") -> list[str]:
    from rlsweep.planning.report_schedule import evaluation_steps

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


def _trial_rows(plan: "Plan", store: "Store") -> list[Row]:
    from rlsweep.planning.trials import trials_of
    from rlsweep.sweep.index import stored_trials
    from rlsweep.sweep.missing import find_stored
    from rlsweep.sweep.procedure import at_most

    first_wave = {(trial.planned.name, trial.seed) for trial in trials_of(plan.variants)}
    rows = [
        _trial_row(s.trial.id, s.trial.planned.name, s.trial.seed, s.state, s.saved_at)
        for s in find_stored(store, trials_of(at_most(plan).variants))
        if s.state != "new" or (s.trial.planned.name, s.trial.seed) in first_wave
    ]
    sweep, wanted = store.find_sweep(), {row["trial"] for row in rows}
    gone = [t for t in (stored_trials(store, sweep) if sweep else []) if t.id not in wanted]
    manifests = store.manifests([trial.id for trial in gone])
    return rows + [
        _trial_row(
            t.id, t.variant.name, t.seed, "no longer in the file", manifests[t.id].summary.env_steps
        )
        for t in gone
    ]


def _trial_row(trial: str, variant: str, seed: int, state: str, env_steps: int) -> Row:
    return {
        "trial": trial,
        "variant": variant,
        "seed": seed,
        "state": state,
        "env_steps": env_steps,
    }
