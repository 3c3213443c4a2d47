"""How often verdicts are wrong: ``python benchmarks/verdicts.py [NAME ...]``.

``fixed``, ``power``, ``claims``, ``waves``, ``baselines`` and ``games`` simulate, from fixed seeds.
``real`` and ``grid`` train.
"""

import sys

import numpy as np
from harness import ROOT, measured, run_chosen, verdict

from rlsweep.analysis.significance import beaten

sys.path.insert(0, str(ROOT / "tests"))
from simulations import (
    SHAPES,
    STUDIES,
    Study,
    claims_by_kind,
    false_claims,
    match_returns,
    run_waves,
    two_humps,
)

VARIANTS, SEEDS, MOST_SEEDS = (2, 3, 6, 10, 20), (3, 5, 10), 30
REAL_SEEDS = 60


def _rates(work, rates):
    measure = ", ".join(f"{rate:.1%}" for rate in rates)
    verdict(work, measure, "at most 6%", max(rates) <= 0.06)


def _fixed(name, draw):
    rng = np.random.default_rng(0)
    for seeds in SEEDS:
        rates = [false_claims(draw(rng, (16_000 // k, k, seeds))) for k in VARIANTS]
        _rates(f"false claims, {name}, {seeds} seeds, {VARIANTS} variants", rates)


def _waves(name, draw):
    """The second draw stands for auc, which decides once capped scores reach their maximum."""
    rng, rates = np.random.default_rng(0), []
    for k in (2, 6, 20):
        sweeps = draw(rng, (max(400, 3000 // k), k, MOST_SEEDS))
        aucs = rng.normal(size=sweeps.shape)
        tests = (run_waves(*pair, solved_at=475)[0] for pair in zip(sweeps, aucs, strict=True))
        rates.append(np.mean([bool(found.dropped) for found in tests]))
    _rates(f"false drops with seeds: auto, {name}, (2, 6, 20) variants", rates)


def fixed():
    for name, draw in SHAPES.items():
        _fixed(name, draw)
    # The hard case: on few seeds, an unlucky variant looks just like one that never learns.
    rng, rates = np.random.default_rng(0), []
    for seeds in SEEDS:
        equal, poor = two_humps(0.5)(rng, (2000, 6, seeds)), rng.normal(-40, 5, (2000, 3, seeds))
        rates.append(np.mean([beaten(s)[:6].any() for s in np.concatenate([equal, poor], axis=1)]))
    work = f"false claims among 6 at 50% fail, beside 3 that never learn, {SEEDS} seeds"
    print(f"| {work} | {', '.join(f'{rate:.1%}' for rate in rates)} | | |", flush=True)


def power():
    rng = np.random.default_rng(0)
    for name, means in {"one ahead": [4, 0, 0, 0], "one behind": [4, 4, 4, 0]}.items():
        sweeps = rng.normal(np.array(means)[:, None], size=(4000, 4, 5))
        found = np.mean([beaten(sweep)[np.array(means) == 0].all() for sweep in sweeps])
        work = f"every gap of 4 deviations is found, 4 variants, 5 seeds, {name}"
        verdict(work, f"{found:.1%}", "at least 80%", found >= 0.8)


def claims():
    rng = np.random.default_rng(0)
    for name in ("normal", "50% fail", "spreads 1 to 4"):
        for seeds in (3, 10):
            found = [claims_by_kind(SHAPES[name], rng, seeds) for _ in range(400)]
            rates = [np.mean([run[kind] for run in found]) for kind in found[0]]
            _rates(f"false {' / '.join(found[0])}, {name}, {seeds} seeds, 3 by 3 grid", rates)


def waves():
    for name, draw in SHAPES.items():
        _waves(name, draw)
    for most in (20, MOST_SEEDS):
        sweeps = np.random.default_rng(0).normal(np.arange(10)[:, None], size=(1000, 10, most))
        tests = [run_waves(sweep) for sweep in sweeps]
        spent = np.mean([trials for _, trials in tests]) / (10 * most)
        dropped = np.mean([len(found.dropped) for found, _ in tests])
        in_full = np.mean([beaten(sweep).sum() for sweep in sweeps])
        verdict(
            f"10 normal variants a deviation apart, max {most}",
            f"{spent:.0%} of the trials; drops {dropped:.2f} against {in_full:.2f}",
            "at most 50%; at least 90% as many",
            spent <= 0.5 and dropped >= 0.9 * in_full,
        )


def baselines():
    counts, runs = (1, 2, 3, 5, 10), 2000

    def rates(**study):
        return [Study(seeds, **study).claims(runs if seeds > 1 else 100) for seeds in counts]

    def show(work, found):
        print(
            f"| {work}, {counts} seeds | {', '.join(f'{r:.1%}' for r in found)} | | |", flush=True
        )

    for name, study in STUDIES.items():
        _rates(f"false verdicts on a baseline, {name}, {counts} seeds", rates(**study))
    # No test can know of a failure that no seed showed.
    for failing in (0.1, 0.5):
        show(f"false if read as about retraining, {failing:.0%} fail", rates(failing=failing))
    runs = 400
    for gap in (2, 4, 8):
        show(f"a gap of {gap} seed deviations is found", rates(gap=gap))
    for gap in (8, -8):
        study = {"gap": gap, "variants": 10, "tested": True}
        show(f"a gap of {gap} is found for the best of 10, on a test env", rates(**study))


def games():
    rng = np.random.default_rng(0)
    for seeds in SEEDS:
        rates = [
            false_claims(match_returns(rng, k, seeds) for _ in range(8000 // k)) for k in VARIANTS
        ]
        _rates(f"false claims by match return, {seeds} seeds, {VARIANTS} variants", rates)
    rate = false_claims(match_returns(rng, 2, 5, panel=False) for _ in range(4000))
    print(f"| the same if 2 variants of 5 seeds met only each other | {rate:.1%} | | |", flush=True)


def real():
    """One arm setting whose seeds sometimes stall, dealt at random into made-up variants."""
    experiment = {
        "imports": [str(ROOT / "envs" / "arm.py")],
        "env": "SixAxisArm-v0",
        "algorithm": "ppo",
        "steps": 47_520,
        "seeds": REAL_SEEDS,
        "num_envs": 1,
        "params": {
            **{"steps_per_round": 132, "minibatch_size": 33, "num_epochs": 4},
            **{"lr": 2.5e-4, "entropy_coeff": 0.01},
        },
        "evaluation": {"every": 47_520, "episodes": 1},
    }
    with measured(experiment) as run:
        scores = run.results.trials["final_return"].to_numpy()
    print(f"The seeds' scores: {np.sort(scores).round().astype(int).tolist()}", file=sys.stderr)
    rng = np.random.default_rng(0)
    for seeds in SEEDS:
        counts = [k for k in VARIANTS if k * seeds <= REAL_SEEDS]
        deals = rng.permuted(np.tile(scores, (4000, 1)), axis=1)
        rates = [false_claims(deals[:, : k * seeds].reshape(-1, k, seeds)) for k in counts]
        _rates(f"false claims, real scores, {seeds} seeds, {tuple(counts)} variants", rates)
    _waves("real scores, drawn with replacement", lambda rng, size: rng.choice(scores, size))


def grid():
    with measured(ROOT / "experiments" / "grid.yaml", "--set", "seeds=auto") as run:
        table = run.results.table()
    left = table[table["verdict"] != "worse"]["variant"].tolist()
    verdict(
        "experiments/grid.yaml with seeds: auto",
        f"{len(left)} of 9 left ({', '.join(left)}) after {table['seeds'].sum()} trials "
        f"and {run.seconds:.0f} s",
        "at most 3, in 600 s",
        len(left) <= 3 and run.seconds <= 600,
    )


if __name__ == "__main__":
    run_chosen({f.__name__: f for f in (fixed, power, claims, waves, baselines, games, real, grid)})
