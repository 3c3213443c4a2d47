"""Whether an algorithm can produce an env's actions."""

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.envs.request import EnvFacts
from rlsweep.errors import InputError
from rlsweep.spec.experiment import Variant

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
