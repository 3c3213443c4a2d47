"""Learning beyond what defaults.py measures: ``python benchmarks/learning.py [NAME ...]``."""

from harness import ROOT, measured, run_chosen, verdict
from scipy import stats

EXPERIMENTS = ROOT / "experiments"


def hopper():
    with measured(EXPERIMENTS / "reference" / "hopper.yaml") as run:
        trials = run.results.trials
    for algorithm, returns in trials.groupby("algorithm")["final_return"]:
        measure = f"{returns.mean():.1f} (seeds from {returns.min():.1f} to {returns.max():.1f})"
        verdict(f"hopper, {algorithm}", measure, 2000, returns.mean() >= 2000)


def engines():
    with measured(EXPERIMENTS / "reference" / "engines.yaml") as run:
        trials = run.results.trials
    for group, rows in trials.groupby("group"):
        fast, stock = (rows[rows["engine"] == engine]["auc"] for engine in ("fast", "stock"))
        gap = stats.ttest_ind(fast, stock, equal_var=False).confidence_interval()
        finals = rows.groupby("engine")["final_return"].mean()
        verdict(
            f"{group}, fast against stock",
            f"auc {fast.mean():.1f} against {stock.mean():.1f} "
            f"(gap {gap.low:.1f} to {gap.high:.1f}); "
            f"final return {finals['fast']:.0f} against {finals['stock']:.0f}",
            "no worse",
            gap.high >= 0,
        )


def shipped():
    for name, target in [("arm", 0.9), ("dungeon", 1.0)]:
        with measured(EXPERIMENTS / f"{name}.yaml") as run:
            success = run.results.trials["success_rate"]
        measure = f"{success.mean():.1%} success (worst seed {success.min():.0%})"
        verdict(name, measure, f"{target:.0%}", success.mean() >= target)


def lock():
    with measured(EXPERIMENTS / "lock.yaml", "--in-process") as run:
        trials = run.results.trials
    for group, success in trials.groupby("group")["success_rate"]:
        measure = (
            f"{success.mean():.0%} success (seeds from {success.min():.0%} to {success.max():.0%})"
        )
        target, met = (
            ("0%", success.max() == 0) if group == "neither" else ("90%", success.mean() >= 0.9)
        )
        verdict(f"lock, {group}", measure, target, met)


def search():
    winners, spent = {}, {}
    for stopping in ("true", "false"):
        flag = f"search.early_stopping={stopping}"
        with measured(EXPERIMENTS / "arm-search.yaml", "--set", flag) as run:
            trials, seconds = run.results.trials, run.seconds
        confirmed = trials[trials["variant"].str.startswith("confirm")].groupby("variant")
        winners[stopping] = max((r["final_return"] for _, r in confirmed), key=lambda r: r.mean())
        baseline = trials[trials["variant"] == "baseline"]["final_return"]
        spent[stopping] = trials["env_steps"].sum()
        if stopping == "true":
            better = stats.ttest_ind(
                winners[stopping], baseline, equal_var=False, alternative="greater"
            )
            measure = (
                f"{winners[stopping].mean():.1f} against {baseline.mean():.1f} in {seconds:.0f} s"
            )
            # The winner is the best of three, so the level is a third of 5%.
            met = better.pvalue < 0.05 / 3 and seconds <= 600
            verdict("the winner against the baseline", measure, "better, in 600 s", met)
    share = spent["true"] / spent["false"]
    measure = f"{share:.0%}: {spent['true']:,} against {spent['false']:,}"
    verdict("env steps with early stopping, confirmation included", measure, "50%", share <= 0.5)
    gap = stats.ttest_ind(winners["true"], winners["false"], equal_var=False).confidence_interval()
    verdict(
        "confirmed score with and without",
        f"{winners['true'].mean():.1f} against {winners['false'].mean():.1f} "
        f"(gap {gap.low:.1f} to {gap.high:.1f})",
        "within noise",
        gap.high >= 0,
    )


if __name__ == "__main__":
    run_chosen({f.__name__: f for f in (hopper, engines, shipped, lock, search)})
