"""The columns that can rank variants: for ``--rank-by``, ``seeds.by`` and a search's objective.

A column is written with a leading minus where lower is better.
"""

from typing import Annotated, Any

from pydantic import BeforeValidator

from rlsweep import values
from rlsweep.errors import InputError
from rlsweep.spec.settings import Settings
from rlsweep.spelling import closest

RETURNS = ("final_return", "best_return", "train_return", "auc")
# A seed that never reached the target counts at its whole run, which is a lower bound.
WHOLE_RUN = {
    "steps_to_target": "env_steps",
    "time_to_target_s": "train_time_s",
    "gradient_steps_to_target": "gradient_steps",
}
TIMINGS = ("steps_per_s", "train_time_s", "time_to_target_s")
MATCHES = ("match_return", "match_points")
RANKABLE = (*RETURNS, *MATCHES, "success_rate", *WHOLE_RUN, "steps_per_s", "train_time_s")
RECORDED = ("outcome.", "info.")
ON_TRAINING_REWARD = ("train_return", "auc", *WHOLE_RUN)
_OTHER_NAMES = {"area_under_curve": "auc", "time_to_target": "time_to_target_s"}


def column_of(by: str) -> str:
    return by.removeprefix("-")


def reward_free(column: str) -> bool:
    """Whether a figure means the same under any reward."""
    return column == "success_rate" or column.startswith(RECORDED)


def lower_wins(by: str) -> bool:
    return by.startswith("-") or by in ("train_time_s", *WHOLE_RUN)


def require_recorded(by: str, settings: Settings, place: str) -> None:
    """Refuse a column that trials with these settings would not have."""
    column = column_of(by)
    evaluated = column in ("final_return", "best_return", "success_rate", *MATCHES)
    if settings.evaluation is None and (evaluated or column.startswith(RECORDED)):
        raise InputError(place, f"{column} needs evaluation.", "Turn it on, or use train_return.")
    if column.startswith("info.") and (key := column[5:]) not in settings.record_info:
        raise InputError(place, f"{column} is not recorded.", f"Add {key} to record_info.")


def require_target(by: str, target_return: float | None, place: str) -> None:
    if column_of(by) in WHOLE_RUN and target_return is None:
        cause = f"{column_of(by)} needs a target, and the env has no reward_threshold."
        raise InputError(place, cause, "Set target_return to the return that counts as solved.")


def _metric(value: Any) -> str:
    text = value.strip() if isinstance(value, str) else ""
    if text.removeprefix("-").startswith(RECORDED) and not text.endswith("."):
        return text
    column = values.word(column_of(text))
    column = _OTHER_NAMES.get(column, column)
    if column == "test_return":
        raise ValueError("cannot be test_return: the test env chooses nothing.\nUse final_return.")
    if column not in RANKABLE:
        remedy = closest(column, [*RANKABLE, "outcome.NAME", "info.KEY"])
        raise ValueError(f"cannot be {values.shown(value)}.\n{remedy}")
    return f"-{column}" if text.startswith("-") else str(column)


Metric = Annotated[str, BeforeValidator(_metric)]
