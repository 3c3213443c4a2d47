"""An env that the user has already built, as a factory of copies that share nothing."""

import random
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.single import layers
from rlsweep.envs.loading.fingerprint import Fingerprint
from rlsweep.envs.loading.objects import CopyError, unpickled
from rlsweep.envs.watchdog import close_env


@dataclass(frozen=True)
class InstanceFactory:
    pickled: bytes

    def __call__(self) -> Any:
        env, generators = self._copy()
        _reseed(generators, None)
        return _SeededCopy(env, generators) if generators and isinstance(env, gym.Env) else env

    def identity(self) -> Any:
        """A copy after a reset, so that playing with the instance leaves its trials alone."""
        env, generators = self._copy()
        _reseed(generators, 0)
        with suppress(Exception):  # The check meets the same fault, and explains it.
            env.reset(seed=0)
        text = Fingerprint(env).text
        close_env(env)
        return text

    def _copy(self) -> tuple[Any, list[Any]]:
        """Gymnasium's own generators come last, since only a played instance has them."""
        env, generators = unpickled(self.pickled)
        for layer in layers(env) if isinstance(env, gym.Env) else ():
            spaces = [getattr(layer, f"{name}_space", None) for name in ("action", "observation")]
            for owner in (layer, *spaces):
                if (own := getattr(owner, "__dict__", {}).get("_np_random")) in generators:
                    generators.append(generators.pop(generators.index(own)))
        return env, generators


def require_faithful_copy(env: Any) -> None:
    """Box2D's and MuJoCo's envs are copied by calling their class again, which loses changes."""
    bare = getattr(env, "unwrapped", env)
    if not isinstance(bare, gym.utils.EzPickle):
        return
    copy: Any = type(bare)(*bare._ezpickle_args, **bare._ezpickle_kwargs)
    close_env(copy)
    for name, value in vars(copy).items():
        is_setting = isinstance(value, int | float | str) or name == "model"
        if is_setting and Fingerprint(value).text != Fingerprint(vars(bare).get(name)).text:
            raise CopyError(f"a copy is built anew, and would lose the change to its {name}")


class _SeededCopy(gym.Wrapper):
    """Every copy has the generators that the instance had, so each episode's seed sets them."""

    def __init__(self, env: gym.Env, generators: list[Any]) -> None:
        super().__init__(env)
        self._generators = generators

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            _reseed(self._generators, seed)
        return self.env.reset(seed=seed, **({} if options is None else {"options": options}))


def _reseed(generators: list[Any], seed: int | None) -> None:
    streams = np.random.SeedSequence(seed).spawn(len(generators))
    for generator, stream in zip(generators, streams, strict=True):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(stream).state
        elif isinstance(generator, random.Random):
            generator.seed(int(stream.generate_state(1)[0]))
        else:
            generator.seed(stream.generate_state(4))
