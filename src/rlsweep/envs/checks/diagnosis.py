"""The words for a ``reset`` or ``step`` that went wrong, the same in the check and in training."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from rlsweep.envs.adapters.env_adapter import innermost
from rlsweep.envs.checks.contract import SpaceViolation, brief, check_result, checked_leaves
from rlsweep.envs.faults import (
    Hang,
    Interruption,
    definition_line,
    env_line,
    one_line,
    return_line,
)
from rlsweep.envs.loading.build_errors import HANG_REMEDY, remedy_for
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.subprocess_env.gym_compat import UnsupportedEnvError
from rlsweep.errors import InputError


def refused(resolved: ResolvedEnv, error: InputError) -> InputError:
    """Raises it, unless a results folder has this env: its trials stay usable, with a warning."""
    if not resolved.is_stored:
        raise error
    return error


@dataclass(frozen=True)
class Call:
    """``place`` stands in for a line if the env has no code of the user's."""

    env: gym.Env
    name: str
    when: str
    place: str
    config: Mapping[str, Any]
    timeout_s: float
    action: Any = None
    ignored_mask: str | None = None

    def explain(self, error: BaseException) -> InputError:
        name, kind = self.name, type(innermost(self.env))
        method = getattr(kind, name, None)
        if isinstance(error, SpaceViolation):
            place = return_line(method) or self.place
            return InputError(place, f"{error.cause} ({self.when}).", error.remedy)
        place = env_line(error) or definition_line(method) or self.place
        if isinstance(error, Hang):
            cause = f"{name} did not return within {self.timeout_s:g} s ({self.when})."
            return InputError(place, cause, HANG_REMEDY)
        if isinstance(error, Interruption | UnsupportedEnvError):
            return InputError(place, f"{error.args[0].rstrip('.')} ({self.when}).", error.args[1])
        if isinstance(error, NotImplementedError) and not env_line(error):
            line = definition_line(kind) or place
            return InputError(line, f"the env has no {name} method.", f"Define {name}.")
        if isinstance(error, TypeError) and "reset() got an unexpected keyword" in str(error):
            return InputError(
                place,
                f"reset does not take seed and options ({error}).",
                "Write `def reset(self, *, seed=None, options=None)`, begin it with "
                "`super().reset(seed=seed)`, and end it with `return observation, {}`. "
                "From step, return (observation, reward, terminated, truncated, info).",
            )
        call = name if self.action is None else f"step({brief(self.action)})"
        cause = f"{call} raised {one_line(error)} ({self.when})."
        remedy = remedy_for(error, self.config)
        if self.ignored_mask and name == "step":
            remedy += (
                f"\n  The env offers a mask in {self.ignored_mask}, which is not used, so this "
                "action may have been a masked one. Set `action_mask: true`."
            )
        return InputError(place, cause, remedy)

    def violation_in(self, result: Any) -> SpaceViolation | None:
        """What is wrong with a result that could not be used."""
        try:
            check_result(self.name, result)
            list(checked_leaves(result[0], self.env.observation_space))
        except SpaceViolation as violation:
            return violation
        return None
