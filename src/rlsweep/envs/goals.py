"""A goal env's goals within encoded observations, and the rewards that other goals would bring."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.env_adapter import remote_of
from rlsweep.envs.spaces import ObservationCodec
from rlsweep.envs.subprocess_env.goal_methods import GoalMethods

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


@dataclass(frozen=True)
class GoalFacts:
    """How hindsight replay can call a goal env's methods."""

    problem: str | None = None
    """Why it cannot. It follows "since"."""
    has_terminated: bool = False
    batched: list[str] = field(default_factory=list)
    """The methods that give for a batch what they give for each of its rows."""
    info_shapes: dict[str, list[int]] = field(default_factory=dict)
    """The keys of an info that they read."""

    @property
    def info_size(self) -> int:
        return sum(map(math.prod, self.info_shapes.values()))

    def encode_info(self, info: Any) -> np.ndarray:
        """``[info_size]``, with NaN for a key that is missing."""
        values = [
            np.broadcast_to((info or {}).get(key, np.nan), shape).astype(np.float32)
            for key, shape in self.info_shapes.items()
        ]
        return np.concatenate([np.zeros(0, np.float32), *values], axis=None)

    def decode_infos(self, rows: np.ndarray) -> list[dict[str, Any]]:
        if not self.info_shapes:
            return [{}] * len(rows)
        infos, start = [dict[str, Any]() for _ in rows], 0
        for key, shape in self.info_shapes.items():
            values = rows[:, start : (start := start + math.prod(shape))].astype(float)
            shaped = values.reshape(len(rows), *shape)
            for row in np.flatnonzero(~np.isnan(values[:, 0])).tolist():
                infos[row][key] = shaped[row]
        return infos


def goal_methods(env: gym.Env) -> Callable[..., Any]:
    """Calls a method of GoalMethods by its name, in the interpreter that has the env's own."""
    local, remote = GoalMethods(env), remote_of(env)
    if remote and not local.offered():
        return partial(remote.ask, "goals")
    return lambda method, *arguments: getattr(local, method)(*arguments)


def differ(rewards: np.ndarray, computed: np.ndarray) -> np.ndarray:
    """By more than goals that are kept as float32 can explain."""
    return ~np.isclose(rewards, computed, rtol=1e-3, atol=1e-5)


class GoalCodec:
    """Raises ValueError, with the reason, if an achieved goal cannot stand for a desired one."""

    def __init__(self, observations: ObservationCodec) -> None:
        self._floats, found, start = observations.floats, {}, 0
        for part in observations.parts:
            if part.kind != "image":
                found[part.path] = part, slice(start, start := start + int(np.prod(part.shape)))
        if (ACHIEVED,) not in found or (DESIRED,) not in found:
            raise ValueError("its goals are images or nested spaces")
        (self._part, self._achieved), (other, self._desired) = found[ACHIEVED,], found[DESIRED,]
        if any(getattr(self._part, k) != getattr(other, k) for k in ("shape", "sizes", "starts")):
            raise ValueError(f"{ACHIEVED} and {DESIRED} have unlike spaces")

    def achieved(self, rows: np.ndarray) -> np.ndarray:
        """A view ``[rows, size]``."""
        return self._floats(rows)[:, self._achieved]

    def desired(self, rows: np.ndarray) -> np.ndarray:
        return self._floats(rows)[:, self._desired]

    def decode(self, goals: np.ndarray) -> np.ndarray:
        """A copy with the shape and the dtype that the env gives them."""
        part = self._part
        values = goals + part.starts if part.starts else goals
        return values.astype(part.dtype).reshape(len(goals), *part.shape)
