"""Explains why an env could not be imported or built, or why its spaces will not do."""

import errno
import textwrap
import traceback
from bdb import BdbQuit
from collections.abc import Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym

from rlsweep.envs.adapters.env_adapter import has_many_agents
from rlsweep.envs.adapters.masks import MASKABLE, mask_source
from rlsweep.envs.faults import (
    BuildError,
    Hang,
    Interruption,
    definition_line,
    env_line,
    env_traceback,
    one_line,
)
from rlsweep.envs.loading.factory import factory_advice, wrapper_advice
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import (
    CamerasError,
    ObservationCodec,
    UnsupportedSpaceError,
    leaves,
)
from rlsweep.envs.subprocess_env.building import EnvContext
from rlsweep.envs.subprocess_env.gym_compat import UnsupportedEnvError
from rlsweep.envs.watchdog import Watch
from rlsweep.errors import InputError

_EXAMPLES = {
    "observation_space": "gymnasium.spaces.Box(-1.0, 1.0, shape=(4,))",
    "action_space": "gymnasium.spaces.Discrete(4)",
}
HANG_REMEDY = "See what this line waits for. If it is only slow, raise recovery.env_timeout."
NUMBER_THE_MOVES = (
    "Number the moves: declare gymnasium.spaces.Discrete(len(MOVES)), and begin step with "
    "`move = MOVES[action]`."
)


def check_spaces(
    env: gym.Env, request: EnvRequest, watch: Watch | None = None
) -> tuple[ObservationCodec, ActionCodec]:
    """How the env's spaces are read. It is reset and stepped once, to see its cameras and mask."""
    line = definition_line(type(env.unwrapped))
    for name in _EXAMPLES:
        _check_is_space(env, name, line)
    with watch.call() if watch else nullcontext():
        results = [result for _, result in first_results(env)]
    spaces, seen = (env.observation_space, env.action_space), [result[0] for result in results]
    observations, actions = read_spaces(*spaces, request.cameras, seen, line)
    if request.action_mask and actions.kind not in MASKABLE:
        cause = f"action_mask needs Discrete or MultiDiscrete actions, not {env.action_space}."
        raise BuildError("action_mask", cause, "Remove action_mask, or change the action space.")
    masked = request.action_mask
    if masked is None:
        masked = actions.kind in MASKABLE and mask_source(env, *results) is not None
    return replace(observations, mask_size=sum(actions.sizes) if masked else 0), actions


def read_spaces(
    observation_space: gym.Space,
    action_space: gym.Space,
    cameras: bool | tuple[str, ...] | None,
    seen: list[Any],
    line: str | None,
) -> tuple[ObservationCodec, ActionCodec]:
    """With no mask yet. ``seen`` are raw observations, and ``line`` is the one to blame."""
    try:
        observations = ObservationCodec.from_space(observation_space, cameras, seen)
    except CamerasError as error:
        remedy = f"The observation space is {observation_space}."
        raise BuildError("cameras", f"{error}.", remedy) from error
    except UnsupportedSpaceError as error:
        remedy = (
            "Use Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple, or drop that key with "
            "`wrappers: [{FilterObservation: {filter_keys: [...]}}]`."
        )
        if " Sequence " in str(error) or " Graph " in str(error):
            remedy = (
                "Pad it to a fixed size in a Box, add a MultiBinary mask of the real rows, and "
                "read both with a `network:` of yours."
            )
        raise BuildError("env", f"{error}.", remedy, line) from error
    try:
        actions = ActionCodec.from_space(action_space)
    except UnsupportedSpaceError as error:
        remedy = "Use Discrete, MultiDiscrete, MultiBinary, Box, or a Dict or Tuple of them."
        is_text = isinstance(action_space, gym.spaces.Text)
        raise BuildError(
            "env", f"{error}.", NUMBER_THE_MOVES if is_text else remedy, line
        ) from error
    return observations, actions


def first_results(env: gym.Env) -> list[tuple[Any, tuple[Any, Any]]]:
    """(agent, (observation, info)) from a reset and a step, or for each agent from a reset."""
    results = []
    try:
        observation, info = env.reset(seed=0)
        if has_many_agents(env):
            return [(report[0], (report[1], report[-1])) for report in observation]
        results.append((deepcopy(observation), info))
        if mask_source(env, *results) is None:  # Otherwise a random action may be illegal.
            env.action_space.seed(0)
            observation, *_, info = env.step(env.action_space.sample())
            results.append((observation, info))
    except (FileNotFoundError, BdbQuit):
        raise
    except (Exception, SystemExit):
        pass  # The check meets the same fault, and explains it better.
    return [(None, result) for result in results]


def _check_is_space(env: gym.Env, name: str, line: str | None) -> None:
    space = getattr(env, name, None)
    remedy = f"Set it in __init__, such as `self.{name} = {_EXAMPLES[name]}`."
    if space is None:
        raise BuildError("env", f"{type(env.unwrapped).__name__} has no {name}.", remedy, line)
    if type(space).__module__.partition(".")[0] == "gym":
        remedy = "Replace `from gym import spaces` with `from gymnasium import spaces`."
        raise BuildError("env", f"{name} comes from the old gym.spaces.", remedy, line)
    if not isinstance(space, gym.Space):
        moves = isinstance(space, list | tuple | set | dict) and name == "action_space"
        if moves and all(isinstance(move, str) for move in space):
            raise BuildError("env", f"the actions are strings: {space}.", NUMBER_THE_MOVES, line)
        raise BuildError("env", f"{name} is {space!r}, not a Gymnasium space.", remedy, line)
    for _, leaf in leaves(space):
        if type(leaf) is gym.Space:
            raise BuildError("env", f"{name} is a bare Space, with no values.", remedy, line)


def explain_build_error(error: BaseException, request: EnvRequest, timeout_s: float) -> InputError:
    if isinstance(error, BuildError):
        return InputError(error.line or request.place(error.key), error.cause, error.remedy)
    place = env_line(error) or request.place("env")
    if isinstance(error, UnsupportedEnvError):
        return InputError(place, *error.args)
    if isinstance(error, Hang):
        cause = f"the env did not return within {timeout_s:g} s while it was being loaded."
        return InputError(place, cause, HANG_REMEDY)
    if isinstance(error, Interruption):
        return InputError(place, f"{error.args[0]} while it was being loaded.", error.args[1])
    if isinstance(error, ModuleNotFoundError) and error.name == "gym":
        remedy = "Run `pip install gym`, or name a Python that has it as env_python."
        return InputError(place, "the env imports the old gym package, which is missing.", remedy)
    if isinstance(error, ModuleNotFoundError | gym.error.DependencyNotInstalled):
        cause = f"the env needs a package that is not installed. {error}"
        return InputError(place, cause, "Install it beside rlsweep.")
    frames = traceback.extract_tb(error.__traceback__)
    if frames[-1].filename.replace("\\", "/").rpartition("/")[0].endswith("gymnasium/spaces"):
        remedy = (
            "Sizes and shapes must be integers: use len(moves) for a list, and // or int() in "
            "place of /. Bounds must match the shape."
        )
        return InputError(place, f"a space cannot be made as written. {one_line(error)}", remedy)
    cause = f"loading the env raised {one_line(error)}"
    return InputError(place, cause, remedy_for(error, request.config))


def remedy_for(error: BaseException, config: Mapping[str, Any]) -> str:
    """The env's own traceback, and advice if the cause is a common one."""
    if isinstance(error, BdbQuit):
        return "The debugger was quit, or has no terminal. Remove the breakpoint to go on."
    advice = ""
    if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
        advice = (
            "Give each copy a port of its own with rlsweep.instance_index(), or have only one: "
            "`num_envs: 1`, `evaluation: false` and --max-concurrent 1."
        )
    elif isinstance(error, FileNotFoundError):
        advice = (
            "A cluster gets only the files that the env was seen to read: list others under "
            "`files:`."
        )
    elif key := _mistaken_for_an_object(error, config):
        path = config[key] if isinstance(config[key], str) else "data.csv"
        example = factory_advice("YourEnv", key, path)
        advice = f"If {key} should be a table or another object, YAML cannot hold it: {example}"
    elif isinstance(error, TypeError) and str(error) == "'str' object is not callable":
        example = wrapper_advice("YourWrapper", "func")
        advice = f"If a wrapper's argument should be a function, YAML cannot spell it: {example}"
    elif isinstance(getattr(error, "obj", None), EnvContext):
        advice = "env_config arrives as a dict. For an object, write a factory that builds it."
    return textwrap.indent(f"{env_traceback(error)}\n{advice}", "  ").strip()


def _mistaken_for_an_object(error: BaseException, config: Mapping[str, Any]) -> str | None:
    """The key of a value that the env used as it would a DataFrame or an array."""
    for key, value in config.items():
        lacking = error.obj if isinstance(error, AttributeError) else None
        if type(lacking) is type(value) and type(value) in (str, list, dict) and lacking == value:
            return key
        if "string indices" in str(error) and isinstance(value, str) and "." in value:
            return key
    return None
