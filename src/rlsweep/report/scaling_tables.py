"""The tables of a worker study: throughput, learning and time to the target."""

from rlsweep.analysis.variants import Row
from rlsweep.analysis.wording import (
    duration,
    number,
    percent,
)
from rlsweep.report.blocks import Block, block, cell_of, marks

BOUNDS = {"upper": "≤", "lower": "≥", None: ""}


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


def _ratio(value: float) -> str:
    return f"{value:.2f}x" if value < 10 else f"{value:,.1f}x"


def _throughput(row: Row) -> Row:
    about = "~" if row["forecast"] else ""
    speed = float(f"{row['steps_per_s']:.2g}") if row["forecast"] else row["steps_per_s"]
    return {
        "variant": "(forecast)" if row["forecast"] else row["variant"],
        "workers": row["workers"],
        "steps/s": cell_of(number, speed, about, marks(row)),
        "speed-up": cell_of(_ratio, row["speedup"], about),
        "of ideal": cell_of(percent, row["efficiency"], about),
        "sample": cell_of(percent, row["sample_share"]),
        "learn": cell_of(percent, row["learn_share"]),
        "send": cell_of(percent, row["sync_share"]),
        "start-up": cell_of(duration, row["startup_time_s"]),
    }


def _learning(row: Row) -> Row:
    return {
        "variant": row["variant"],
        "seeds": row["seeds"],
        "envs": row["num_envs"],
        "steps/round": row["steps_per_round"],
        "updates": cell_of(number, row["gradient_steps"]),
        "auc": cell_of(number, row["auc"]),
        "train return": cell_of(number, row["train_return"]),
        "final return": cell_of(number, row["final_return"]),
    }


def _target(row: Row) -> Row:
    known = row["reached"] is not None
    over, bound = "≥" if known and row["reached"] < row["seeds"] else "", BOUNDS[row["bound"]]
    return {
        "variant": row["variant"],
        "reached": f"{row['reached']}/{row['seeds']}" if known else None,
        "steps": cell_of(number, row["steps_to_target"], over),
        "time": cell_of(duration, row["time_to_target_s"], over, marks(row)),
        "speed-up": cell_of(_ratio, row["target_speedup"], bound),
        "throughput": cell_of(_ratio, row["throughput_factor"]),
        "sample efficiency": cell_of(_ratio, row["sample_efficiency_factor"], bound),
    }
