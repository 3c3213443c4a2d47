"""From an action that an env was given back to the one that a policy would have to choose."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.single import layers
from rlsweep.envs.spaces import ActionCodec
from rlsweep.evaluation.baselines.actions import IllegalActionError
from rlsweep.evaluation.baselines.own_env import beneath_wrappers


def encoded(codec: ActionCodec, action: Any) -> np.ndarray:
    """The inverse of ``codec.decode``."""
    if codec.kind == "mixed":
        internal = np.zeros(codec.width, np.float32)
        for key, (child, at) in zip(codec.keys or range(codec.width), codec.placed, strict=False):
            internal[at] = encoded(child, action[key])
        return internal
    values = np.ravel(action)
    if codec.kind == "box":
        centre, gain, _, _ = codec.box_map
        return ((values - centre) / np.where(gain, gain, 1)).astype(np.float32)
    choices = values.astype(np.int64) - codec.starts
    return choices[0] if codec.kind == "discrete" else choices


class OwnActions:
    """Undoes the action wrappers that a rule acts beneath. They have no inverse of their own."""

    def __init__(self, env: gym.Env, outer: ActionCodec) -> None:
        with beneath_wrappers(env) as own:
            self.space = own.action_space
            self._wrappers: Sequence[gym.ActionWrapper] = [
                layer
                for layer in layers(env)
                if isinstance(layer, gym.ActionWrapper) and "action" in vars(layer)
            ]
        self.codec, self._outer = ActionCodec.from_space(self.space), outer
        self._choices = None
        if self._wrappers and outer.kind == "discrete":
            self._choices = np.array([self._passed(n) for n in range(outer.outputs)])

    def encoded(self, action: Any) -> np.ndarray:
        """The policy's action for one of the env's own. Among choices it is the nearest."""
        own, outer = encoded(self.codec, action), self._outer
        if not self._wrappers:
            return own
        if self._choices is not None:
            distances = np.square(self._choices - own).reshape(outer.outputs, -1).sum(axis=1)
            if self.codec.kind == "box" or not distances.min():
                return np.asarray(distances.argmin(), np.int64)
        elif outer.kind == self.codec.kind == "box" and outer.width == self.codec.width:
            for guess in (own, encoded(outer, action)):  # Rescaled, or only clipped.
                if np.allclose(self._passed(guess), own, atol=1e-4):
                    return guess
        names = ", ".join(type(wrapper).__name__ for wrapper in self._wrappers)
        raise IllegalActionError(
            f"no action of a policy is known to become that under {names}",
            "Apply the wrapper in an env factory, so that the demonstrator acts through it too",
        )

    def _passed(self, internal: Any) -> np.ndarray:
        action = self._outer.decode(internal)
        for wrapper in self._wrappers:
            action = wrapper.action(action)
        return encoded(self.codec, action)
