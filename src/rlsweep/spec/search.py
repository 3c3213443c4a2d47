"""``search``: the space to explore, and how a winner is confirmed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from rlsweep import values
from rlsweep.errors import InputError, InputErrors
from rlsweep.spec.document import Document, KeyPath
from rlsweep.spec.grid import Group
from rlsweep.spec.layers import lookup, mapping, overlap
from rlsweep.spec.metrics import Metric
from rlsweep.spec.seeds import AutoSeeds, is_auto, read_auto_seeds
from rlsweep.spec.settings import MAX_TRIALS, seed_list
from rlsweep.spec.validation import validated
from rlsweep.spelling import closest, misspelling_of
from rlsweep.values import Count, Model, Positive, Word

KINDS = ("uniform", "log_uniform", "int", "log_int", "choice")


def _fresh_seeds(value: Any) -> int | tuple[int, ...]:
    seeds = seed_list(value)
    return seeds if isinstance(value, list | tuple | range) else len(seeds)


class Confirm(Model):
    top: Positive = 3
    seeds: Annotated[int | tuple[int, ...], BeforeValidator(_fresh_seeds)] = 10


class SearchSettings(Model):
    method: Annotated[Literal["random", "tpe"], Word] = "tpe"
    candidates: Annotated[Positive, Field(le=MAX_TRIALS)] = 20
    objective: Metric = "final_return"
    early_stopping: bool = True
    wait_for_signal: bool | None = None
    """By default true, but a stored search keeps the value that it began with."""
    confirm: Confirm = Confirm()
    seed: Annotated[Count, Field(ge=0)] = 0


@dataclass(frozen=True)
class Dimension:
    """``values`` holds the two bounds, or all the choices."""

    key: str
    kind: str
    values: tuple[Any, ...]
    place: str

    @property
    def samples(self) -> list[Any]:
        """Values that show whether any of the range is valid."""
        if self.kind == "choice" or self.kind.endswith("int"):
            return list(self.values)
        low, high = self.values
        return [low + share * (high - low) for share in (1e-9**0.5, 0.5**0.5, 0.999**0.5)]


@dataclass(frozen=True)
class Search:
    settings: SearchSettings
    space: tuple[Dimension, ...]
    document: Document
    auto_seeds: AutoSeeds | None
    """With it, ``confirm.seeds`` is the most that a finalist gets."""


def read_search(
    document: Document, groups: list[Group], fixed: list[str], errors: InputErrors
) -> Search:
    """Axes of the grid join the space as choices, and keys in ``fixed`` leave it."""
    document = mapping(
        document, "search", "search: {space: {params.lr: {log_uniform: [1e-5, 1e-2]}}}"
    )
    under = Document({}, document.origin, {("search", *p): at for p, at in document.places.items()})

    def unknown(path: KeyPath) -> tuple[str, str]:
        known = Confirm.model_fields if len(path) > 2 else [*SearchSettings.model_fields, "space"]
        return "is not a search setting.", closest(str(path[-1]), known)

    rest = {key: value for key, value in document.data.items() if key != "space"}
    auto = None
    if is_auto(lookup(rest, "confirm.seeds")):
        with errors.gathered():
            written = document.child("confirm").child("seeds")
            auto = read_auto_seeds(written, "search", "confirm", "seeds")
        if auto and auto.by is not None:
            cause = "the finalists of a search are compared on its objective."
            errors.add(InputError(auto.place, cause, "Remove by, and set search.objective."))
        rest["confirm"] = {**rest["confirm"], "seeds": auto.max if auto else Confirm().seeds}
    settings = SearchSettings()
    with errors.gathered():
        settings = validated(SearchSettings, rest, under, unknown, ("search",))
    if groups[0].name is not None:
        remedy = "Give each group an experiment file of its own."
        errors.add(InputError(document.origin, "a search cannot be combined with groups.", remedy))
    if not document.data.get("space"):
        remedy = "Add one, such as space: {params.lr: {log_uniform: [1e-5, 1e-2]}}."
        if not misspelling_of("space", [str(key) for key in rest]):
            errors.add(InputError(document.place("space"), "the search has no space.", remedy))
        return Search(settings, (), document, auto)
    given = mapping(document.child("space"), "search.space", "params.lr: {...}")
    space = _dimensions(given, "", errors)
    for key, options in groups[0].axes.items():
        for dimension in space:
            if overlap(key, dimension.key):
                cause = f"{dimension.key} is searched here and swept at {options[0].origin}."
                errors.add(InputError(dimension.place, cause, "Remove one."))
        space.append(Dimension(key, "choice", tuple(o.data for o in options), options[0].origin))
    free = [d for d in space if not any(overlap(d.key, key) for key in fixed)]
    if not free and (space or not errors.found):
        raise InputError(document.origin, "--set fixes every searched key.", "Leave one free.")
    return Search(settings, tuple(free), document, auto)


def check_dimension(
    dimension: Dimension, build: Callable[[Any], object], errors: InputErrors
) -> None:
    """A range that is only partly valid is allowed: its invalid candidates count as bad.

    ``build`` makes a candidate from a value. It also meets the file's other ``errors``.
    """

    def refusal(value: Any) -> InputError | None:
        met = InputErrors()
        with met.gathered():
            build(value)
        return next((error for key, error in met.found.items() if key not in errors.found), None)

    first, *others = map(refusal, dimension.samples)
    if first and all(others):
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


def _dimensions(space: Document, prefix: str, errors: InputErrors) -> list[Dimension]:
    found: list[Dimension] = []
    for name, value in space.data.items():
        if name == "params" and isinstance(value, Mapping):
            found += _dimensions(space.child(name), "params.", errors)
        else:
            with errors.gathered():
                found.append(_dimension(f"{prefix}{name}", value, space.place(name)))
    for index, dimension in enumerate(found):
        if any(dimension.key == other.key for other in found[:index]):
            cause = f"{dimension.key} is searched twice."
            errors.add(InputError(dimension.place, cause, "Keep one."))
    return found


def _dimension(key: str, value: Any, place: str) -> Dimension:
    if isinstance(value, list | tuple | range):
        value = {"choice": list(value)}  # As under `sweep`.
    if not isinstance(value, Mapping) or len(value) != 1:
        remedy = f"Write it like {{uniform: [0.9, 0.999]}}. The kinds are {', '.join(KINDS)}."
        raise InputError(place, f"{key} needs one kind of range.", remedy)
    [(written, given)] = value.items()
    kind, given = values.word(str(written)), values.listed(given)
    if kind not in KINDS:
        raise InputError(place, f"{written} is not a kind of range.", closest(kind, KINDS))
    if kind == "choice":
        if not given or len({repr(choice) for choice in given}) < len(given):
            raise InputError(place, f"{key} needs choices that differ.", "List each once.")
        return Dimension(key, kind, tuple(given), place)
    if len(given) != 2:
        raise InputError(place, f"{key} needs two bounds.", f"Write {{{kind}: [low, high]}}.")
    try:
        low, high = map(values.count if kind.endswith("int") else values.number, given)
    except ValueError as error:
        cause, _, remedy = str(error).partition("\n")
        raise InputError(place, f"a bound of {key} {cause}", remedy) from None
    if low >= high:
        remedy = (
            f"Write [{high:g}, {low:g}]."
            if low > high
            else "Widen it, or set the key outside search."
        )
        raise InputError(place, f"the lower bound of {key} is not below the upper one.", remedy)
    if kind.startswith("log") and low <= 0:
        remedy = f"Start above 0, or use {kind.removeprefix('log_')}."
        raise InputError(place, f"the log range of {key} reaches zero.", remedy)
    return Dimension(key, kind, (low, high), place)
