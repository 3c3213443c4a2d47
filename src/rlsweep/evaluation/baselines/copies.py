"""New copies of a rule, so that nothing which one episode leaves in it reaches the next.

A copy has its own attributes, closure and module globals. Its random generators get new seeds
from NumPy's global one, so that episodes neither repeat each other nor differ between runs.
"""

import io
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from rlsweep.envs.loading.ownership import user_modules

_GENERATORS: dict[type, Callable[[int], Any]] = {
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}
_PLAIN = {type(None), bool, int, float, str, bytes, tuple, list, dict, set, frozenset, FunctionType}


def copier(rule: Any) -> Callable[[], Any]:
    """Call it while the user's modules are imported."""
    pickler = _Pickler(buffer := io.BytesIO())
    with ExitStack() as stack:
        for name in {*user_modules()} - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module := sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        pickler.dump(rule)
    data, kept = buffer.getvalue(), pickler.kept

    class Unpickler(pickle.Unpickler):
        def __init__(self) -> None:
            super().__init__(io.BytesIO(data))
            self._restored = cache(lambda key: _reseeded(kept[key]))

        def persistent_load(self, key: int) -> Any:
            return self._restored(key)

    return lambda: Unpickler().load()


class OwnRandomState:
    """Global generators for a rule alone. The env must draw from them what it does with agents."""

    def __init__(self, seed: int) -> None:
        self._python, self._numpy = random.Random(seed).getstate(), np.random.MT19937(seed)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        python, numpy = random.getstate(), np.random.mtrand.get_bit_generator()
        state = np.random.get_state(legacy=False)
        random.setstate(self._python)
        np.random.mtrand.set_bit_generator(self._numpy)  # Far quicker than set_state.
        try:
            yield
        finally:
            self._python = random.getstate()
            random.setstate(python)
            np.random.mtrand.set_bit_generator(numpy)
            if state["has_gauss"]:  # A normal number in store, which the swap has dropped.
                np.random.set_state(state)


def reseed_attributes(instance: Any) -> None:
    attributes = getattr(instance, "__dict__", {})
    attributes.update({name: _reseeded(value) for name, value in attributes.items()})


def _reseeded(value: Any) -> Any:
    make = _GENERATORS.get(type(value))
    return make(int(np.random.randint(2**31 - 1))) if make else value


class _Pickler(cloudpickle.Pickler):
    """Leaves out generators, and what cannot be copied and so is shared, such as a connection."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.kept: dict[int, Any] = {}

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or reduced[0].__name__ != "_make_skeleton_class":
            return reduced
        # With its tracking id, every copy would be the one class, and share its attributes.
        make, (*arguments, _tracking_id, extra), *rest = reduced
        return make, (*arguments, None, extra), *rest

    def persistent_id(self, obj: Any) -> int | None:
        if type(obj) in _PLAIN or isinstance(obj, type):
            return None
        if isinstance(obj, gym.Space):
            obj.np_random  # noqa: B018  # It makes its generator on first use.
        if type(obj) in _GENERATORS or isinstance(obj, io.IOBase) or not self._can_copy(obj):
            self.kept[id(obj)] = obj
            return id(obj)
        return None

    def _can_copy(self, obj: Any) -> bool:
        if isinstance(obj, CodeType):
            return False  # Cloudpickle's copy would not know its file, which errors name.
        if type(obj) in self.dispatch_table or isinstance(obj, pickle.PickleBuffer):
            return True
        try:
            reduced = obj.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        except Exception:
            return False
        return not isinstance(reduced, str)  # A name stands for the object itself.
