"""Made-up scores, put through the real statistics. benchmarks/verdicts.py uses it too."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from synthetic import Variant

from rlsweep.analysis.effects import effects
from rlsweep.analysis.paired import Gains, differences
from rlsweep.analysis.scaling.families import families, wins
from rlsweep.analysis.sequential import after_look
from rlsweep.analysis.significance import beaten
from rlsweep.analysis.table import Table
from rlsweep.results.frames import StoredSweep
from rlsweep.results.matches import PANEL_SIZE
from rlsweep.results.records import Manifest, Summary, SweepRecord
from rlsweep.results.seeds import SequentialTest
from rlsweep.spec.seeds import AutoSeeds
from rlsweep.spec.trial import Trial


def two_humps(failing):
    return lambda rng, size: np.where(
        rng.random(size) < failing, rng.normal(-40, 5, size), rng.normal(210, 2, size)
    )


def unequal(ratio):
    return lambda rng, size: rng.normal(size=size) * np.geomspace(1, ratio, size[-2])[:, None]


# Each draws [..., variant, seed] for variants of one mean.
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "capped": lambda rng, size: np.minimum(rng.normal(500, 50, size), 500),
    "heavy-tailed": lambda rng, size: rng.standard_t(2, size),
    "10% fail": two_humps(0.1),
    "30% fail": two_humps(0.3),
    "50% fail": two_humps(0.5),
    "spreads 1 to 4": unequal(4),
    "spreads 1 to 30": unequal(30),
}


def false_claims(sweeps):
    """The share of sweeps [sweep, variant, seed] in which some variant is called worse."""
    return float(np.mean([beaten(sweep).any() for sweep in sweeps]))


def match_returns(rng, variants, seeds, panel=True, spread=1.0, cycles=0.5, games=8):
    """[variant, seed] in one sweep of a game whose variants are all alike.

    Trials differ in strength by ``spread`` logits, and by ``cycles`` in who suits whom. Without
    the ``panel``, each meets only the trials of the other variants.
    """
    count = variants * seeds
    strength, suits = rng.normal(0, spread, count), np.triu(rng.normal(0, cycles, (count, count)))
    wins = rng.binomial(games, expit(strength[:, None] - strength + suits - suits.T))
    variant, seed = np.divmod(np.arange(count), seeds)
    members = np.lexsort([rng.random(count), seed])[:PANEL_SIZE]
    meets = np.isin(np.arange(count), members) & ~np.eye(count, dtype=bool)
    meets = meets if panel else variant[:, None] != variant
    return np.average(2 * wins / games - 1, axis=1, weights=meets).reshape(variants, seeds)


@dataclass(frozen=True)
class Study:
    """Variants that are all alike, against baselines that are ``gap`` below them on average."""

    seeds: int = 3
    gap: float = 0
    seed_spread: float = 1
    episode_spread: float = 3
    failing: float = 0
    """The share of seeds that score 20 less than the rest."""
    episode_shape: str = "normal"
    days: int | None = None
    """If given, all episodes are drawn from this few, each of which suits RL or the baseline."""
    variants: int = 1
    baselines: int = 1
    tested: bool = False
    of_policies: bool = False
    """Whether ``gap`` is that of the policies that were trained, not of all that might be."""

    def signs(self, rng, episodes=30):
        """What one made-up study says of each baseline."""
        size = self.variants, self.seeds, 1
        skill = rng.normal(0, self.seed_spread, size) - 20 * (rng.random(size) < self.failing)
        skill += self.gap + (
            -skill.mean(1, keepdims=True) if self.of_policies else 20 * self.failing
        )
        shape = {
            "normal": lambda size: rng.normal(size=size),
            "heavy-tailed": lambda size: rng.standard_t(2, size),
            "skewed": lambda size: rng.lognormal(size=size) - np.exp(0.5),
        }[self.episode_shape]
        seeds, count = np.repeat(np.arange(self.seeds), episodes), self.seeds * episodes

        def play():
            days = rng.integers(self.days, size=count) if self.days else np.arange(count)
            luck = shape((self.variants + self.baselines, self.days or count))[:, days]
            luck *= self.episode_spread
            return skill[:, seeds, 0] + luck[: self.variants], luck[self.variants :], days

        ours, theirs, days = play()
        best = ours.mean(axis=1).argmax()
        if self.tested:
            ours, theirs, days = play()
        # Skew would cancel between two players who both had it.
        theirs *= self.episode_shape != "skewed"
        gains = [Gains.of(ours[best] - rule, seeds, days) for rule in theirs]
        return [d.sign for d in differences(gains, picked_from=self.variants, fresh=self.tested)]

    def claims(self, runs):
        """The share of studies with any verdict. With a gap, of those with the right one."""
        rng = np.random.default_rng(0)
        signs = np.array([self.signs(rng) for _ in range(runs)])
        right = signs == np.sign(self.gap)
        return float((right if self.gap else ~right).any(axis=1).mean())


STUDIES = {
    "normal seeds and episodes": {},
    "seeds all alike": {"seed_spread": 0},
    "a deterministic env": {"episode_spread": 0},
    "heavy-tailed episodes": {"episode_shape": "heavy-tailed", "seed_spread": 0.3},
    "skewed episodes": {"episode_shape": "skewed", "seed_spread": 0},
    "all seeds play the same 3 episodes": {"days": 3},
    "all seeds play the same 12 episodes": {"days": 12},
    "4 baselines": {"baselines": 4},
    "the best of 10 variants": {"variants": 10},
    "the best of 10 variants, on a test env": {"variants": 10, "tested": True},
    "10% of seeds fail": {"failing": 0.1, "of_policies": True},
    "half of the seeds fail": {"failing": 0.5, "of_policies": True},
}


def run_waves(scores, aucs=None, *, least=4, margin=0.0, solved_at=np.inf):
    """``seeds: auto`` on [variant, seed], with as many seeds at most. Also gives its trials."""
    names, most = [str(index) for index in range(len(scores))], scores.shape[1]
    state = SequentialTest(by="final_return", variants=names, left=names)
    counts = dict.fromkeys(names, 0)
    for seeds in AutoSeeds(least, most, None, margin, "").waves:
        counts |= dict.fromkeys(state.left, seeds)
        seen = (
            {name: table[int(name), : counts[name]] for name in names}
            for table in (scores, scores if aucs is None else aucs)
        )
        state = after_look(
            state, seeds, *seen, last=seeds == most, margin=margin, solved_at=solved_at
        )
        if state.ending:
            break
    return state, sum(counts.values())


def claims_by_kind(draw, rng, seeds):
    """Which kinds of difference are claimed in a grid of 3 rates by 3 worker counts, all alike."""
    variants = [
        Variant(f"{lr} {w}", workers=w, swept={"params.lr": lr, "workers": w}, target=None).record
        for lr, w in itertools.product((1, 2, 3), repeat=2)
    ]
    finals, aucs, speeds = draw(rng, (3, len(variants), seeds))
    trials, manifests = [], {}
    for (v, variant), seed in itertools.product(enumerate(variants), range(seeds)):
        trials.append(Trial(f"{v} {seed}", variant, seed))
        summary = Summary(
            env_steps=variant.steps,
            final_return=finals[v, seed],
            auc=aucs[v, seed],
            steps_per_s=10_000 + speeds[v, seed],
        )
        manifests[trials[-1].id] = Manifest(status="finished", summary=summary)
    sweep = SweepRecord(name="alike", engine="fast", variants=variants, trials=trials)
    table = Table.of(StoredSweep(None, sweep, manifests))
    found = families(table.results)
    return {
        "verdicts": any(entry.verdict == "worse" for entry in table.entries),
        "effects": any(level.verdict == "worse" for e in effects(table) for level in e.levels),
        "learned less": any(wins(f.timed, "auc", f.tests) for f in found),
        "faster": any(wins(f.timed, "steps_per_s", f.tests) for f in found),
    }
