"""Made-up scores, put through the real statistics. benchmarks/verdicts.py uses it too."""

import itertools

import numpy as np
from synthetic import Variant

from rlsweep.analysis.effects import effects
from rlsweep.analysis.scaling.families import families, wins
from rlsweep.analysis.sequential import after_look
from rlsweep.analysis.significance import beaten
from rlsweep.analysis.table import Table
from rlsweep.results.frames import StoredSweep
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
