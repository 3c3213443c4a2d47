"""Which settings shape a trial's training, and which only its scores.

Stored trials are found by a hash of these. A setting that a release added counts only where it
differs from its original value, so neither a new setting nor a new default changes an id.
"""

from typing import Any

from rlsweep.spec.defaults import original_values
from rlsweep.spec.settings import Settings

_NOT_TRAINING = {
    *("steps", "seeds", "target_return", "evaluation", "record_info"),
    *("resources", "recovery", "track", "env_python"),
    # These count as what they resolve to.
    *("env", "imports", "files", "engine", "start_from"),
}


def training_record(settings: Settings) -> dict[str, Any]:
    """The settings that shape training."""
    original = original_values(settings.algorithm)
    written = _changed(settings.as_written(), original)
    written["params"] = _changed(written["params"], original["params"])
    return {key: value for key, value in written.items() if key not in _NOT_TRAINING}


def later_options(settings: Settings) -> dict[str, Any]:
    """Those of them that a release added, beside ``params``. Some of them change the env."""
    added = original_values(settings.algorithm).keys() - {"params"}
    return {key: value for key, value in training_record(settings).items() if key in added}


def evaluation_record(settings: Settings, scoring: str | None = None) -> dict[str, Any]:
    """The settings that shape a trial's scores but not its training, and its ``scoring``."""
    written = settings.as_written()
    if evaluation := written["evaluation"]:
        evaluation = _changed(evaluation, original_values(settings.algorithm)["evaluation"])
        evaluation |= {"scoring": scoring} if scoring else {}
    return {"evaluation": evaluation, "record_info": written["record_info"]}


def _changed(written: dict[str, Any], original: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in written.items() if value != original.get(key, ...)}
