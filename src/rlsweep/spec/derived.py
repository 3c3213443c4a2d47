"""Defaults that follow from the task, as a results folder keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rlsweep.algorithms.base import Derived
from rlsweep.envs.request import RandomPlay

_EPISODES = ("episodes", "final_episodes")


@dataclass(frozen=True)
class Derivation:
    """What was derived for one algorithm on one env. For ``auto``, that is the algorithm."""

    task: str
    """A digest of the env's source and options, and of a game's sides."""
    algorithm: str
    group: str | None
    steps: int
    values: dict[str, Derived]
    play: RandomPlay | None = None
    """If a rule asked for it. With it, a later run need not play the env again."""
    derived_for: int | None = None
    """The budget that the values follow from, if they were kept from another."""
    among: str = ""
    """For ``auto``: the algorithms and the kind of env that it chose for."""


def as_layer(derived: Mapping[str, Derived]) -> dict[str, Any]:
    """No other key counts: anyone may have written a folder, and ``imports`` would run code."""
    params = {k.removeprefix("params."): d.value for k, d in derived.items() if "params." in k}
    layer = {"params": params, **{k: d.value for k, d in derived.items() if k == "num_envs"}}
    counts = {k: d.value for k in _EPISODES if (d := derived.get(f"evaluation.{k}"))}
    return layer | ({"evaluation": counts} if counts else {})
