"""Whether an algorithm can produce an env's actions, and whether one policy fits two envs."""

import math

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvFacts
from rlsweep.envs.spaces import ActionCodec
from rlsweep.envs.spaces.observations import Part, key_name
from rlsweep.errors import InputError
from rlsweep.networks.policy import Policy
from rlsweep.spec.experiment import Variant

Spaces = ResolvedEnv | Policy
_SPACES = {"discrete": "Discrete", "multi_discrete": "MultiDiscrete", "box": "Box", "mixed": "Dict"}


def require_actions(variant: Variant, facts: EnvFacts) -> None:
    name, place = variant.settings.algorithm, variant.place("algorithm")
    algorithm, theirs = ALGORITHMS[name], f"those of {facts.name} are {facts.action_space}"
    if facts.action_kind not in algorithm.actions:
        needed = " or ".join(_SPACES[kind] for kind in algorithm.actions)
        able = [other for other, known in ALGORITHMS.items() if facts.action_kind in known.actions]
        raise InputError(
            place,
            f"{name.upper()} needs {needed} actions, but {theirs}.",
            f"Use `algorithm: {'` or `'.join(able)}`, or give the env a {needed} action space.",
        )
    if algorithm.needs_bounds and not facts.bounded_actions:
        raise InputError(
            place,
            f"{name.upper()} needs actions with bounds, but {theirs}.",
            "Give the env's action Box a finite low and high, or use `algorithm: ppo`.",
        )


def require_same_spaces(
    variant: Variant, trains: ResolvedEnv, scores: ResolvedEnv, section: str = "evaluation"
) -> None:
    found = space_difference(trains, scores, "in training", f"in {section}")
    if not found and trains.observations.mask_size != scores.observations.mask_size:
        where = "training" if trains.observations.mask_size else section
        found = f"there is an action mask only in {where}"
    if found:
        keys = ("env_config", "wrappers", "max_episode_steps")
        raise InputError(
            variant.place(*(f"{section}.{key}" for key in keys)),
            f"one policy cannot act in both envs: {found}.",
            f"Give both the same spaces. {section}.wrappers replaces wrappers, so repeat there "
            "those that change observations or actions.",
        )


def space_difference(first: Spaces, second: Spaces, where: str, where_else: str) -> str | None:
    """The first thing that a network would read or produce otherwise, in words."""
    one, other = _described(first), _described(second)
    for name in {**one, **other}:
        this, that = one.get(name, "absent"), other.get(name, "absent")
        if this != that:
            return f"{name} is {this} {where}, but {that} {where_else}"
    if list(one) != list(other):
        return f"the order is {', '.join(one)} {where}, but {', '.join(other)} {where_else}"
    return None


def _described(spaces: Spaces) -> dict[str, str]:
    parts = {key_name(part.path): _observation(part) for part in spaces.observations.parts}
    return parts | {"the action space": _actions(spaces.actions)}


def _observation(part: Part) -> str:
    if part.kind == "one_hot":
        return _choices(part.sizes, part.starts)
    if part.kind == "image":
        pixels = f"{part.dtype} from {part.low:g} to {part.low + 1 / part.scale:g}"
        return f"a camera of shape {part.shape} with {pixels}"
    return f"a Box of shape {part.shape}"


def _actions(codec: ActionCodec) -> str:
    if codec.kind == "mixed":
        names = codec.keys or range(len(codec.children))
        inner = (f"{name}: {_actions(c)}" for name, c in zip(names, codec.children, strict=True))
        return f"({', '.join(inner)})"
    if codec.kind != "box":
        return _choices(codec.sizes, codec.starts)
    low, high = (
        ", ".join(
            f"{open_end if b is None else b:g}" for b in (ends if len(set(ends)) > 1 else ends[:1])
        )
        for ends, open_end in ((codec.low, -math.inf), (codec.high, math.inf))
    )
    return f"{'an integer' if codec.is_integer else 'a'} Box([{low}], [{high}], {codec.shape})"


def _choices(sizes: tuple[int, ...], starts: tuple[int, ...]) -> str:
    if len(sizes) == 1:
        return f"Discrete({sizes[0]}{f', start={starts[0]}' if starts[0] else ''})"
    return f"MultiDiscrete({list(sizes)}{f', start={list(starts)}' if any(starts) else ''})"
