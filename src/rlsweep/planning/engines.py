"""Which engine trains each variant."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import StrictBool, TypeAdapter, ValidationError

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.envs.request import EnvFacts
from rlsweep.errors import InputError
from rlsweep.spec import suggestions
from rlsweep.spec.experiment import Variant
from rlsweep.spec.layers import lookup
from rlsweep.spec.settings import Settings
from rlsweep.spelling import closest

# RLlib accepts any name, and silently ignores many. These are the ones that take effect in the
# stock engine, less those that rlsweep sets itself or that would replace the model.
_SHARED: dict[str, Any] = {
    "grad_clip_by": Literal["value", "norm", "global_norm"],
    "log_level": Literal["DEBUG", "INFO", "WARN", "ERROR"],
    "torch_skip_nan_gradients": StrictBool,
}
RLLIB_SETTINGS: dict[str, dict[str, Any]] = {
    name: algorithm.stock.rllib_settings | _SHARED
    for name, algorithm in ALGORITHMS.items()
    if algorithm.stock
}
_FAST_ONLY = ("env_python", "overlap", "vectorize", "network", "demonstrations", "curriculum")


def choose_engine(
    variants: Sequence[tuple[Variant, EnvFacts]], began_with: str | None
) -> tuple[str, str]:
    """What ``auto`` means for this experiment, and why. A folder keeps what it ``began_with``."""
    blockers = []
    for variant, _ in variants:
        _check_rllib_keys(variant)
        if not variant.settings.rllib:
            continue
        blocker = "the rllib settings need the stock engine"
        if variant.settings.engine == "fast":
            cause = f"the fast engine cannot train this: {blocker}."
            raise InputError(variant.place("engine"), cause, "Set engine to auto or stock.")
        if variant.settings.engine == "auto":
            if began_with == "fast":
                cause = f"this results folder began on the fast engine, but now {blocker}."
                remedy = "Give another --out, or set `engine: stock` to train everything anew."
                raise InputError(variant.place("engine", "rllib", "env"), cause, remedy)
            blockers.append(blocker)
    if blockers:
        return "stock", blockers[0]
    if began_with == "stock":
        return "stock", "this results folder began with it"
    return "fast", "it covers every trial"


def engine_for(variant: Variant, facts: EnvFacts, auto: str) -> str:
    """The engine of one variant, where the experiment's ``auto`` is as given."""
    settings, written = variant.settings, variant.settings.as_written()
    stock = ALGORITHMS[settings.algorithm].stock
    fast_only = [*_FAST_ONLY, *(f"params.{key}" for key in (stock.lacks if stock else ()))]
    lacking = {
        f"algorithm: {settings.algorithm}": stock is None,
        "Dict or Tuple actions": facts.action_kind == "mixed",
        "vector envs": facts.kind == "vector",
        "envs with many agents": facts.kind == "many_agents",
        **{key: lookup(written, key) for key in fast_only if variant.is_written(key)},
        "action masks": settings.action_mask,
    }
    lacks = next((what for what, wanted in lacking.items() if wanted), None)
    if lacks and (settings.engine == "stock" or settings.rllib):
        key = "rllib" if settings.rllib else "engine"
        cause = f"this selects the stock engine, which has no {lacks}."
        remedy = f"Remove {key}, to train on the fast engine"
        if lacks == "action masks":
            remedy += ", or set `action_mask: false` to ignore the env's mask"
        raise InputError(variant.place(key), cause, f"{remedy}.")
    return "fast" if lacks else auto if settings.engine == "auto" else settings.engine


def as_stock(variant: Variant) -> Variant:
    """Without the defaults that only the fast engine heeds, so that the record is true."""
    settings, algorithm = variant.settings, ALGORITHMS[variant.settings.algorithm]
    assert algorithm.stock is not None
    unwritten = (key for key in algorithm.stock.lacks if not variant.is_written(f"params.{key}"))
    params = settings.params.model_copy(update={k: algorithm.original_params[k] for k in unwritten})
    return replace(variant, settings=settings.model_copy(update={"params": params}))


def can_be_stock(algorithm: str, settings: Settings) -> bool:
    """Whether the stock engine has the algorithm and the ``rllib`` keys, if it is asked for."""
    if settings.engine != "stock" and not settings.rllib:
        return True
    return algorithm in RLLIB_SETTINGS and settings.rllib.keys() <= RLLIB_SETTINGS[algorithm].keys()


def _check_rllib_keys(variant: Variant) -> None:
    algorithm = variant.settings.algorithm
    if (known := RLLIB_SETTINGS.get(algorithm)) is None:
        return  # engine_for refuses them.
    for key, value in variant.settings.rllib.items():
        place = variant.place(f"rllib.{key}")
        if key not in known:
            if suggestions.our_name(key, algorithm):
                remedy = suggestions.for_unknown_key("", key, algorithm)
                raise InputError(place, f"rllib.{key} is set by rlsweep.", remedy)
            cause = (
                f"rllib.{key} is not an RLlib {algorithm.upper()} setting that rlsweep passes on."
            )
            raise InputError(place, cause, closest(key, known))
        try:
            TypeAdapter(known[key]).validate_python(value)
        except ValidationError as error:
            remedy = f"{error.errors()[0]['msg']}."
            raise InputError(place, f"rllib.{key} cannot be {value!r}.", remedy) from None
