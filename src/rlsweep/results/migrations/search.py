"""``search.json`` of an older folder."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rlsweep.errors import InputError
from rlsweep.results.records import SweepRecord
from rlsweep.results.search import SearchRecord
from rlsweep.spec.document import parse
from rlsweep.spec.experiment import Experiment
from rlsweep.spec.layers import lookup


def lifted_search(
    stored: SearchRecord, sweep: SweepRecord, experiment: Experiment, defaults: Mapping[str, Any]
) -> SearchRecord:
    """For a search of the same space as the experiment's.

    Format 1 has the seed only in the file's text, and the values only once validated.
    """
    if stored.seed is not None or _written_seed(sweep.experiment) != _written_seed(experiment.text):
        return stored
    assert experiment.search is not None
    proposed = [_as_proposed(experiment, defaults, c.settings) for c in stored.candidates]
    return stored.model_copy(update={"seed": experiment.search.settings.seed, "proposed": proposed})


def _written_seed(text: str) -> Any:
    return lookup(parse(text, "the experiment").data, "search.seed") or 0


def _as_proposed(
    experiment: Experiment, defaults: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """With each choice spelt as the file spells it: ``2k`` for 2000."""
    assert experiment.search is not None
    values = dict(settings)
    for dimension in (d for d in experiment.search.space if d.kind == "choice"):
        for choice in dimension.values:
            with suppress(InputError):
                chosen = {**values, dimension.key: choice}
                variant = experiment.candidate("", chosen, defaults)
                if variant.swept[dimension.key] == settings[dimension.key]:
                    values = chosen
    return values
