"""How far apart two players are on the same episodes. docs/tables.md gives the error rates.

The gain in an episode owes something to the seed that trained the policy and something to the
episode. An interval must allow for both: three seeds can agree by chance where episodes are noisy,
and many episodes say nothing of the next seed. So it is the wider of one over seeds and one over
episodes, and wider still where seeds share episodes, whose luck the seeds' spread cannot show.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rlsweep.analysis.estimates import ALPHA


@dataclass(frozen=True)
class Difference:
    """A mean gain per episode. An end of its interval is infinite where the data set none."""

    mean: float
    low: float
    high: float
    seeds: int
    episodes: int
    """The number of different ones."""
    mostly_seeds: bool = False
    """Whether the seeds' spread adds more to the interval than the episodes' does."""

    @property
    def sign(self) -> int:
        """1 or -1 if it is significant, and 0 if not."""
        return int(self.low > 0) - int(self.high < 0)

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.high - self.low)

    def reversed(self) -> "Difference":
        return replace(self, mean=-self.mean, low=-self.high, high=-self.low)


@dataclass(frozen=True)
class Gains:
    """The means of some gains, with the squared standard errors that each source of luck gives."""

    mean: float
    seeds: int
    episodes: int
    by_seed: float
    by_episode: float
    shared: float
    """The part of ``by_episode`` that is due to several seeds playing one episode."""

    @classmethod
    def of(cls, gains: np.ndarray, seeds: np.ndarray, episodes: np.ndarray) -> "Gains":
        """Each gain has a label for its seed, and one that is equal for repeats of an episode."""
        seed, episode = (np.unique(labels, return_inverse=True)[1] for labels in (seeds, episodes))
        count = int(episode.max()) + 1
        cell = np.unique(seed * count + episode, return_inverse=True)[1]
        by_seed, by_episode, by_cell = (_jackknife(gains, part) for part in (seed, episode, cell))
        shared = max(0.0, by_episode - by_cell) if count > 1 else math.inf
        return cls(float(gains.mean()), int(seed.max()) + 1, count, by_seed, by_episode, shared)

    def difference(
        self, level: float = ALPHA, picked_from: int = 1, fresh: bool = False
    ) -> Difference:
        """The first player was the best of ``picked_from``, which flatters only its gain.

        ``fresh`` episodes had no part in that pick. The luck of its seeds goes with it even there.
        """
        tail = level / 2
        below = self._margin(tail / picked_from, tail if fresh else tail / picked_from)
        above = self._margin(tail, tail)
        # The seeds' means also differ by the luck of the episodes that they do not share.
        mostly_seeds = self.by_seed - (self.by_episode - self.shared) > self.by_episode
        low, high = self.mean - below, self.mean + above
        return Difference(self.mean, low, high, self.seeds, self.episodes, mostly_seeds)

    def _margin(self, seed_tail: float, episode_tail: float) -> float:
        if min(self.seeds, self.episodes) < 2:
            return math.inf
        t_seed = special.stdtrit(self.seeds - 1, 1 - seed_tail)
        t_episode = special.stdtrit(self.episodes - 1, 1 - episode_tail)
        over_seeds = t_seed**2 * self.by_seed + t_episode**2 * self.shared
        return math.sqrt(max(over_seeds, t_episode**2 * self.by_episode))


def differences(
    gains: Sequence[Gains], level: float = ALPHA, picked_from: int = 1, fresh: bool = False
) -> list[Difference]:
    """One player against several, which share the level. Those decided leave the count (Holm)."""
    found: dict[int, Difference] = {}
    left = list(range(len(gains)))
    while left:
        found |= {n: gains[n].difference(level / len(left), picked_from, fresh) for n in left}
        undecided = [n for n in left if not found[n].sign]
        left = undecided if len(undecided) < len(left) else []
    return [found[n] for n in range(len(gains))]


def _jackknife(values: np.ndarray, groups: np.ndarray) -> float:
    """The mean's squared standard error, from leaving out each group. They may differ in size."""
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        return math.inf
    shifts = np.bincount(groups, values - values.mean()) / (len(values) - sizes)
    return float((shifts**2).sum() * (len(sizes) - 1) / len(sizes))
