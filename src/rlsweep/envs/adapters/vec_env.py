"""VecEnv, which every kind of env is adapted to, and the Sampler, which steps one.

A row is a copy of an env, or an agent. Training, evaluation, the check and video differ only in the
policy that they give the Sampler, in the env's seeds, and in when they stop.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from rlsweep.envs.spaces import ActionCodec, ObservationCodec

# Actions are kept so that a resume can replay them. Past this many steps they are let go.
MAX_REPLAY_STEPS = 100_000

Record = dict[str, Any]
Saved = dict[str, Any]


class RowEnd(NamedTuple):
    """A row whose trajectory has ended, with the observation and the info that it ended on."""

    row: int
    terminated: bool
    obs: np.ndarray
    info: Any
    record: Record | None
    """The finished episode. None for an agent that leaves while the episode goes on."""


class TimeStep(NamedTuple):
    """A row for each env or agent that has news."""

    ids: np.ndarray
    """Whose each row is. A transition is a row that acts, together with the next of its id."""
    obs: np.ndarray
    """Encoded, with any action masks."""
    rewards: Sequence[float] | np.ndarray
    acts: np.ndarray
    """False for a row that holds a last observation. Its action is ignored."""
    ends: list[RowEnd]
    env_steps: int
    """How many of the rows complete a transition."""
    over: bool = False
    """Whether only a reset can follow."""
    agents: np.ndarray | None = None
    """Each row's index in ``facts.agents``, if there are any."""


class RawRow(NamedTuple):
    """A row as the env itself gave it."""

    agent: Any
    obs: Any
    info: Any


class VecEnv(Protocol):
    num_envs: int
    rows_are_envs: bool
    """Whether an id is an env's position. Otherwise all rows are agents of one env."""
    endless: bool
    """Whether it is never over, so that each row's episode counts by itself."""

    def reset(self, episode_index: int) -> TimeStep:
        """The index chooses the seed."""

    def step(self, actions: np.ndarray) -> TimeStep:
        """``actions`` has an internal action for each row of the last time step."""

    def raw(self, row: int) -> RawRow:
        """Of the last time step. It is valid until the next."""


@runtime_checkable
class LockstepVecEnv(VecEnv, Protocol):
    """Every row acts on every step: one that ends already shows its next episode's start."""

    def save(self) -> list[Saved]:
        """Each env's open episode, as arrays and plain values."""

    def restore(self, saved: Sequence[Saved]) -> tuple[TimeStep, list[int]]:
        """Where ``save`` left it, and the rows whose episode could not go on."""


class Sampler:
    """Steps a VecEnv, and resets it whenever it is over. ``last`` is its latest time step."""

    def __init__(self, env: VecEnv, episode_index: int = 0) -> None:
        self.env, self.episode_index = env, episode_index - 1
        self.last: TimeStep | None = None

    def run(self, policy: Callable[[TimeStep], Any]) -> Iterator[TimeStep]:
        """Each next time step, for as long as the caller asks. A later run goes on from there."""
        env, step = self.env, self.last
        while True:
            if step is None or step.over:
                self.episode_index += 1
                step = self.last = env.reset(self.episode_index)
            else:
                step = self.last = env.step(policy(step))
            yield step

    def replay(self, actions: Iterable[Any]) -> Iterator[TimeStep]:
        """The reset, and then a step for each of ``actions`` until it is over."""
        steps = self.run(lambda _: action)
        yield (step := next(steps))
        for action in actions:  # noqa: B007
            if step.over:
                return
            yield (step := next(steps))


def random_actions(
    observations: ObservationCodec, actions: ActionCodec, rng: np.random.Generator, obs: np.ndarray
) -> np.ndarray:
    """The random policy: for each row, any action that its mask allows."""
    masks = observations.masks(obs) if observations.mask_size else [None] * len(obs)
    return np.array([actions.random(rng, mask) for mask in masks])
