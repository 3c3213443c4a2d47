"""``rlsweep check``."""

import math
import sys
from typing import TYPE_CHECKING, Any

from rlsweep.cli.formats import Format, print_rows, printable
from rlsweep.cli.options import File, Formatted, Sets

if TYPE_CHECKING:
    from rlsweep.envs.check import CheckReport
    from rlsweep.planning.trials import PlannedVariant
    from rlsweep.sweep.plan import Plan

_WORTH_WORKERS = 1.25


def check(file: File, sets: Sets = None, format: Formatted = Format.text) -> None:
    """Exercise the experiment's env, and name what would go wrong. Nothing is trained."""
    from rlsweep import api
    from rlsweep.sweep.plan import env_key

    plan = api.prepare(file, sets, None)[0].checked()
    first_users: dict[str, PlannedVariant] = {}
    for planned in plan.variants:
        first_users.setdefault(env_key(planned.variant), planned)
    checked = [(planned, plan.checks[key]) for key, planned in first_users.items()]
    for warning in dict.fromkeys(warning for _, report in checked for warning in report.warnings):
        _say(f"Warning: {warning}", sys.stderr)
    if format != Format.text:
        print_rows([_row(planned, report) for planned, report in checked], format)
        _say(_sweep_time(plan), sys.stderr)
        return
    trials = sum(len(planned.settings.seeds) for planned in plan.variants)
    for planned, report in checked:
        which = f" ({planned.name})" if len(checked) > 1 else ""
        verdict = (
            "it can be trained, despite the warnings" if report.warnings else "no faults found"
        )
        _say(f"{planned.facts.name}{which}: {verdict}.", sys.stdout)
        for label, text in _findings(planned, report, trials):
            _say(f"  {label:<15}{text}", sys.stdout)
        print()
    _say(_sweep_time(plan), sys.stdout)


def _row(planned: "PlannedVariant", report: "CheckReport") -> dict[str, Any]:
    workers, speedup = _best_workers(planned, report)
    return {
        "env": planned.facts.name,
        "variant": planned.name,
        "step_cost_s": report.step_cost_s,
        "step_waits": report.step_waits,
        "random_return": report.random_return,
        "mean_episode_length": report.mean_episode_length,
        "obeys_seed": report.obeys_seed,
        "warnings": len(report.warnings),
        "best_workers": workers,
        "forecast_speedup": speedup,
    }


def _findings(
    planned: "PlannedVariant", report: "CheckReport", trials: int
) -> list[tuple[str, str]]:
    from rlsweep.analysis.wording import counted, number

    codec, cost_s = report.recipe.observations, report.step_cost_s
    seen = [counted(codec.vector_size, "value")] if codec.vector_size else []
    seen += [f"a camera of {h} by {w} with {counted(c, 'channel')}" for c, h, w in codec.images]
    cost = f"{number(cost_s * 1e6)} µs" if cost_s < 1e-3 else f"{number(cost_s * 1e3)} ms"
    play = f"no episode ended in {counted(report.steps, 'step')}"
    if report.random_return is not None and report.mean_episode_length is not None:
        play = (
            f"a return of {number(report.random_return)} in {number(report.mean_episode_length)} "
            f"steps, as the mean of {counted(report.episodes, 'episode')}"
        )
    return [
        ("observations", ", ".join(seen)),
        ("actions", planned.facts.action_space),
        *(("put right", fix) for fix in report.fixes),
        ("a step", f"{cost}, {'mostly waiting' if report.step_waits else 'computing'}"),
        ("random policy", play),
        ("workers", _workers_advice(planned, report, trials)),
    ]


def _best_workers(planned: "PlannedVariant", report: "CheckReport") -> tuple[int, float]:
    """The worker count that would finish a trial soonest, and its speed-up over none."""
    from rlsweep.cli.forecast import forecast
    from rlsweep.planning.cpus import local_cores

    cores, envs = local_cores(), planned.batch.num_envs
    most = min(envs, 4 * cores if report.step_waits else cores)
    times_s = {n: forecast(planned, report, n, cores).total_s(0) for n in range(most + 1)}
    best = min(times_s, key=times_s.__getitem__)
    speedup = times_s[0] / times_s[best]
    return (best, speedup) if speedup >= _WORTH_WORKERS else (0, 1.0)


def _workers_advice(planned: "PlannedVariant", report: "CheckReport", trials: int) -> str:
    from rlsweep.planning.cpus import local_cores

    workers, speedup = _best_workers(planned, report)
    gain = f"{workers} should make a trial about {speedup:.1f} times as fast"
    if workers and not report.step_waits and trials >= local_cores():
        return f"{gain}, but not the sweep, whose {trials} trials already fill the cores"
    if workers:
        return f"likely to pay: {gain}"
    if planned.batch.num_envs == 1:
        return "cannot pay with num_envs: 1, since each needs an env of its own"
    if local_cores() == 1 and not report.step_waits:
        return "cannot pay on this machine's one core"
    return "unlikely to pay: they would save little of a trial's time, so spend cores on trials"


def _sweep_time(plan: "Plan") -> str:
    from rlsweep.analysis.wording import counted, duration
    from rlsweep.cli.forecast import STARTUP_S, forecast
    from rlsweep.planning.cpus import fair_concurrency, local_cores, wanted_cpus

    cores = local_cores()
    trials = [planned for planned in plan.variants for _ in planned.settings.seeds]
    cap = min(len(trials), fair_concurrency(plan.variants, cores) or cores)
    totals_s, longest_s, startups_s = [0.0, 0.0], [0.0, 0.0], {}
    for planned in plan.variants:
        settings, report = planned.settings, plan.check(planned)
        assert report is not None
        one = forecast(planned, report, settings.workers, cores)
        at_once = max(1, min(cap, math.floor(cores / wanted_cpus(settings))))
        startups_s[settings.workers] = one.worker_startup_s
        for bound in (0, 1):
            totals_s[bound] += len(settings.seeds) * one.total_s(bound) / at_once
            longest_s[bound] = max(longest_s[bound], one.total_s(bound))
    startup_s = STARTUP_S + sum(startups_s.values())
    low, high = (startup_s + max(pair) for pair in zip(totals_s, longest_s, strict=True))
    span = duration(high) if high < 1.2 * low else f"{duration(low)} to {duration(high)}"
    what = counted(len(trials), "trial")
    if plan.experiment.search is not None:
        what = f"One candidate of the search, trained in full ({what}),"
    return (
        f"{what} should take roughly {span} on this machine's {counted(cores, 'core')}, "
        "start-up and evaluation included."
    )


def _say(text: str, stream: Any) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=stream)
