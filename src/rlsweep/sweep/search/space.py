"""Candidates as variants, and the checks that a search must pass before it starts."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from rlsweep.errors import InputError
from rlsweep.planning.trials import PlannedVariant
from rlsweep.spec.document import Document
from rlsweep.spec.experiment import Experiment, Variant
from rlsweep.spec.metrics import require_recorded, require_target
from rlsweep.spec.search import Dimension
from rlsweep.spec.settings import MAX_TRIALS
from rlsweep.sweep.search.schedule import fresh_seeds


def candidate_variant(
    experiment: Experiment, defaults: Mapping[str, Any], name: str, values: Mapping[str, Any]
) -> Variant:
    assert experiment.search is not None
    places = {dimension.key: dimension.place for dimension in experiment.search.space}
    chosen = {key: Document(value, places[key]) for key, value in values.items()}
    return replace(experiment.variant(experiment.groups[0], chosen, defaults), name=name)


def check_search(
    experiment: Experiment, defaults: Mapping[str, Any], baseline: PlannedVariant
) -> None:
    search, settings = experiment.search, baseline.settings
    assert search is not None
    for dimension in search.space:
        _check_dimension(experiment, defaults, dimension)
    objective, place = search.settings.objective, search.document.place("objective")
    require_recorded(objective, settings, place)
    require_target(objective, baseline.target_return, place)
    fresh = fresh_seeds(search, settings)
    if seen := sorted(set(fresh) & set(settings.seeds)):
        cause = f"the search itself runs on seed {seen[0]}, so that seed cannot confirm it."
        raise InputError(search.document.place("confirm", "seeds"), cause, "Give a count instead.")
    options = search.settings
    trials = options.candidates * len(settings.seeds) + (options.confirm.top + 1) * len(fresh)
    if trials > MAX_TRIALS:
        cause = f"this makes {trials:,} trials, and the limit is {MAX_TRIALS:,}."
        raise InputError(
            search.document.place("candidates"), cause, "Use fewer candidates or seeds."
        )
    if find_spec("optuna") is None:
        remedy = "Install it: pip install optuna"
        raise InputError(search.document.origin, "a search needs Optuna.", remedy)


def _check_dimension(
    experiment: Experiment, defaults: Mapping[str, Any], dimension: Dimension
) -> None:
    """A range that is only partly valid is allowed: its invalid candidates count as bad."""
    errors = []
    for value in (probes := _probes(dimension)):
        try:
            candidate_variant(experiment, defaults, "", {dimension.key: value})
        except InputError as error:
            errors.append(error)
    if len(errors) == len(probes):
        first = errors[0]
        whole = "whole number" in first.cause and dimension.kind.endswith("uniform")
        raise InputError(
            dimension.place, first.cause, "Use int or log_int." if whole else first.remedy
        )
    if dimension.key != "num_envs" and not dimension.key.startswith("params."):
        raise InputError(
            dimension.place,
            f"{dimension.key} cannot vary in a search, whose candidates must be comparable.",
            "Search over params.* and num_envs, and give this key one value.",
        )


def _probes(dimension: Dimension) -> list[Any]:
    if dimension.kind == "choice" or dimension.kind.endswith("int"):
        return list(dimension.values)
    low, high = dimension.values
    return [low + share * (high - low) for share in (1e-9**0.5, 0.5**0.5, 0.999**0.5)]
