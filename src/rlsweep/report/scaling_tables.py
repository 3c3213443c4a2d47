"""A family's scaling rows as three narrow tables."""

from collections.abc import Callable

from rlsweep.analysis.variants import Row
from rlsweep.analysis.wording import duration, number, percent
from rlsweep.report.tables import Block, block, marks

BOUNDS = {"upper": "≤ ", "lower": "≥ ", None: ""}


def scaling_blocks(rows: list[Row]) -> list[Block]:
    measured = [row for row in rows if not row["forecast"]]
    title, ceiling = "Throughput", rows[0]["ceiling"]
    if ceiling is not None:
        title += f" (speed-up ceiling at the baseline's batch: {_ratio(ceiling)})"
    blocks = [
        block(title, [_throughput(row) for row in rows]),
        block("Learning at equal steps", [_learning(row) for row in measured]),
    ]
    if any(row["reached"] is not None for row in measured):
        title = "Time to target (speed-up = throughput x sample efficiency)"
        blocks.append(block(title, [_target(row) for row in measured]))
    return blocks


def _show(
    form: Callable[[float], str], value: float | None, before: str = "", after: str = ""
) -> str | None:
    return None if value is None else before + form(value) + after


def _ratio(value: float) -> str:
    return f"{value:.2f}x" if value < 10 else f"{value:,.1f}x"


def _throughput(row: Row) -> Row:
    about = "~" if row["forecast"] else ""
    speed = float(f"{row['steps_per_s']:.2g}") if row["forecast"] else row["steps_per_s"]
    return {
        "variant": "(forecast)" if row["forecast"] else row["variant"],
        "workers": row["workers"],
        "steps/s": _show(number, speed, about, marks(row)),
        "speed-up": _show(_ratio, row["speedup"], about),
        "of ideal": _show(percent, row["efficiency"], about),
        "sample": _show(percent, row["sample_share"]),
        "learn": _show(percent, row["learn_share"]),
        "send": _show(percent, row["sync_share"]),
        "start-up": _show(duration, row["startup_time_s"]),
    }


def _learning(row: Row) -> Row:
    return {
        "variant": row["variant"],
        "seeds": row["seeds"],
        "envs": row["num_envs"],
        "steps/round": row["steps_per_round"],
        "updates": _show(number, row["gradient_steps"]),
        "auc": _show(number, row["auc"]),
        "train return": _show(number, row["train_return"]),
        "final return": _show(number, row["final_return"]),
    }


def _target(row: Row) -> Row:
    known = row["reached"] is not None
    over, bound = "≥ " if known and row["reached"] < row["seeds"] else "", BOUNDS[row["bound"]]
    return {
        "variant": row["variant"],
        "reached": f"{row['reached']}/{row['seeds']}" if known else None,
        "steps": _show(number, row["steps_to_target"], over),
        "time": _show(duration, row["time_to_target_s"], over, marks(row)),
        "speed-up": _show(_ratio, row["target_speedup"], bound),
        "throughput": _show(_ratio, row["throughput_factor"]),
        "sample efficiency": _show(_ratio, row["sample_efficiency_factor"], bound),
    }
