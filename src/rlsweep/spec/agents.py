"""The settings ``roles`` and ``sides``, each of which sorts an env's agents into groups."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from rlsweep import values


def _agents(group: Any) -> tuple[str, ...]:
    agents = () if group is None else tuple(values.listed(group))
    if not agents or not all(isinstance(agent, str | int) for agent in agents):
        raise ValueError(
            f"has {values.shown(group)} where agents' names belong.\nWrite them like [a, b]."
        )
    return tuple(map(str, agents))


def _choice(value: Any, choices: tuple[str, ...], example: str) -> str:
    if (word := values.word(value)) not in choices:
        remedy = f"Choose from {', '.join(choices)}, or list the agents: {example}."
        raise ValueError(f"cannot be {values.shown(value)}.\n{remedy}")
    return str(word)


def _roles(value: Any) -> Any:
    if isinstance(value, Mapping) and value:
        return {str(name): _agents(group) for name, group in value.items()}
    return _choice(value, ("auto", "shared", "separate"), "{keeper: [a], striker: [b, c]}")


def _sides(value: Any) -> Any:
    if isinstance(value, list | tuple) and value:
        return tuple(map(_agents, value))
    return _choice(value, ("auto", "one", "separate"), "[[a, b], [c, d]]")


Roles = Annotated[str | dict[str, tuple[str, ...]], BeforeValidator(_roles)]
Sides = Annotated[str | tuple[tuple[str, ...], ...], BeforeValidator(_sides)]
