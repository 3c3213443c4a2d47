"""How to build an env once its code can be imported."""

import copy
import gzip
import inspect
import json
import pickle
import re
import sys
import textwrap
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, registry

from rlsweep.envs.adapters.env_adapter import EnvAdapter, Remote, has_many_agents, old_gym_spec
from rlsweep.envs.adapters.lessons import set_attributes
from rlsweep.envs.adapters.single import adapt, layers
from rlsweep.envs.adapters.vector import BatchedEnv, FirstOfBatch, is_vector_env
from rlsweep.envs.faults import BuildError, env_line, env_traceback, one_line
from rlsweep.envs.loading.importer import entry_module
from rlsweep.envs.loading.instance import InstanceFactory
from rlsweep.envs.loading.objects import label_of, restored, unpickled
from rlsweep.envs.subprocess_env.building import call_with_context, is_rllib_style, load_entry_point
from rlsweep.envs.watchdog import close_env
from rlsweep.errors import InputError
from rlsweep.json_losses import losses_of, with_losses
from rlsweep.spelling import misspelling_of

# An annotation that allows a function or a space, and nothing else but None.
_OBJECT = re.compile(r"'?([\w.]+\.)?(Callable|Space)(\[.*\])?( \| None)?'?( = |$)")
_ARGUMENTS = ("config", "wrappers", "attributes")


class OtherId(NamedTuple):
    """An id that the user's process had registered. Its entry point is loaded only if used."""

    bare_spec: bytes
    entry: bytes
    fingerprint: str
    modules: tuple[str, ...]

    def spec(self) -> EnvSpec:
        return replace(pickle.loads(self.bare_spec), entry_point=self._enter)

    def _enter(self, **arguments: Any) -> Any:
        return load_entry_point(unpickled(self.entry)[0])(**arguments)


@dataclass(frozen=True)
class EnvFactory:
    """``target`` is a Gymnasium id, a ``module:name``, or a name in Tune's registry.

    What the user's script defined or registered cannot be imported elsewhere. It travels as
    ``registration`` (an EnvSpec's JSON) or, failing that, as ``pickled``, described by
    ``fingerprint``. ``other_ids`` are those that it may ask ``gym.make`` for. One ``in_subprocess``
    is looked up and built by ``python``. ``objects`` are the pickles that texts in ``config`` and
    ``wrappers`` stand for.
    """

    kind: Literal["id", "callable", "instance", "tune", "guest"]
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
    objects: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """A curriculum's final lesson, where the env is built otherwise."""

    def to_json(self) -> dict[str, Any]:
        """All but the pickles."""
        data = asdict(replace(self, pickled=None, fingerprint="", other_ids={}, objects={}))
        del data["objects"]
        if not self.attributes:
            del data["attributes"]  # Trust in older folders rests on a digest of the rest.
        if losses := losses_of({key: data[key] for key in _ARGUMENTS if key in data}):
            data["json_losses"] = losses
        return data

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "EnvFactory":
        data = {**stored, "imports": tuple(stored["imports"])}
        arguments = {key: data[key] for key in _ARGUMENTS if key in data}
        arguments = with_losses(arguments, data.pop("json_losses", None))
        return cls(**data | arguments | {"wrappers": tuple(map(tuple, arguments["wrappers"]))})

    def pickles(self) -> bytes | None:
        """The rest, as JSON, so that reading it back runs nothing."""
        if not self.from_script:
            return None
        parts = [sys.version_info[:2], self.pickled, self.objects, self.other_ids]
        text = json.dumps(parts, default=lambda data: b64encode(data).decode())
        return gzip.compress(text.encode(), compresslevel=1, mtime=0)

    def with_pickles(self, stored: bytes) -> "EnvFactory":
        python, pickled, objects, others = json.loads(gzip.decompress(stored))
        if tuple(python) != sys.version_info[:2]:
            version = ".".join(map(str, python))
            cause = f"this env holds objects from Python {version}, which no other can rebuild."
            raise InputError(self.target, cause, f"Use Python {version}.")
        return replace(
            self,
            pickled=pickled and b64decode(pickled),
            objects={text: b64decode(data) for text, data in objects.items()},
            other_ids={
                name: OtherId(b64decode(spec), b64decode(entry), text, tuple(modules))
                for name, (spec, entry, text, modules) in others.items()
            },
        )

    @property
    def in_subprocess(self) -> bool:
        return self.kind == "guest"  # As it is stored: the user's trust rests on a digest of that.

    @property
    def is_unity(self) -> bool:
        return self.in_subprocess and self.target == "unity"

    def find(self) -> Any:
        """The EnvSpec or the creator. An env in a subprocess has only its name here."""
        if self.in_subprocess:
            return self.target
        for module in self.imports:
            import_module(module)
        if self.pickled:
            is_instance = self.kind == "instance"
            return InstanceFactory(self.pickled) if is_instance else unpickled(self.pickled)[0]
        if self.registration:
            return EnvSpec.from_json(self.registration)
        if self.kind == "callable":
            return load_entry_point(self.target)
        if self.kind == "tune":
            return tune_creator(self.target)
        return registry.get(self.target) or old_gym_spec(self.target) or gym.spec(self.target)

    def build(self, render_mode: str | None = None, block: int | None = None) -> gym.Env:
        """With ``block``, a vector env of that size as a BatchedEnv. Otherwise one env."""
        env = self._build(render_mode, block)
        set_attributes(env, self.attributes)
        return env

    def _build(self, render_mode: str | None, block: int | None) -> gym.Env:
        found = self.find()
        for name, other in self.other_ids.items():
            # One that an earlier env brought to this process may mean something else.
            if name not in registry or entry_module(registry[name]) == __name__:
                registry[name] = other.spec()
        config = restored(self.config, self.objects)
        if render_mode:
            config["render_mode"] = render_mode
        limit = self.max_episode_steps
        if self.in_subprocess:
            remote = Remote(self.python or sys.executable, self.imports, self.target, config, limit)
            env: gym.Env = EnvAdapter(remote)
            limit = limit or remote.facts["max_episode_steps"]
        elif isinstance(found, EnvSpec) and self._uses_vector(found, block):
            return self._build_vector(found, config, block)
        elif isinstance(found, EnvSpec):
            env, limit = self._build_registered(found, config, block), None
        else:
            env = create(found, config, self.kind == "tune", block)
        bare = env.unwrapped
        if isinstance(bare, BatchedEnv) or has_many_agents(bare):
            return self._unwrappable(bare, block)
        if limit:
            env = gym.wrappers.TimeLimit(env, limit)
        if self.max_episode_steps:
            # The experiment's limit, now outermost, replaces one that the factory brought along.
            for inner in time_limits(env)[1:]:
                inner._max_episode_steps = sys.maxsize
        try:
            if self.wrappers:
                env = OwnObservations(env)
            for name, arguments in self.wrappers:
                env = _wrapped(env, *restored((name, arguments), self.objects))
        except BaseException:
            close_env(env)
            raise
        return env

    def _unwrappable(self, env: gym.Env, block: int | None) -> gym.Env:
        """Gymnasium's wrappers fit neither a vector env nor many agents."""
        cannot_end = isinstance(env, BatchedEnv) or self.is_unity
        if self.wrappers or (self.max_episode_steps and cannot_end):
            close_env(env)
            key = "wrappers" if self.wrappers else "max_episode_steps"
            cause = f"{key} cannot be applied to a vector env or to one with many agents."
            raise BuildError(key, cause, "Remove it, and do the same in the factory or the scene.")
        return FirstOfBatch(env) if isinstance(env, BatchedEnv) and not block else env

    def _uses_vector(self, spec: EnvSpec, block: int | None) -> bool:
        is_asked = block and self.vectorize
        return bool(spec.vector_entry_point and (is_asked or spec.entry_point is None))

    def _build_vector(self, spec: EnvSpec, config: dict[str, Any], block: int | None) -> gym.Env:
        limit = self.max_episode_steps or spec.max_episode_steps
        vector = gym.make_vec(replace(spec, max_episode_steps=limit), block or 1, **config)
        env = BatchedEnv(vector, None, resizable=True)
        return replace(self, max_episode_steps=None)._unwrappable(env, block)

    def _build_registered(
        self, spec: EnvSpec, config: dict[str, Any], block: int | None
    ) -> gym.Env:
        creator = load_entry_point(spec.entry_point)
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


def _wrapped(env: gym.Env, entry: Any, arguments: dict[str, Any]) -> gym.Env:
    """YAML has no tuple and no dtype, so a list or a name stands for one where it is asked for."""
    wrapper, name = load_entry_point(entry), entry if isinstance(entry, str) else label_of(entry)
    short = name.rpartition(":")[2]
    check_arguments(wrapper, arguments, "wrappers", skip=1)
    try:
        for key, parameter in inspect.signature(wrapper).parameters.items():
            value, annotation = arguments.get(key), str(parameter.annotation).lower()
            if isinstance(value, list) and "tuple" in annotation and "list" not in annotation:
                arguments[key] = tuple(value)
            elif key == "dtype" and isinstance(value, str) and name.startswith("gymnasium."):
                arguments[key] = np.dtype(value).type
        wrapped = wrapper(env, **arguments)
    except (AssertionError, AttributeError, TypeError, ValueError) as error:
        if env_line(error):  # The user's own line is the better place.
            raise
        cause = f"the wrapper {short} could not be applied. {one_line(error)}"
        advice = wrapper_advice(short, next(iter(arguments), "argument"))
        remedy = f"{env_traceback(error)}\nIf YAML cannot spell what it needs, {advice}"
        raise BuildError("wrappers", cause, textwrap.indent(remedy, "  ").strip()) from error
    if not isinstance(wrapped, gym.Env):
        cause = f"the wrapper {name} gave {type(wrapped).__name__}, not an env."
        raise BuildError("wrappers", cause, "Subclass gymnasium.Wrapper.")
    return adapt(wrapped, wrapper)


class OwnObservations(gym.ObservationWrapper):
    """A frame stack over an env that reuses one array would hold the same frame throughout."""

    def observation(self, observation: Any) -> Any:
        return copy.deepcopy(observation)


def time_limits(env: gym.Env) -> list[gym.wrappers.TimeLimit]:
    return [layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]


def factory_advice(env: str, argument: str, path: str = "data.csv") -> str:
    return (
        "build it in a factory, and write `env: FILE.py:make` with no such env_config key:\n"
        f"    def make():\n        return {env}({argument}=pandas.read_csv({path!r}))"
    )


def wrapper_advice(wrapper: str, argument: str) -> str:
    return (
        "apply it in a function, and write `wrappers: [FILE.py:wrap]`:\n"
        f"    def wrap(env):\n        return {wrapper}(env, {argument}=...)"
    )


def tune_creator(name: str) -> Callable[..., Any] | None:
    """What ``tune.register_env`` holds under ``name``, if the user's code has imported Ray."""
    tune = sys.modules.get("ray.tune.registry")
    if tune is None or not tune._global_registry.contains(tune.ENV_CREATOR, name):
        return None
    return tune._global_registry.get(tune.ENV_CREATOR, name)


def create(
    creator: Callable[..., Any], config: Mapping[str, Any], as_dict: bool, block: int | None = None
) -> gym.Env:
    """Passes ``config`` as keyword arguments, or as one dict if the creator is RLlib-style.

    The factory of a vector env may also ask for ``num_envs`` and ``seed``.
    """
    ours: dict[str, int] = {}
    parameters = inspect.signature(creator).parameters
    options, render_mode = dict(config), config.get("render_mode")
    if as_dict or is_rllib_style(creator, config):
        made = call_with_context(creator, config, always=as_dict)
    else:
        if "render_mode" not in parameters and not _takes_any_keyword(parameters):
            options.pop("render_mode", None)
        for name, value in (("num_envs", block or 1), ("seed", 0)):
            needed = name in parameters and parameters[name].default is inspect.Parameter.empty
            if needed and name not in options:
                ours[name] = value
        check_arguments(creator, options | ours, "env_config")
        made = creator(**options, **ours)
    if is_vector_env(made):
        rebuild = (
            (lambda seed: creator(**options | ours | {"seed": seed})) if "seed" in ours else None
        )
        return BatchedEnv(made, rebuild, resizable="num_envs" in ours)
    if ours:
        check_arguments(creator, options, "env_config")
    env = adapt(made, creator)
    if render_mode and env.render_mode is None:
        env.unwrapped.render_mode = render_mode
    return env


def check_arguments(
    creator: Callable[..., Any], given: Mapping[str, Any], key: str, skip: int = 0
) -> None:
    parameters = inspect.signature(creator).parameters
    name = getattr(creator, "__name__", "the env")
    named = [
        parameter
        for parameter in list(parameters.values())[skip:]
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    known = [parameter.name for parameter in named]
    for argument in given:
        if argument not in known and not _takes_any_keyword(parameters):
            takes = f"It takes {', '.join(known) or 'no arguments'}."
            cause = f"{key} sets {argument}, which is not an argument of {name}."
            meant = misspelling_of(argument, known)
            raise BuildError(key, cause, f"Did you mean {meant}?" if meant else takes)
    for parameter in named:
        argument = parameter.name
        in_code = (factory_advice if key == "env_config" else wrapper_advice)(name, argument)
        is_object = _OBJECT.match(str(parameter).partition(": ")[2])
        if argument in given and is_object and isinstance(given[argument], str | list | dict):
            cause = f"{argument} of {name} must be a function or a space, which YAML cannot spell."
            raise BuildError(key, cause, f"Instead, {in_code}")
        if argument not in given and parameter.default is parameter.empty:
            remedy = f"If it is a number, text, list or mapping, give it under {key}. Otherwise"
            raise BuildError(key, f"{name} needs the argument {argument}.", f"{remedy} {in_code}")


def _takes_any_keyword(parameters: Mapping[str, inspect.Parameter]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
