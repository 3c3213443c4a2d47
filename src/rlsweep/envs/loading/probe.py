"""A short, seeded play of an env, by which a later run tells whether it still behaves the same.

It sees what no list of files can: a variable, a server, native code, an upgraded package.
"""

import base64
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Self, TypeVar

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.vec_env import Sampler
from rlsweep.envs.loading.probed_env import SUMS, Call, ProbedEnv, Row, until_a_fault
from rlsweep.envs.seeds import seed_global_random_state
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec
from rlsweep.envs.spaces.roles import Role
from rlsweep.envs.watchdog import Watch, close_env

_Call = TypeVar("_Call")

MOST_CALLS = 256
LEAST_CALLS = 10
"""However slow the env is. Only what these show goes into an id."""
_BUDGET_S = 0.25
# A few roundings of a float32, and how far a chaotic env may magnify them in one step.
_ROUNDING, _GROWTH = 2e-6, 1e5
_LEAST_SCALE = 0.05


@dataclass(frozen=True)
class Probe:
    """Episode ``n`` is reset with the seed ``n``, from which its random actions are drawn too.

    The digest of a call is a few sums, since a hash could not allow for rounding.
    """

    digest: str
    """``[calls, 4 + SUMS]`` float32, in base64."""
    confirmed: bool = field(default=False, compare=False)
    """Whether new processes were seen to repeat it."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Self:
        clipped = np.clip(np.nan_to_num(rows[:MOST_CALLS]), -1e38, 1e38)
        return cls(base64.b64encode(clipped.astype("<f4").tobytes()).decode())

    @property
    def rows(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.digest), "<f4").reshape(-1, 4 + SUMS)

    def difference(self, other: "Probe") -> str | None:
        """The first that is more than rounding, in the calls that both have made."""
        ours, theirs = self.rows.astype(float), other.rows.astype(float)
        scale = np.abs(ours[: len(theirs), 2:]).max(axis=0, initial=_LEAST_SCALE)
        for episode in np.unique(ours[:, 0]):
            allowed = _ROUNDING
            pairs = zip(*(rows[rows[:, 0] == episode] for rows in (ours, theirs)), strict=False)
            for step, (a, b) in enumerate(pairs):
                if a[1] != b[1]:  # Another NumPy may draw other actions.
                    break
                errors = np.abs(a[2:] - b[2:]) / scale
                if errors.max() > allowed:
                    what = ("reward", "ending", "observation")[min(2, (errors > allowed).argmax())]
                    when = f"at step {step}" if step else "after reset"
                    return f"the same seed and actions give another {what} {when}"
                allowed = max(allowed, _GROWTH * errors.max())
        return None


def record_new(
    make: Callable[[], gym.Env],
    watch: Watch,
    observations: ObservationCodec,
    actions: ActionCodec,
    roles: Sequence[Role] = (),
) -> Probe:
    """The probe of a copy that has played nothing before."""
    seed_global_random_state(0)
    with watch.call():
        env = make()
    try:
        calls = play(env, watch, observations, actions, roles)
        return Probe.of([*islice(calls, LEAST_CALLS), *within(calls, MOST_CALLS - LEAST_CALLS)])
    finally:
        close_env(env, watch)


def within(calls: Iterator[_Call], most: int, budget_s: float = _BUDGET_S) -> Iterator[_Call]:
    deadline = time.monotonic() + budget_s
    for row in islice(calls, most):
        yield row
        if time.monotonic() > deadline:
            return


def play(
    env: gym.Env,
    watch: Watch,
    observations: ObservationCodec,
    actions: ActionCodec,
    roles: Sequence[Role] = (),
) -> Iterator[Row]:
    return (call.row for call in play_calls(env, watch, observations, actions, roles))


def play_calls(
    env: gym.Env,
    watch: Watch,
    observations: ObservationCodec,
    actions: ActionCodec,
    roles: Sequence[Role] = (),
) -> Iterator[Call]:
    probed = ProbedEnv(env, watch, roles or [Role("", (), observations, actions)])
    with until_a_fault():
        for _ in Sampler(probed).run(probed.random_actions):
            yield probed.call
