"""Turning merged data into ``Settings``, or into an error that names the line."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rlsweep import values
from rlsweep.algorithms.base import Derived
from rlsweep.algorithms.registry import ALGORITHMS, AUTO, SUGGESTED
from rlsweep.errors import InputError, InputErrors
from rlsweep.spec import suggestions
from rlsweep.spec.derived import as_layer
from rlsweep.spec.document import Document, KeyPath
from rlsweep.spec.layers import merged
from rlsweep.spec.settings import Settings, switch

M = TypeVar("M", bound=BaseModel)
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_EXAMPLES = {"env": "CartPole-v1", "steps": "100k"}
_OR_DEFAULT = "Change it, or remove it to get the default."
_SHAPES = {
    "bool": ("true or false", "Write one of those."),
    "string": ("text", "Put it in quotes."),
    "dict": (
        "a mapping",
        "Write key: value pairs, indented under it, with a space after each colon.",
    ),
}


class _KeyError(InputError):
    def __init__(self, place: str, key: str, cause: str, remedy: str) -> None:
        super().__init__(place, f"{key} {cause}", remedy)
        self.key = key

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args, self.__dict__


class MissingKeyError(_KeyError):
    pass


class UnknownKeyError(_KeyError):
    @property
    def mistake(self) -> Hashable:
        """It is the same for each algorithm that lacks the key."""
        return self.place, self.key


def algorithm_options(data: Mapping[str, Any], searched: Iterable[str]) -> tuple[str, ...]:
    """Those that auto may choose: with the most of the ``params`` keys. Empty if one is named."""
    if data.get("algorithm") is not None and values.word(data["algorithm"]) != AUTO:
        return ()
    written = data.get("params")
    keys = {key.removeprefix("params.") for key in searched}
    keys |= set(written) if isinstance(written, Mapping) else set()
    known = {name: len(keys & a.params.model_fields.keys()) for name, a in ALGORITHMS.items()}
    return tuple(name for name, count in known.items() if count == max(known.values()))


def settings_from(
    document: Document, defaults: Mapping[str, Any], derived: Mapping[str, Derived]
) -> Settings:
    data = document.data
    if choice := derived.get("algorithm"):
        data = {**data, "algorithm": choice.value}
    algorithm = values.word(data.get("algorithm"))
    known = isinstance(algorithm, str) and algorithm in ALGORITHMS

    def unknown(path: KeyPath) -> tuple[str, str]:
        section = ".".join(map(str, path[:-1]))
        kind = f"a {algorithm.upper()} setting" if section == "params" else "a setting"
        hint = suggestions.for_unknown_key(
            section, str(path[-1]), algorithm if known else SUGGESTED
        )
        return f"is not {kind}.", hint

    errors = InputErrors()
    hints = [unknown((key,))[1] for key in data if key not in Settings.model_fields]
    for key, example in _EXAMPLES.items():
        if data.get(key) is None:
            if not any(suggestions.points_to(key, hint) for hint in hints):
                remedy = f"Add a line such as `{key}: {example}`."
                errors.add(MissingKeyError(document.place(key), key, "is missing.", remedy))
            data = {**data, key: example}
    if not known:
        cause = f"algorithm cannot be {values.shown(data['algorithm'])}."
        remedy = f"Choose from {', '.join([AUTO, *ALGORITHMS])}."
        remedy += " Double DQN is dqn with params.double_q."
        if isinstance(data["algorithm"], list):
            remedy = "To try several, list them under sweep."
        errors.add(InputError(document.place("algorithm"), cause, remedy))
        # Only an algorithm says which params are right.
        algorithm, data = SUGGESTED, {**data, "algorithm": SUGGESTED, "params": {}}

    below = merged(defaults[algorithm], as_layer(derived))
    if data.get("start_from"):
        below = _for_fine_tuning(below)
    if data["env"] == "unity":
        # One player already holds many agents, and the editor allows no second one.
        below = {**below, "num_envs": 1}
    if data.get("network"):
        below = merged(below, {"params": {"normalize_observations": False}})
    full, model = merged(below, data), ALGORITHMS[algorithm].params
    if switch(full.get("evaluation")) == {}:
        full["evaluation"] = below.get("evaluation", {})
    try:
        steps = max(values.count(data["steps"]), 0) or values.MAX_COUNT
    except ValueError:
        steps = values.MAX_COUNT  # It is reported below.
    params = model.model_construct()
    with errors.gathered():
        params = validated(model, full["params"], document, unknown, ("params",), context=steps)
        if data.get("network") and params.normalize_observations:
            cause = "a network of yours gets observations as the env gave them, masks and ids too."
            remedy = "Remove params.normalize_observations, and scale them in its forward."
            raise InputError(document.place("params", "normalize_observations"), cause, remedy)
        params = params.fitted(data.get("params", {}))
    with errors.gathered():
        settings = validated(Settings, {**full, "params": params}, document, unknown, context=steps)
    errors.raise_any()
    return settings


def _for_fine_tuning(defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Default schedules stand at their end: DQN's first epsilon and lr would undo a policy."""
    params = {
        key: value[-1][1]
        if value and isinstance(value, list) and isinstance(value[0], list)
        else value
        for key, value in defaults["params"].items()
    }
    return {**defaults, "params": params}


def validated(
    model: type[M],
    data: Any,
    document: Document,
    unknown: Callable[[KeyPath], tuple[str, str]],
    under: KeyPath = (),
    context: Any = None,
) -> M:
    """``unknown`` gives the cause and remedy for a key that ``model`` lacks."""
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        problems = error.errors()
    # A value fails once for each type that it may have, and what holds it may fail with it.
    by_value = {_written_part(data, problem["loc"]): problem for problem in reversed(problems)}
    holders = {path[:length] for path in by_value for length in range(len(path))}
    errors = InputErrors()
    for problem in (by_value[path] for path in reversed(by_value) if path not in holders):
        path = (*under, *problem["loc"])
        if problem["type"] in ("extra_forbidden", "invalid_key"):
            errors.add(
                UnknownKeyError(document.place(*path), ".".join(map(str, path)), *unknown(path))
            )
        else:
            name, (cause, remedy) = (
                ".".join(p for p in path if isinstance(p, str)),
                _explain(problem),
            )
            errors.add(InputError(document.place(*path), f"{name} {cause}", remedy))
    raise errors.together()


def _written_part(data: Any, path: KeyPath) -> KeyPath:
    for length, part in enumerate(path):
        try:
            holder: Any = data if isinstance(data, Mapping | list) else {}
            data = holder[part]
        except (LookupError, TypeError):
            return path[:length]
    return path


def _explain(problem: Mapping[str, Any]) -> tuple[str, str]:
    kind, given, context = problem["type"], values.shown(problem["input"]), problem.get("ctx", {})
    if kind == "value_error":
        cause, _, remedy = str(context["error"]).partition("\n")
        return cause, remedy or _OR_DEFAULT
    if kind == "missing":
        return "is missing.", "Add it."
    for bound, phrase in _BOUNDS.items():
        if bound in context:
            return f"must be {phrase} {context[bound]:,g}, not {given}.", _OR_DEFAULT
    if isinstance(problem["input"], list):
        return f"takes one value, not {given}.", "To try several values, list them under sweep."
    if kind == "literal_error":
        # No guess: gelu is spelt nearly as relu is, and is another function.
        choices = context["expected"].replace(" or ", ", ").replace("'", "")
        return f"cannot be {given}.", f"Choose from {choices}."
    shape, remedy = _SHAPES.get(kind.partition("_")[0], _SHAPES["dict"])
    return f"must be {shape}, not {given}.", remedy
