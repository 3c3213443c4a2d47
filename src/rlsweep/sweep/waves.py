"""``seeds: auto``: training seeds in waves, until each env's variants are told apart.

Every run plays the waves from the first, with stored trials standing in for training. A look sees
a whole wave and nothing later, so neither a stop nor the order in which trials end changes it.
"""

import math
from collections import Counter
from collections.abc import Sequence

from rlsweep.analysis.loading import variant_results
from rlsweep.analysis.ranking import contenders_of, scores
from rlsweep.analysis.sequential import after_look, conclusion, level_of
from rlsweep.analysis.variants import VariantResults, grouped
from rlsweep.analysis.wording import counted, listing, quoted
from rlsweep.planning.search import require_fitting_metric
from rlsweep.planning.trials import PlannedVariant, trials_of
from rlsweep.results.frames import StoredSweep, read_manifests
from rlsweep.results.records import SweepRecord
from rlsweep.results.seeds import SeedsRecord, SequentialTest, write_seeds
from rlsweep.spec.metrics import WHOLE_RUN, column_of, require_target
from rlsweep.spec.seeds import AutoSeeds
from rlsweep.spec.trial import Trial
from rlsweep.sweep.final_scores import play_panels
from rlsweep.sweep.trial_runner import TrialRunner


def run_waves(
    run: TrialRunner,
    variants: Sequence[PlannedVariant],
    auto: AutoSeeds,
    seeds: Sequence[int],
    alongside: Sequence[Trial[PlannedVariant]] = (),
) -> list[Trial[PlannedVariant]]:
    """Returns every trial that was asked for. Variants take ``seeds`` from the front."""
    by = auto.by or _default_metric(run, variants)
    for variant in variants:
        require_fitting_metric(by, variant, auto.place)
        require_target(by, variant.target_return, auto.place)
    counts = dict.fromkeys((variant.name for variant in variants), auto.min)

    def wanted() -> list[Trial[PlannedVariant]]:
        return trials_of([v.with_seeds(seeds[: counts[v.name]]) for v in variants])

    # Stores the worker count of older trials, which the index is about to forget.
    run.find(trials_of([variant.with_seeds(seeds) for variant in variants]))
    sweep = run.index.write([*alongside, *wanted()])
    own = [result for result in _results(run, sweep, [], by) if result.name in counts]
    in_training = column_of(by) in ("train_return", "auc", *WHOLE_RUN)
    by_env = grouped(own, lambda result: result.scope("auc" if in_training else "final_return"))
    tests = [
        SequentialTest(by=by, variants=(names := [v.name for v in env]), left=names)
        for env in by_env.values()
    ]
    trials: list[Trial[PlannedVariant]] = []
    for look, (before, count) in enumerate(zip([0, *auto.waves], auto.waves, strict=False)):
        left = [name for test in tests if not test.ending for name in test.left]
        if not left:
            break
        counts |= dict.fromkeys(left, count)
        found = run.find(wanted())
        trials, new = [stored.trial for stored in found], set(seeds[before:count])
        wave = [
            s
            for s in found
            if s.trial.seed in new
            and (
                s.state != "kept"
                or s.manifest.summary.target_return != s.trial.variant.target_return
            )
        ]
        if wave:
            write_seeds(run.store, SeedsRecord(races=tests, level=level_of(look)))
            remaining = f"{len(left)} of {counted(len(variants), 'variant')} left"
            run.display.stage = f"wave {look + 1}: {remaining}"
            who = f" ({listing([quoted(name) for name in left], 3)})" if look else ""
            run.display.note(f"Wave {look + 1}, up to {count} seeds each: {remaining}{who}.")
            ids = [stored.trial.id for stored in wave]
            done = run.complete_stored(wave, [*alongside, *(t for t in trials if t.id not in ids)])
            run.require_stored(done)
            renamed = dict(zip(ids, done, strict=True))
            trials = [renamed.get(trial.id, trial) for trial in trials]
        results = _results(run, sweep, trials, by)
        tests = [test if test.ending else _look(test, results, count, auto) for test in tests]
    run.index.write([*alongside, *trials])
    level = level_of(max(test.looks for test in tests) - 1)
    write_seeds(run.store, SeedsRecord(races=tests, level=level))
    for test, env in zip(tests, by_env, strict=True):
        run.display.note(f"On {env}: " * (len(tests) > 1) + str(conclusion(test)))
    return trials


def _default_metric(run: TrialRunner, variants: Sequence[PlannedVariant]) -> str:
    if not all(variant.settings.evaluation for variant in variants):
        return "auc"
    games = Counter(v.scoring for v in variants if run.plan.evaluation_env(v).facts.competitive)
    # Variants of a game are told apart by playing each other, if each has another to play.
    is_contest = games.total() == len(variants) and min(games.values()) > 1
    return "match_return" if is_contest else "final_return"


def _results(
    run: TrialRunner, sweep: SweepRecord, trials: list[Trial[PlannedVariant]], by: str
) -> list[VariantResults]:
    """The table's view of just these trials."""
    variants = {variant.name: variant for variant in sweep.variants}
    records = [Trial(trial.id, variants[trial.variant.name], trial.seed) for trial in trials]
    part = sweep.model_copy(update={"trials": records})
    if column_of(by).startswith("match_"):
        part = play_panels(run, part)
    return variant_results(StoredSweep(run.store, part, read_manifests(run.store, records)))


def _look(
    test: SequentialTest, results: list[VariantResults], seeds: int, auto: AutoSeeds
) -> SequentialTest:
    own = [result for result in results if result.name in test.variants]
    distinct = {result.name for result in contenders_of(own, test.by)}
    aucs = scores(own, "auc")
    if len({result.scope("auc") for result in own}) > 1:
        # Training returns under different rewards must decide nothing.
        aucs = {name: values[:0] for name, values in aucs.items()}
    return after_look(
        test.model_copy(update={"left": [name for name in test.left if name in distinct]}),
        seeds,
        scores(own, test.by),
        aucs,
        last=seeds == auto.max,
        margin=auto.margin,
        solved_at=_solved_at(own[0], test.by),
    )


def _solved_at(result: VariantResults, by: str) -> float:
    """Seeds that all fail can agree exactly too, and that is no maximum."""
    if by == "success_rate":
        return 1.0
    if by.startswith("match_"):
        return math.inf
    if result.variant.target_return is not None:
        return result.variant.target_return
    random = result.random_return
    return math.inf if random is None else random + 0.1 * abs(random) + 1e-9
