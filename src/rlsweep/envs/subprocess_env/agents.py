"""What the adapters of envs with many agents share.

Their ``reset`` and ``step`` give reports, and whether the whole episode is over. A report is
(agent, observation, reward, terminated, truncated, info), and its reward is all that the agent got
since its last. ``step`` takes an action for each agent whose report was neither terminated nor
truncated. An agent that ends without ever having seen anything has None for an observation.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .gym_compat import UnsupportedEnvError, describe

NAN_REMEDY = (
    "Look for a division by zero, the log or root of a negative number, or a runaway value."
)


class AgentsAdapter:
    many_agents = True

    def __init__(self, inner: Any) -> None:
        self.inner, self.metadata = inner, dict(getattr(inner, "metadata", {}))
        parameters = inspect.signature(inner.reset).parameters.values()
        self._takes_seed = any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters)
        self._live: dict[Any, Any] = {}  # The last observation of each that has been asked to act.
        self._owed: dict[Any, float] = {}

    def reset(self, seed: int | None) -> Any:
        self._live, self._owed = {}, {}
        return self._begin(self.inner.reset(seed=seed) if self._takes_seed else self.inner.reset())

    def agent_spaces(self) -> list[Any]:
        kinds = ("observation_space", "action_space")
        return [(str(a), *(self._space(kind, a) for kind in kinds)) for a in self._names()]

    def takes_turns(self) -> bool:
        """As far as a reset shows."""
        return False

    def truncate(self) -> list[Any]:
        """A last report for each agent that is still in the game."""
        return [self._report(agent, self._view(agent), False, True) for agent in self._in_game()]

    def render(self) -> Any:
        return self.inner.render() if hasattr(self.inner, "render") else None

    def close(self) -> None:
        if hasattr(self.inner, "close"):
            self.inner.close()

    def _begin(self, result: Any) -> Any:
        """The first reports, from what the env's reset returned."""
        raise NotImplementedError

    def _view(self, agent: Any) -> Any:
        """What an agent sees outside its turn, if the env can say."""
        return None

    def _in_game(self) -> list[Any]:
        return list({**self._live, **self._owed})

    def _names(self) -> list[Any]:
        for name in ("possible_agents", "observation_spaces", "_agent_ids"):
            if listed := getattr(self.inner, name, None):
                return sorted(listed, key=str) if isinstance(listed, set) else list(listed)
        self.reset(0)
        return list({**dict.fromkeys(getattr(self.inner, "agents", ())), **self._live})

    def _space(self, name: str, agent: Any) -> Any:
        """PettingZoo has a method. RLlib has another, a dict, or one space for all."""
        own = getattr(self.inner, name, None)
        method = own if callable(own) else getattr(self.inner, f"get_{name}", None)
        try:
            listed = getattr(self.inner, f"{name}s", None) if method is None else None
            space = method(agent) if method else listed[agent] if listed else own
        except KeyError:
            space = None
        if space is None:
            raise UnsupportedEnvError(
                f"the env has no {name} for agent {agent!r}.",
                f"Define `{name}(self, agent)`, or set self.{name}s to a dict with every agent's.",
            )
        return describe(space)

    def _pay(self, agent: Any, reward: Any) -> None:
        try:
            number = float(reward if type(reward) in (int, float) else np.asarray(reward).item())
        except (TypeError, ValueError):
            cause = f"the reward of agent {agent!r} is {reward!r:.50}, not a number."
            raise UnsupportedEnvError(
                cause, "Give one float, on every path through step."
            ) from None
        if not math.isfinite(number):
            raise UnsupportedEnvError(f"the reward of agent {agent!r} is {number}.", NAN_REMEDY)
        self._owed[agent] = self._owed.get(agent, 0.0) + number

    def _report(
        self, agent: Any, seen: Any, terminated: bool, truncated: bool, info: Any = None
    ) -> Any:
        if terminated or truncated:
            last = self._live.pop(agent, None)
            seen = last if seen is None else seen
        else:
            self._live[agent] = seen
        return agent, seen, self._owed.pop(agent, 0.0), terminated, truncated, info or {}


def by_agent(name: str, values: Any) -> Mapping[Any, Any]:
    if not isinstance(values, Mapping):
        cause = f"{name} is {values!r:.50}, not a dict."
        raise UnsupportedEnvError(cause, "With many agents, it has an entry for each by its name.")
    return values


def first_result(result: Any) -> tuple[Mapping[Any, Any], Mapping[Any, Any]]:
    """Observations and infos. Older releases' reset gave only the former."""
    seen, infos = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
    return by_agent("the observations that reset returned", seen), by_agent("infos", infos or {})


def step_result(result: Any) -> list[Mapping[Any, Any]]:
    """Observations, rewards, terminations, truncations and infos."""
    names = ("observations", "rewards", "terminations", "truncations", "infos")
    if not isinstance(result, (tuple, list)) or len(result) not in (4, 5):
        remedy = f"Return five dicts by agent: {', '.join(names)}."
        raise UnsupportedEnvError(f"step returned {result!r:.50}.", remedy)
    if len(result) == 4:  # In older releases, an end was one flag.
        result = (*result[:3], {}, result[3])
    return [by_agent(name, values) for name, values in zip(names, result)]
