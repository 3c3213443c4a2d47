"""Self-play: a pool of past policies, and who plays each training episode.

The learner and every worker keep the same pool, so a policy is sent only once, as it joins.
"""

from collections.abc import Iterable
from typing import Any

from rlsweep.envs.adapters.opponents import Match
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Saved
from rlsweep.envs.seeds import Stream, generator
from rlsweep.envs.user_code import UserNetwork
from rlsweep.networks.policy import Policy
from rlsweep.networks.policy_file import read_policy
from rlsweep.sampling.transitions import Actor

LATEST, PAST = "latest", "past"


class OpponentPool:
    """The last ``size`` policy files that were added."""

    def __init__(
        self,
        size: int,
        latest_share: float,
        network: UserNetwork | None = None,
        files: Iterable[bytes] = (),
    ) -> None:
        self.size, self.latest_share, self._network = size, latest_share, network
        self.files = list(files)
        self._policies: dict[bytes, Policy] = {}

    def add(self, data: bytes) -> None:
        self.files = [*self.files, data][-self.size :]
        self._policies = {key: p for key, p in self._policies.items() if key in self.files}

    def policy(self, data: bytes) -> Policy:
        if data not in self._policies:
            self._policies[data] = read_policy(data, network=self._network)
        return self._policies[data]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, also by ``copy.copy``, has a list of its own and has read no file yet."""
        return OpponentPool, (self.size, self.latest_share, self._network, self.files)


class Matchmaker:
    """For one env. The episode's seed chooses a side and its opponent, who plays to the end."""

    def __init__(self, env: SeededEnv, pool: OpponentPool) -> None:
        self._env, self._pool = env, pool
        self._opponent: tuple[int, bytes] | None = None
        """The open episode's index and past policy."""

    def __call__(self, episode_index: int) -> Match:
        pool, sides = self._pool, self._env.resolved.facts.sides
        rng = generator(self._env.seed(episode_index), Stream.ACTIONS)
        for_side, for_latest, for_past = rng.random(3).tolist()
        side = sides[int(for_side * len(sides))]
        if for_latest < pool.latest_share:
            self._opponent = None
            return Match(side, LATEST, None)
        if self._opponent is None or self._opponent[0] != episode_index:
            self._opponent = episode_index, pool.files[int(for_past * len(pool.files))]
        return Match(side, PAST, Actor(pool.policy(self._opponent[1]), rng, {}))

    def save(self) -> Saved:
        """A replay needs the opponent, which may have left the pool since the episode began."""
        if self._opponent is None:
            return {}
        (index, data), files = self._opponent, self._pool.files
        return {"opponent": [index, files.index(data) if data in files else data]}

    def restore(self, saved: Saved) -> None:
        if "opponent" in saved:
            index, kept = saved["opponent"]
            self._opponent = index, kept if isinstance(kept, bytes) else self._pool.files[kept]
