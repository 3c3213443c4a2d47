"""A vector env, whatever its autoreset mode, behind the methods of a single one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array

from rlsweep.envs.faults import BuildError
from rlsweep.envs.guest.kinds import comes_from

DEFAULT_BLOCK = 16


def is_vector_env(made: Any) -> bool:
    return isinstance(made, gym.vector.VectorEnv) or comes_from(made, "envpool")


class Block(gym.Env):
    """Its spaces are those of one env, while reset and step pass batches.

    ``step`` adds a sixth value: the last observation and info of each env that ended and has been
    reset already. It is None if such envs are reset by the next step, which ignores their action.
    ``rebuild`` makes the env anew from a seed, for one that takes it only then.
    """

    def __init__(self, vector: Any, rebuild: Callable[[int], Any] | None, resizable: bool) -> None:
        self.vector, self._rebuild, self.resizable = vector, rebuild, resizable
        if comes_from(vector, "envpool") and (rebuild is None or vector.is_async):
            raise BuildError(
                "env",
                "an EnvPool env must get its seed when it is made, and step all its envs at once.",
                "Write `def make(num_envs, seed)`, and pass both but no batch_size to "
                "envpool.make_gymnasium.",
            )
        self.size = int(getattr(vector, "num_envs", 0) or len(vector))
        for name in ("observation_space", "action_space"):
            setattr(self, name, getattr(vector, f"single_{name}", getattr(vector, name)))
        self.metadata = dict(vector.metadata)
        # SyncVectorEnv's metadata is shared with every other one over the same class.
        mode = getattr(vector.unwrapped, "autoreset_mode", self.metadata.get("autoreset_mode"))
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._masks = _mask_method(vector)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if self._rebuild is not None and seed is not None:
            self.vector.close()
            self.vector = self._rebuild(seed)
            self._masks = _mask_method(self.vector)
        seen, infos = self.vector.reset() if self._is_pool else self.vector.reset(seed=seed)
        return seen, self._with_masks(infos)

    def step(self, action: Any) -> Any:
        seen, rewards, terminated, truncated, infos = self.vector.step(action)
        if self._mode is AutoresetMode.NEXT_STEP:
            return seen, rewards, terminated, truncated, self._with_masks(infos), None
        ended = np.flatnonzero(done := np.logical_or(terminated, truncated)).tolist()
        if self._mode is AutoresetMode.SAME_STEP:
            last = {n: (infos["final_obs"][n], info_at(infos["final_info"], n)) for n in ended}
        else:
            last = {n: (part_at(seen, n), info_at(infos, n)) for n in ended}
            if ended:
                rewards, terminated, truncated = map(np.array, (rewards, terminated, truncated))
                seen, fresh = self.vector.reset(options={"reset_mask": done})
                infos = [info_at(fresh if n in last else infos, n) for n in range(self.size)]
        return seen, rewards, terminated, truncated, self._with_masks(infos), last

    def batched(self, actions: list[Any]) -> Any:
        space = self.action_space
        return concatenate(space, actions, create_empty_array(space, self.size))

    def render(self) -> Any:
        frames = self.vector.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.vector.close()

    def _with_masks(self, infos: Any) -> Any:
        if self._masks is None:
            return infos
        return [info_at(infos, n) | {"action_mask": mask} for n, mask in enumerate(self._masks())]

    @property
    def _is_pool(self) -> bool:
        return comes_from(self.vector, "envpool")


def _mask_method(vector: Any) -> Callable[[], Any] | None:
    """What gives a mask for each env: the vector env's own action_masks, or its copies'."""
    layer = vector
    while not hasattr(type(layer), "action_masks") and isinstance(layer, gym.vector.VectorWrapper):
        layer = layer.env
    if hasattr(type(layer), "action_masks"):
        return layer.action_masks
    has_copies = isinstance(layer, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
    if has_copies and all(layer.call("has_wrapper_attr", "action_masks")):
        return partial(layer.call, "action_masks")
    return None


class FirstOfBlock(gym.Wrapper):
    """One episode at a time, for the check and evaluation. The other envs copy its actions."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        seen, infos = self.env.reset(seed=seed)
        return part_at(seen, 0), info_at(infos, 0)

    def step(self, action: Any) -> Any:
        block: Any = self.env
        seen, rewards, ended, cut, infos, last = block.step(block.batched([action] * block.size))
        observation, info = (last or {}).get(0) or (part_at(seen, 0), info_at(infos, 0))
        return observation, float(rewards[0]), bool(ended[0]), bool(cut[0]), info


def part_at(batch: Any, index: int) -> Any:
    """A copy of one env's observation."""
    if isinstance(batch, Mapping):
        return {key: part_at(part, index) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(part_at(part, index) for part in batch)
    return np.array(batch[index])


def info_at(infos: Any, index: int) -> dict[str, Any]:
    """One env's info. In a batch, ``_key`` says which envs have ``key``."""
    if isinstance(infos, list):
        return infos[index]
    found = {}
    for key, values in infos.items():
        has = infos.get(f"_{key}")
        if not str(key).startswith("_") and (has is None or has[index]):
            if isinstance(values, Mapping):
                found[key] = info_at(values, index)
            elif isinstance(values, list | tuple) or np.ndim(values):
                found[key] = values[index]
    return found
