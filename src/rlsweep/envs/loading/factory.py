"""How to build an env once its code can be imported."""

import copy
import pickle
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, registry

from rlsweep.envs.adapters.foreign import Foreign, Remote, has_many_agents, old_gym_spec
from rlsweep.envs.adapters.single import adapt, layers
from rlsweep.envs.adapters.vector import Block, FirstOfBlock
from rlsweep.envs.faults import BuildError
from rlsweep.envs.loading.creators import check_arguments, create, tune_creator
from rlsweep.envs.loading.importer import entry_module

# Unpickling a class in the process that defined it would overwrite the user's own class.
_originals: dict[bytes, Any] = {}


def pickle_by_value(thing: Any) -> bytes:
    import cloudpickle

    pickled = cloudpickle.dumps(thing)
    _originals[pickled] = thing
    return pickled


def _unpickled(pickled: bytes) -> Any:
    return _originals.get(pickled) or pickle.loads(pickled)


class OtherId(NamedTuple):
    """An id that the user's process had registered. Its entry point is loaded only if used."""

    bare_spec: bytes
    entry: bytes
    fingerprint: str
    modules: tuple[str, ...]

    def spec(self) -> EnvSpec:
        return replace(pickle.loads(self.bare_spec), entry_point=self._enter)

    def _enter(self, **arguments: Any) -> Any:
        entry = _unpickled(self.entry)
        return (_named(entry) if isinstance(entry, str) else entry)(**arguments)


@dataclass(frozen=True)
class EnvFactory:
    """``target`` is a Gymnasium id, a ``module:name``, or a name in Tune's registry.

    What the user's script defined or registered cannot be imported elsewhere. It travels as
    ``registration`` (an EnvSpec's JSON) or, failing that, as ``pickled``, described by
    ``fingerprint``. ``other_ids`` are those that it may ask ``gym.make`` for. A ``guest`` is looked
    up and built by ``python``.
    """

    kind: Literal["id", "callable", "tune", "guest"]
    target: str
    imports: tuple[str, ...] = ()
    config: Mapping[str, Any] = field(default_factory=dict)
    wrappers: tuple[tuple[str, Mapping[str, Any]], ...] = ()
    max_episode_steps: int | None = None
    registration: str | None = None
    from_script: bool = False
    pickled: bytes | None = field(default=None, repr=False)
    fingerprint: str = field(default="", repr=False)
    other_ids: Mapping[str, OtherId] = field(default_factory=dict, repr=False, compare=False)
    python: str | None = None
    vectorize: bool = False

    @property
    def is_unity(self) -> bool:
        return (self.kind, self.target) == ("guest", "unity")

    def find(self) -> Any:
        """The EnvSpec or the creator. A guest has only its name here."""
        if self.kind == "guest":
            return self.target
        for module in self.imports:
            import_module(module)
        if self.pickled:
            return _unpickled(self.pickled)
        if self.registration:
            return EnvSpec.from_json(self.registration)
        if self.kind == "callable":
            return _named(self.target)
        if self.kind == "tune":
            return tune_creator(self.target)
        return registry.get(self.target) or old_gym_spec(self.target) or gym.spec(self.target)

    def build(self, render_mode: str | None = None, block: int | None = None) -> gym.Env:
        """With ``block``, a vector env of that size as a Block. Otherwise one env."""
        found = self.find()
        for name, other in self.other_ids.items():
            # One that an earlier env brought to this process may mean something else.
            if name not in registry or entry_module(registry[name]) == __name__:
                registry[name] = other.spec()
        config = copy.deepcopy(dict(self.config))
        if render_mode:
            config["render_mode"] = render_mode
        limit = self.max_episode_steps
        if self.kind == "guest":
            remote = Remote(self.python or sys.executable, self.imports, self.target, config)
            env: gym.Env = Foreign(remote)
            limit = limit or remote.facts["max_episode_steps"]
        elif isinstance(found, EnvSpec) and block and self.vectorize and found.vector_entry_point:
            return self._build_vector(found, config, block)
        elif isinstance(found, EnvSpec):
            env, limit = self._build_registered(found, config, block), None
        else:
            env = create(found, config, self.kind == "tune", block)
        bare = env.unwrapped
        if isinstance(bare, Block) or has_many_agents(bare):
            return self._as_world(bare, block)
        if limit:
            env = gym.wrappers.TimeLimit(env, limit)
        if self.max_episode_steps:
            # The experiment's limit, now outermost, replaces one that the factory brought along.
            for inner in time_limits(env)[1:]:
                inner._max_episode_steps = sys.maxsize
        try:
            if self.wrappers:
                env = _OwnObservations(env)
            for name, arguments in self.wrappers:
                wrapper = _named(name)
                check_arguments(wrapper, arguments, "wrappers", skip=1)
                wrapped = wrapper(env, **copy.deepcopy(dict(arguments)))
                if not isinstance(wrapped, gym.Env):
                    cause = f"the wrapper {name} gave {type(wrapped).__name__}, not an env."
                    raise BuildError("wrappers", cause, "Subclass gymnasium.Wrapper.")
                env = adapt(wrapped, wrapper)
        except BaseException:
            with suppress(Exception):
                env.close()
            raise
        return env

    def _as_world(self, env: gym.Env, block: int | None) -> gym.Env:
        """Gymnasium's wrappers fit neither a vector env nor many agents."""
        cannot_end = isinstance(env, Block) or self.is_unity
        if self.wrappers or (self.max_episode_steps and cannot_end):
            with suppress(Exception):
                env.close()
            key = "wrappers" if self.wrappers else "max_episode_steps"
            cause = f"{key} cannot be applied to a vector env or to one with many agents."
            raise BuildError(key, cause, "Remove it, and do the same in the factory or the scene.")
        return FirstOfBlock(env) if isinstance(env, Block) and not block else env

    def _build_vector(self, spec: EnvSpec, config: dict[str, Any], block: int) -> gym.Env:
        limit = self.max_episode_steps or spec.max_episode_steps
        vector = gym.make_vec(replace(spec, max_episode_steps=limit), block, **config)
        return Block(vector, None, resizable=True)

    def _build_registered(
        self, spec: EnvSpec, config: dict[str, Any], block: int | None
    ) -> gym.Env:
        creator = entry_point(spec)
        adapted = replace(
            spec,
            entry_point=lambda **arguments: create(creator, arguments, False, block),
            kwargs={**spec.kwargs, **config},
            max_episode_steps=self.max_episode_steps or spec.max_episode_steps,
            # Both cost time on every step, and `check` does their work once.
            order_enforce=False,
            disable_env_checker=True,
        )
        return gym.make(adapted)


class _OwnObservations(gym.ObservationWrapper):
    """A frame stack over an env that reuses one array would hold the same frame throughout."""

    def observation(self, observation: Any) -> Any:
        return copy.deepcopy(observation)


def time_limits(env: gym.Env) -> list[gym.wrappers.TimeLimit]:
    return [layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]


def _named(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return attrgetter(attribute)(import_module(module))


def entry_point(spec: EnvSpec) -> Callable[..., Any]:
    entry: Any = spec.entry_point
    return _named(entry) if isinstance(entry, str) else entry
