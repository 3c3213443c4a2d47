"""Overhears what wrappers ask of the env inside them, which their own results do not show."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.env_adapter import EnvAdapter


class LayerCall(NamedTuple):
    depth: int
    method: str
    result: Any


def overhear(layers: Sequence[Any], heard: Callable[[LayerCall], None]) -> None:
    """``heard`` is told as each layer's reset or step returns, so of the innermost first."""

    def overheard(depth: int, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)  # Gymnasium's own checker reads the signature.
        def call(*arguments: Any, **keywords: Any) -> Any:
            heard(LayerCall(depth, name, result := method(*arguments, **keywords)))
            return result

        return call

    for depth, layer in enumerate(layers):
        for name in ("reset", "step"):
            setattr(layer, name, overheard(depth, name, getattr(layer, name)))


class LostSteps:
    """Finds a wrapper of a many-agent env that steps or resets it, and keeps the outcome back."""

    def __init__(self, env: gym.Env) -> None:
        self.found: tuple[str, str] | None = None
        """A cause and a remedy."""
        bare = env.unwrapped
        layer = getattr(bare.inner, "inner", None) if isinstance(bare, EnvAdapter) else None
        self._layers = []
        while layer is not None and not hasattr(type(layer), "agent_iter"):
            self._layers.append(layer)
            held = vars(layer).get("env")
            layer = held if hasattr(held, "possible_agents") else None
        self._calls: list[list[LayerCall]] = [[] for _ in range(len(self._layers) + 1)]
        if len(self._layers) > 1:
            overhear(self._layers, self._heard)

    def _heard(self, call: LayerCall) -> None:
        inner, self._calls[call.depth + 1] = self._calls[call.depth + 1], []
        if call.depth:
            self._calls[call.depth].append(call)
        methods = [each.method for each in inner]
        if self.found or methods in ([], [call.method]):
            return
        name = type(self._layers[call.depth]).__name__
        if call.method == "step" and "reset" in methods:
            self.found = (
                f"{name} resets the env within step, so an episode's last observations are lost, "
                "and the steps of several episodes may count as one.",
                "Remove that: rlsweep resets the env when every agent has ended.",
            )
        elif not np.isclose(paid := sum(map(_paid, inner)), _paid(call)):
            self.found = (
                f"{name} steps the env on its own within {call.method}, and those steps are lost: "
                f"they paid {paid:g}, but it passed on {_paid(call):g}.",
                "Return the sum of their rewards from step, and stop at an agent's end.",
            )


def _paid(call: LayerCall) -> float:
    rewards = call.result[1] if call.method == "step" else None
    return float(sum(map(np.sum, rewards.values()))) if isinstance(rewards, Mapping) else 0.0
