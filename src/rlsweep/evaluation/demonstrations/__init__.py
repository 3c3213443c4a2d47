"""Episodes for a policy to clone. Each source pickles plainly, with its code or its arrays."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlsweep.envs.adapters.state import shared_counters
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream
from rlsweep.errors import InputError
from rlsweep.evaluation.scoring import TranscribedEnv
from rlsweep.sampling.rollout import EpisodeEnd, Rollout

MAX_BYTES = 50 * 10**6
"""They go into a cluster's upload, and into an off-policy trial's checkpoints."""


class Trajectory(NamedTuple):
    """One agent's episode: encoded observations, one more than its internal actions."""

    observations: Sequence[np.ndarray]
    actions: Sequence[np.ndarray]
    rewards: Sequence[float]
    terminated: bool


@dataclass(frozen=True)
class Demonstrations(ABC):
    place: str
    digest: str
    """Changes with whatever decides the episodes, but not with where its files lie."""

    @abstractmethod
    def trajectories(
        self, env: TranscribedEnv, timeout_s: float | None, brief: bool = False
    ) -> list[Trajectory]:
        """As a policy would see and play them. With ``brief``, a player stops after an episode."""

    @property
    def recorded_return(self) -> float | None:
        """The mean return, if there is no player that could be scored."""
        return None

    def check(self, resolved: ResolvedEnv, timeout_s: float | None) -> None:
        """Raises InputError if they do not fit the training env."""
        with opened(resolved, 0, timeout_s) as env:
            self.trajectories(env, timeout_s, brief=True)

    def fault(self, cause: str, remedy: str) -> InputError:
        return InputError(self.place, " ".join(cause.split()), remedy)


@contextmanager
def opened(resolved: ResolvedEnv, seed: int, timeout_s: float | None) -> Iterator[TranscribedEnv]:
    env = TranscribedEnv(resolved, seed, Stream.DEMONSTRATE, 0, timeout_s)
    counters = shared_counters(env.env)
    try:
        yield env
    finally:
        counters.restore()  # Training envs share this process only if there are no workers.
        env.close()


def as_rollout(trajectories: Sequence[Trajectory]) -> Rollout:
    """End to end, as if one env had played them all."""
    ends = np.cumsum([len(each.rewards) for each in trajectories]) - 1
    endings = [
        EpisodeEnd(int(t), 0, each.terminated, each.observations[-1], None)
        for t, each in zip(ends, trajectories, strict=True)
    ]
    rows = [row for each in trajectories for row in each.observations[:-1]]
    observations = np.array([*rows, endings[-1].observation])
    actions = np.concatenate([each.actions for each in trajectories])
    rewards = np.concatenate([each.rewards for each in trajectories])
    return Rollout(endings, observations[:, None], actions[:, None], rewards[:, None])
