"""Lets a rule see and act beneath the experiment's wrappers, which are there for the network."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import gymnasium as gym

from rlsweep.envs.adapters.single import layers
from rlsweep.envs.loading.factory import OwnObservations


@dataclass
class OwnEnv:
    observation_space: gym.Space
    action_space: gym.Space
    obs: Any = None
    """The latest, or None if no wrapper stands between it and the Sampler."""


@contextmanager
def beneath_wrappers(env: gym.Env) -> Iterator[OwnEnv]:
    """Rewards, time limits, frame skips and noise on actions still apply, as they do to agents."""
    own = OwnEnv(env.observation_space, env.action_space)
    inner = next((layer for layer in layers(env) if isinstance(layer, OwnObservations)), None)
    with ExitStack() as stack:

        def replace(layer: gym.Env, method: str, function: Any) -> None:
            setattr(layer, method, function)
            stack.callback(delattr, layer, method)

        if inner is not None:
            own.observation_space, passed_on = inner.observation_space, inner.observation

            def noted(observation: Any) -> Any:
                own.obs = observation
                return passed_on(observation)

            replace(inner, "observation", noted)
            wrapper: Any
            for wrapper in takewhile(lambda layer: layer is not inner, layers(env)):
                if wrapper.action_space != wrapper.env.action_space:
                    if not isinstance(wrapper, gym.ActionWrapper):
                        break  # Its step cannot be told to leave the action alone.
                    replace(wrapper, "action", lambda action: action)
                    own.action_space = wrapper.env.action_space
        yield own
