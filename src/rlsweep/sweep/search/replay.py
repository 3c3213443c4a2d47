"""The candidates that a folder's search has already proposed, so that none is trained twice."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rlsweep.errors import InputError
from rlsweep.results.records import SweepRecord
from rlsweep.results.search import SearchRecord
from rlsweep.spec.document import parse
from rlsweep.spec.layers import lookup
from rlsweep.spec.search import Dimension
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.search.space import candidate_variant

_SHAPE = {"method", "objective", "space", "rungs"}


def stored_proposals(
    plan: Plan, search: SearchRecord, stored: SearchRecord | None, sweep: SweepRecord | None
) -> list[dict[str, Any]]:
    """By candidate number. There are none if ``stored`` is another search than ``search``."""
    if stored is None or sweep is None:
        return []
    if stored.model_dump_json(include=_SHAPE) != search.model_dump_json(include=_SHAPE):
        return []
    if stored.seed is not None:
        return list(stored.proposed) if stored.seed == search.seed else []
    # Format 1 has the seed only in the file's text, and the values only once validated.
    if _written_seed(sweep.experiment) != _written_seed(plan.experiment.text):
        return []
    assert plan.experiment.search is not None
    space = plan.experiment.search.space
    return [_as_proposed(plan, space, candidate.settings) for candidate in stored.candidates]


def _written_seed(text: str) -> Any:
    return lookup(parse(text, "the experiment").data, "search.seed") or 0


def _as_proposed(
    plan: Plan, space: tuple[Dimension, ...], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """With each choice spelt as the file spells it: ``2k`` for 2000."""
    values = dict(settings)
    for dimension in (dimension for dimension in space if dimension.kind == "choice"):
        for choice in dimension.values:
            with suppress(InputError):
                chosen = {**values, dimension.key: choice}
                variant = candidate_variant(plan.experiment, plan.defaults, "", chosen)
                if variant.swept[dimension.key] == settings[dimension.key]:
                    values = chosen
    return values
