"""What ``plan`` shows."""

from collections import Counter

from rlsweep.planning.memory import size_text
from rlsweep.results.store import Store
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.preview import Row, plan_notes, trial_rows, variant_row
from rlsweep.text.formats import Format, Output, say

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


def show_plan(plan: Plan, store: Store | None, to: Output) -> list[Row]:
    """Returns a row per variant or, given the store, per trial."""
    notes = plan_notes(plan)
    if store is not None and plan.experiment.search is None:
        rows = shown = trial_rows(plan, store)
        states = Counter(row["state"] for row in rows)
        notes.append(f"Trials: {', '.join(f'{n} {state}' for state, n in states.items())}.")
    else:
        rows = shown = [variant_row(plan, variant) for variant in plan.variants]
        if to.format == Format.text:
            shown = [_readable(row) for row in rows]
            notes.append("A round samples one batch of env steps, and then learns.")
            notes.append("Memory is for one trial, without the env's own, which `check` measures.")
    to.rows(shown)
    for note in notes:
        say(note, to.err)
    return rows


def _readable(row: Row) -> Row:
    if "most_seeds" in row:
        row = row | {"seeds": f"{row['seeds']} to {row['most_seeds']}"}
    return {
        _HEADINGS.get(key, key): size_text(value) if key.endswith("_bytes") else value
        for key, value in row.items()
        if key not in ("algorithm", "engine", "oversubscribed", "most_seeds")
    }
