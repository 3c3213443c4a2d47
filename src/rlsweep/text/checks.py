"""What ``check`` finds out about an experiment's envs, and how long the sweep should take."""

from statistics import fmean
from typing import Any

from rlsweep.analysis.wording import counted, number
from rlsweep.envs.checks.check import CheckReport
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.envs.spaces.grouping import named
from rlsweep.planning.agents import agents_lines
from rlsweep.planning.trials import PlannedVariant
from rlsweep.sweep.env_requests import env_key
from rlsweep.sweep.final_scores import try_baselines
from rlsweep.sweep.fit import memory_findings
from rlsweep.sweep.forecast.durations import best_workers
from rlsweep.sweep.forecast.measuring import Machine
from rlsweep.sweep.plan import Plan
from rlsweep.text.forecasts import forecast_or_why_not
from rlsweep.text.formats import Format, Output, Rows, say


def show_check(plan: Plan, to: Output) -> Rows:
    """Of a checked plan. Returns a row per env."""
    first_users: dict[str, PlannedVariant] = {}
    for planned in plan.variants:
        first_users.setdefault(env_key(planned), planned)
    checked = [(planned, plan.checks[key]) for key, planned in first_users.items()]
    memory = {planned.name: memory_findings(plan, planned) for planned, _ in checked}
    warnings = {p.name: [*report.warnings, *memory[p.name][2]] for p, report in checked}
    for planned, _ in checked:
        for other in _other_envs(plan, planned).values():
            warnings[planned.name] += other.warnings
    baselines = try_baselines(plan)
    for warning in dict.fromkeys(warning for found in warnings.values() for warning in found):
        say(f"Warning: {warning}", to.err)
    found = forecast_or_why_not(plan)
    machine = found.machine
    trials = sum(len(planned.settings.seeds) for planned in plan.variants)
    rows = [
        _row(p, report, machine) | {"warnings": len(warnings[p.name]), **memory[p.name][1]}
        for p, report in checked
    ]
    if to.format != Format.text:
        to.rows(rows)
        say(found.text, to.err)
        return rows
    for planned, report in checked:
        which = f" ({planned.name})" if len(checked) > 1 else ""
        verdict = (
            "it can be trained, despite the warnings"
            if warnings[planned.name]
            else "no faults found"
        )
        say(f"{planned.facts.name}{which}: {verdict}.", to.out)
        for label, text in [
            *_findings(planned, report, trials, machine),
            *(("network", text) for text in _networks(plan, planned)),
            ("memory", memory[planned.name][0]),
        ]:
            say(f"  {label:<15}{text}", to.out)
        for label, other in _other_envs(plan, planned).items():
            say(f"  {label:<15}random policy: {_random_play(other)}", to.out)
        if returns := baselines.get(planned.name):
            played = ", ".join(f"{name} {number(value)}" for name, value in returns.items())
            is_game = planned.facts.competitive
            how = "against random play, once on each side" if is_game else "in one episode"
            say(f"  {'baselines':<15}return {how}: {played}", to.out)
        print(file=to.out)
    say(found.text, to.out)
    return rows


def _networks(plan: Plan, planned: PlannedVariant) -> list[str]:
    """Each of the user's that trains on this variant's env."""
    lines = (
        f"{v.network.name} gives {counted(report.features, 'feature')}, "
        f"with {counted(report.weights, 'weight')}"
        for v in plan.variants
        if v.network and env_key(v) == env_key(planned) and (report := plan.network_check(v))
    )
    return list(dict.fromkeys(lines))


def _other_envs(plan: Plan, planned: PlannedVariant) -> dict[str, CheckReport]:
    """Each of these is laid over the one before it, and is left out if it is the same."""
    own, evaluation = plan.check(planned), plan.evaluation_check(planned)
    pairs = {
        "evaluation env": (evaluation, own),
        "test env": (plan.test_check(planned), evaluation),
    }
    return {label: env for label, (env, below) in pairs.items() if env and env is not below}


def _row(planned: PlannedVariant, report: CheckReport, machine: Machine | None) -> dict[str, Any]:
    workers, speedup = best_workers(planned, machine) if machine else (None, None)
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
    planned: PlannedVariant, report: CheckReport, trials: int, machine: Machine | None
) -> list[tuple[str, str]]:
    cost_s = report.step_cost_s
    cost = f"{number(cost_s * 1e6)} µs" if cost_s < 1e-3 else f"{number(cost_s * 1e3)} ms"
    return [
        *_spaces(report.resolved),
        *(("adapted", fix) for fix in (*report.resolved.notes, *report.fixes)),
        *agents_lines(planned, report.resolved).items(),
        *_kind(planned),
        ("time per step", f"{cost}, {'mostly waiting' if report.step_waits else 'using the CPU'}"),
        ("random policy", _random_play(report)),
        *([("workers", workers_advice(planned, trials, machine))] if machine else []),
    ]


def _spaces(env: ResolvedEnv) -> list[tuple[str, str]]:
    def seen(codec: ObservationCodec) -> str:
        parts = [counted(codec.vector_size, "value")] if codec.vector_size else []
        parts += [
            f"a camera of {h} by {w} with {counted(c, 'channel')}" for c, h, w in codec.images
        ]
        return ", ".join(parts)

    def done(codec: ActionCodec) -> str:
        choices = [counted(size, "choice") for size in codec.sizes]
        return ", ".join(choices + [counted(codec.continuous, "value")] * bool(codec.continuous))

    if len(env.roles) < 2:
        return [("observations", seen(env.observations)), ("actions", env.facts.action_space)]
    return [
        ("observations", "; ".join(f"{r.name}: {seen(r.observations)}" for r in env.roles)),
        ("actions", "; ".join(f"{r.name}: {done(r.actions)}" for r in env.roles)),
    ]


def _random_play(report: CheckReport) -> str:
    if report.mean_episode_length is None:
        return f"no episode ended in {counted(report.steps, 'step')}"
    length, episodes = number(report.mean_episode_length), counted(report.episodes, "episode")
    if report.random_return is None:
        return f"episode length {length}, over {episodes}; steps are too slow to measure its return"
    mean = number(report.random_return)
    if report.agent_returns:  # Their mean is 0 in a zero-sum game.
        env, each = report.resolved, report.agent_returns
        groups = (
            named(env.facts.sides)
            if env.facts.competitive
            else {r.name: r.agents for r in env.roles}
        )
        means = (
            f"{number(fmean(each[a] for a in group))} for {name}" for name, group in groups.items()
        )
        mean = f"{', '.join(means)},"
    return f"mean return {mean} and episode length {length}, over {episodes}"


def _kind(planned: PlannedVariant) -> list[tuple[str, str]]:
    facts = planned.facts
    if facts.kind == "vector":
        return [("vector env", f"in use, in blocks of {min(facts.block, planned.batch.num_envs)}")]
    offer = "available: `vectorize: true` steps many copies in one call"
    return [("vector env", offer)] if facts.offers_vector else []


def workers_advice(planned: PlannedVariant, trials: int, machine: Machine) -> str:
    report = machine.costs[planned.name].env
    workers, speedup = best_workers(planned, machine)
    gain = f"{workers} should make a trial about {speedup:.1f} times as fast"
    if workers and not report.step_waits and trials >= machine.cores:
        return f"{gain}, but not the sweep: its {trials} trials already keep every core busy"
    if workers:
        return f"worth adding: {gain}"
    if planned.batch.num_envs == 1:
        return "no speed-up with num_envs: 1, since each worker needs an env of its own"
    if planned.batch.num_envs <= planned.facts.block:
        return "no speed-up, since all of num_envs are in one vector env"
    if machine.cores == 1 and not report.step_waits:
        return "no speed-up on this machine's one core"
    return "not needed: workers only step envs, which is a small part of this trial's time"
