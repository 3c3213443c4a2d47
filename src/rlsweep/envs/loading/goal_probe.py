"""Whether hindsight replay can trust an env's ``compute_reward``, judged on real transitions."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.env_adapter import has_many_agents
from rlsweep.envs.faults import one_line
from rlsweep.envs.goals import ACHIEVED, DESIRED, GoalCodec, GoalFacts, differ, goal_methods
from rlsweep.envs.loading.probe import play
from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.envs.subprocess_env.goal_methods import REWARD, TERMINATED
from rlsweep.envs.watchdog import Watch

# No clock ends the play, since settings follow from it.
_CALLS = 40


class _Unfit(Exception):
    pass


class _Recording(gym.Wrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.steps: list[Any] = []

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.steps.append((deepcopy(result[0]), result[1], _copied(result[4])))
        return result


def probe_goals(
    env: gym.Env, watch: Watch, observations: ObservationCodec, actions: ActionCodec
) -> GoalFacts | None:
    """None unless it is a goal env."""
    keys = {part.path[0] for part in observations.parts if part.path}
    if not keys >= {ACHIEVED, DESIRED} or has_many_agents(env):
        return None
    with watch.call():
        if REWARD not in (offered := (call := goal_methods(env))("offered")):
            return None
    try:
        codec = GoalCodec(observations)
    except ValueError as error:
        return GoalFacts(problem=str(error))
    list(islice(play(recording := _Recording(env), watch, observations, actions), _CALLS))
    try:
        seen, rewards, infos = zip(*recording.steps, strict=True)
        rows = np.array([observations.encode(each) for each in seen])
        goals = codec.decode(codec.achieved(rows)), codec.decode(codec.desired(rows))
        with watch.call():
            return _judged(call, offered, *goals, np.array(rewards, float).ravel(), [*infos])
    except _Unfit as error:
        return GoalFacts(problem=str(error))
    except Exception as error:
        return GoalFacts(problem=f"{' or '.join(offered)} fails on its steps: {one_line(error)}")


def _judged(
    call: Callable[..., Any],
    offered: list[str],
    achieved: np.ndarray,
    desired: np.ndarray,
    rewards: np.ndarray,
    infos: list[Any],
) -> GoalFacts:
    # The real goals, each step's own outcome, and another step's.
    goals = np.concatenate([desired, achieved, achieved[::-1]])
    given = np.concatenate([achieved] * 3), goals, infos * 3
    one_by_one = {name: call("compute", name, *given, False) for name in offered}
    real, best, _ = np.split(one_by_one[REWARD], 3)
    if (wrong := differ(rewards, real)).mean() > 0.5:
        at = wrong.argmax()
        raise _Unfit(
            f"step gives a reward of {rewards[at]:.4g} where {REWARD} gives {real[at]:.4g}"
        )
    if np.array_equal(real, best) and not np.array_equal(achieved, desired):
        raise _Unfit(f"{REWARD} gives the same whether or not the goal is achieved")
    shapes = {key: _shape(key, infos) for key in call("keys_read", *given)}
    facts = GoalFacts(None, TERMINATED in offered, [], shapes)
    # From here on they get the infos as the replay buffer would give them back.
    kept = facts.decode_infos(np.array([facts.encode_info(info) for info in given[2]]))
    for name, expected in one_by_one.items():
        if differ(call("compute", name, *given[:2], kept, False), expected).any():
            raise _Unfit(f"{name} depends on more than the goals and the numbers in info")
        with suppress(Exception):
            if not differ(call("compute", name, *given[:2], kept, True), expected).any():
                facts.batched.append(name)
    return facts


def _shape(key: str, infos: list[Any]) -> list[int]:
    """That of a number, for a key which only some later step will have."""
    values = [np.asarray(info[key]) for info in infos if key in info]
    if any(v.dtype.kind not in "biuf" or v.shape != values[0].shape for v in values):
        raise _Unfit(
            f"{REWARD} reads info[{key!r}], which is not a number or an array of one shape"
        )
    return list(values[0].shape) if values else []


def _copied(info: Any) -> Any:
    return {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in (info or {}).items()}
