"""Explains why an env could not be imported or built, or why its spaces will not do."""

import textwrap
import traceback

import gymnasium as gym

from rlsweep.envs.faults import definition_line, env_line, env_traceback, one_line
from rlsweep.envs.loading.creators import BuildError
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec, UnsupportedSpaceError, leaves
from rlsweep.envs.watchdog import Hang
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


def check_spaces(env: gym.Env) -> tuple[ObservationCodec, ActionCodec]:
    line = definition_line(type(env.unwrapped))
    for name in _EXAMPLES:
        _check_is_space(env, name, line)
    try:
        observations = ObservationCodec.from_space(env.observation_space)
    except UnsupportedSpaceError as error:
        remedy = (
            "Use Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple, or drop that key with "
            "`wrappers: [{FilterObservation: {filter_keys: [...]}}]`."
        )
        raise BuildError("env", f"{error}.", remedy, line) from error
    try:
        return observations, ActionCodec.from_space(env.action_space)
    except UnsupportedSpaceError as error:
        remedy = "Use one Discrete, MultiDiscrete, MultiBinary or Box, and unpack it in step."
        is_text = isinstance(env.action_space, gym.spaces.Text)
        raise BuildError(
            "env", f"{error}.", NUMBER_THE_MOVES if is_text else remedy, line
        ) from error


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
    if isinstance(error, Hang):
        cause = f"the env did not return within {timeout_s:g} s while it was being loaded."
        return InputError(place, cause, HANG_REMEDY)
    if isinstance(error, ModuleNotFoundError) and error.name == "gym":
        remedy = "Use `import gymnasium as gym` and `from gymnasium import spaces`."
        return InputError(place, "the env imports the old gym package.", remedy)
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
    return InputError(place, f"loading the env raised {one_line(error)}", indented_traceback(error))


def indented_traceback(error: BaseException) -> str:
    return textwrap.indent(env_traceback(error), "  ").lstrip()
