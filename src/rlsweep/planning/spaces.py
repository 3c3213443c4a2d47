"""Whether an algorithm can produce an env's actions, and whether one policy fits two envs."""

import math
from dataclasses import replace

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvFacts
from rlsweep.envs.spaces import ActionCodec, Role
from rlsweep.envs.spaces.observations import Part, key_name
from rlsweep.errors import InputError
from rlsweep.networks.multi_policy import MultiPolicy
from rlsweep.networks.policy import Policy
from rlsweep.spec.experiment import Variant

Spaces = ResolvedEnv | Policy
_ROLES = "the list of roles"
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
    if (_ROLES in one) != (_ROLES in other):
        this, that = (
            f"one for each of {d[_ROLES]}" if _ROLES in d else "one for all" for d in (one, other)
        )
        return f"the policies are {this} {where}, but {that} {where_else}"
    for name in {**one, **other}:
        this, that = one.get(name, "absent"), other.get(name, "absent")
        if this != that:
            return f"{name} is {this} {where}, but {that} {where_else}"
    if list(one) != list(other):
        return f"the order is {', '.join(one)} {where}, but {', '.join(other)} {where_else}"
    return None


def require_actions_of_roles(variant: Variant, env: ResolvedEnv) -> None:
    """The env's facts speak only of its first role."""
    for role in env.roles[1:]:
        codec = role.actions
        own = replace(env.facts, name=f"the role {role.name}", action_space=_actions(codec))
        require_actions(
            variant, replace(own, action_kind=codec.kind, bounded_actions=codec.is_bounded)
        )


def _described(spaces: Spaces | Role) -> dict[str, str]:
    if isinstance(spaces, ResolvedEnv | MultiPolicy) and len(roles := spaces.padding.roles) > 1:
        found = {
            "the list of agents": ", ".join(spaces.padding.agents),
            _ROLES: ", ".join("+".join(role.agents) for role in roles),
        }
        for role in roles:
            own = _described(role).items()
            found |= {f"for {role.agents[0]}, {name}": text for name, text in own}
        return found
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
