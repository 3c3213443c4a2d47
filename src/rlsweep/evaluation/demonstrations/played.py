"""Demonstrations that a function or a saved policy plays, anew for each seed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rlsweep.envs.adapters.vec_env import TimeStep
from rlsweep.envs.spaces.actions import EnvAction
from rlsweep.errors import InputError
from rlsweep.evaluation.baselines import Baseline
from rlsweep.evaluation.baselines.actions import IllegalActionError
from rlsweep.evaluation.demonstrations import MAX_BYTES, Demonstrations, Trajectory
from rlsweep.evaluation.demonstrations.actions import OwnActions, encoded
from rlsweep.evaluation.scoring import TranscribedEnv


@dataclass(frozen=True)
class PlayedDemonstrations(Demonstrations):
    player: Baseline
    steps: int = 10_000
    """Whole episodes are played until there are about this many."""

    def trajectories(
        self, env: TranscribedEnv, timeout_s: float | None, brief: bool = False
    ) -> list[Trajectory]:
        resolved = env.resolved
        wanted = 1 if brief else min(self.steps, MAX_BYTES // resolved.observations.row_bytes)
        encode: Callable[[Any], np.ndarray] = partial(encoded, resolved.actions)
        if self.player.kind == "function":
            encode = OwnActions(env.env, resolved.actions).encoded
        episodes = steps = 0
        try:
            while steps < wanted:
                # A few episodes say little of the others' lengths.
                more = min(4 * episodes, -((steps - wanted) * episodes // steps)) if steps else 1
                self.player.score(env, range(episodes, episodes := episodes + more), timeout_s)
                steps = sum(s.env_steps for kept in env.transcripts.values() for _, s in kept)
            return [each for kept in env.transcripts.values() for each in _by_agent(kept, encode)]
        except IllegalActionError as error:
            cause = f"{self.player.source} played an action, but {error.cause}."
            raise self.fault(cause, f"{error.remedy}.") from None
        except InputError as error:
            raise as_demonstrator(error) from error


def as_demonstrator(error: InputError) -> InputError:
    """It is loaded and played as a baseline is, which is not what the user has called it."""
    cause = error.cause.replace("the baseline ", "the demonstrator ", 1)
    return InputError(error.place, cause, error.remedy)


def _by_agent(
    transcript: Sequence[tuple[Any, TimeStep]], encode: Callable[[Any], np.ndarray]
) -> Iterator[Trajectory]:
    going: dict[int, tuple[list[np.ndarray], list[np.ndarray], list[float]]] = {}
    following = [actions for actions, _ in transcript[1:]]
    for (_, step), chosen in zip(transcript, [*following, None], strict=True):
        terminated = {end.row for end in step.ends if end.terminated}
        for row, key in enumerate(step.ids.tolist()):
            observations, actions, rewards = going.setdefault(key, ([], [], []))
            observations.append(step.obs[row])
            if actions:
                rewards.append(step.rewards[row])
            if step.acts[row] and chosen is not None:
                action = chosen[row]
                actions.append(encode(action.value) if type(action) is EnvAction else action)
            elif going.pop(key)[1]:
                yield Trajectory(observations, actions, rewards, row in terminated)
