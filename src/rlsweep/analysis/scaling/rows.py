"""The scaling table: a row per variant or forecast. docs/scaling.md describes its columns."""

from collections.abc import Sequence

from rlsweep.analysis.scaling.families import Family, samplers
from rlsweep.analysis.scaling.forecast import critical_batch, forecasts
from rlsweep.analysis.scaling.timing import ceiling, factors, recommended, shares, throughput
from rlsweep.analysis.table import interval_columns
from rlsweep.analysis.variants import Row, VariantResults
from rlsweep.errors import InputError

COLUMNS = (
    *("baseline", "variant", "workers", "num_envs", "steps_per_round", "minibatch_size"),
    *("forecast", "recommended", "seeds"),
    *("steps_per_s", "steps_per_s_low", "steps_per_s_high", "speedup", "efficiency", "ceiling"),
    *("sample_share", "learn_share", "sync_share", "other_share"),
    *("startup_time_s", "train_time_s", "gradient_steps", "auc", "train_return", "final_return"),
    *("reached", "steps_to_target", "time_to_target_s"),
    *("target_speedup", "throughput_factor", "sample_efficiency_factor", "bound"),
    *("critical_steps_per_round", "oversubscribed", "resumed"),
)
MEANS = (
    *("startup_time_s", "train_time_s", "gradient_steps", "auc", "train_return", "final_return"),
    *("steps_to_target", "time_to_target_s"),
)


def scaling_rows(family: Family, counts: Sequence[int] = ()) -> list[Row]:
    """The measured members, then forecasts for the worker ``counts``."""
    choice, critical = recommended(family), critical_batch(family.relatives)
    rows = [
        _speed(family, member, member.variant.workers, member.mean("steps_per_s"))
        | _measured(member, family.baseline)
        | {"recommended": member is choice}
        for member in family.members
    ]
    rows += [
        _speed(family, found.like, found.workers, found.steps_per_s) | {"forecast": True}
        for found in forecasts(family, counts)
    ]
    return [row | {"critical_steps_per_round": critical and critical.within} for row in rows]


def check_counts(found: list[Family], counts: Sequence[int], place: str) -> None:
    """Refuse a worker count for which no family has a measurement or a forecast."""
    for count in counts if found else ():
        envs = max(member.variant.num_envs for family in found for member in family.timed)
        if not 1 <= count <= envs:
            cause = f"{count} workers cannot be forecast, as each needs one of the {envs} envs."
            raise InputError(place, cause, f"Give a count from 1 to {envs}.")
        if not any(row["workers"] == count for f in found for row in scaling_rows(f, [count])):
            raise InputError(
                place,
                f"these results hold too little to forecast {count} workers.",
                f"Run two worker counts that fit the cores, with one num_envs of at least {count} "
                "and batch_scaling: fixed.",
            )


def _speed(family: Family, like: VariantResults, workers: int, steps_per_s: float | None) -> Row:
    base = family.baseline
    speedup = steps_per_s and steps_per_s / throughput(base)
    return {
        **dict.fromkeys(COLUMNS),
        **dict.fromkeys(("forecast", "recommended", "oversubscribed", "resumed"), False),
        **like.variant.model_dump(include={"num_envs", "steps_per_round", "minibatch_size"}),
        "baseline": base.name,
        "workers": workers,
        "steps_per_s": steps_per_s,
        "speedup": speedup,
        "efficiency": speedup and speedup * samplers(base.variant.workers) / samplers(workers),
        "ceiling": ceiling(base),
    }


def _measured(result: VariantResults, baseline: VariantResults) -> Row:
    row: Row = {
        "variant": result.name,
        "seeds": len(result.finished),
        "reached": result.reached,
        **interval_columns(result, "steps_per_s"),
        **{f"{phase}_share": share for phase, share in (shares(result) or {}).items()},
        **{column: result.mean(column) for column in MEANS},
        **{flag: result.flagged(flag) for flag in ("oversubscribed", "resumed")},
    }
    if found := factors(result, baseline):
        row["target_speedup"] = found.speedup
        row["throughput_factor"] = found.throughput
        row["sample_efficiency_factor"] = found.sample_efficiency
        row["bound"] = found.bound
    return row
