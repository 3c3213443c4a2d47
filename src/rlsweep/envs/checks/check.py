"""Exercises an env without Ray, and names what would go wrong in training."""

import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean, stdev

from rlsweep.envs.adapters.choice import block_sizes, vec_envs
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.state import State, changed, state_of
from rlsweep.envs.adapters.time_limit import patience_for
from rlsweep.envs.adapters.vec_env import Sampler, VecEnv
from rlsweep.envs.checks import behaviour, copies, repeatability
from rlsweep.envs.checks.agents import WatchedAgents
from rlsweep.envs.checks.checked_env import CheckedEnv
from rlsweep.envs.checks.diagnosis import refused
from rlsweep.envs.checks.lessons import check_lessons
from rlsweep.envs.checks.play import Play, digest, is_enough, play_checked, play_randomly, replays
from rlsweep.envs.checks.statistics import running_statistics
from rlsweep.envs.checks.wrappers import LostSteps
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.printing import cut_short
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream, generator, global_random_state_kept, seed_global_random_state
from rlsweep.envs.spaces.notes import spaces_notes
from rlsweep.errors import InputError, TrialError

CALL_TIMEOUT_S = 30.0
_STEPS_TO_TIME_A_BLOCK = 1000


@dataclass(frozen=True)
class CheckReport:
    resolved: ResolvedEnv
    warnings: list[str]
    fixes: list[str]
    """Flaws that rlsweep puts right by itself."""
    obeys_seed: bool
    step_cost_s: float
    """A step with its share of a reset."""
    step_waits: bool
    """Whether a step mostly waits, for a simulator say, instead of computing."""
    random_return: float | None
    """Over a fixed amount of play, so the same on any machine. None if that would take long."""
    mean_episode_length: float | None
    """None if no episode ended in the time that the check takes."""
    episodes: int
    steps: int
    env_bytes: int = 0
    """The resident memory that one more copy of the env takes, with any process that it starts."""
    random_std: float | None = None
    random_success_rate: float | None = None
    agent_returns: Mapping[str, float] = field(default_factory=dict)
    """Each agent's mean in random play, if they compete or have several roles."""
    build_s: float = 0.0
    """What one more copy takes to build."""
    check_s: float = 0.0
    """What this check took."""


def check_env(
    request: EnvRequest,
    timeout_s: float | None = None,
    resolved: ResolvedEnv | None = None,
    alone: bool = False,
) -> CheckReport:
    """Raises InputError for a fault that would spoil training. ``timeout_s`` bounds each call.

    Pass ``resolved`` if the request is already resolved, and ``alone`` if no process will hold
    two copies of the env.
    """
    timeout_s, started = timeout_s or CALL_TIMEOUT_S, time.perf_counter()
    resolved = resolved or resolve(request, timeout_s)
    notes = dict.fromkeys(
        [
            *resolved.notes,
            *(
                note
                for role in resolved.padding.roles
                for note in spaces_notes(role.observations, request)
            ),
        ]
    )
    resolved = replace(resolved, notes=tuple(notes))
    with global_random_state_kept(), cut_short():
        seed_global_random_state(0)
        report = _examine_any(resolved, request, timeout_s, alone)
        on_lessons = check_lessons(resolved, request, timeout_s, report.obeys_seed, alone)
    check_s = time.perf_counter() - started
    return replace(report, warnings=[*report.warnings, *on_lessons], check_s=check_s)


def _examine_any(
    resolved: ResolvedEnv, request: EnvRequest, timeout_s: float, alone: bool
) -> CheckReport:
    if resolved.facts.kind == "many_agents":
        return _examine_rows(resolved, request, timeout_s, alone)
    report = _examine(resolved, request, timeout_s, alone)
    if resolved.facts.kind == "single":
        return report
    # A vector env is only timed and replayed. Its baseline comes from the play of one env.
    block = _examine_rows(resolved, request, timeout_s, alone)
    return replace(
        report,
        warnings=report.warnings + (block.warnings if report.obeys_seed else []),
        obeys_seed=report.obeys_seed and block.obeys_seed,
        step_cost_s=block.step_cost_s,
        build_s=block.build_s,
    )


def _examine_rows(
    resolved: ResolvedEnv, request: EnvRequest, timeout_s: float, alone: bool
) -> CheckReport:
    """An env that gives several rows: a block of a vector env, or many agents."""
    is_unity, place = resolved.factory.is_unity, request.place("env")
    if is_unity and not request.config.get("file"):
        if not alone:
            cause = "the Unity editor is one env, but num_envs and evaluation need more."
            remedy = "Set `num_envs: 1` and `evaluation: false`, or give env_config.file."
            raise InputError(place, cause, remedy)
        # Loading has met the scene. Each connection costs a press of Play.
        return _report(resolved, Play(), [], obeys_seed=False, env_bytes=0)
    # A build may take its own `timeout` to start.
    timeout_s += request.config.get("timeout", 60) if is_unity else 0
    [block] = block_sizes(resolved, range(resolved.facts.block)).values()
    before, started = copies.resident_bytes(), time.perf_counter()
    try:
        with closing(SeededEnv(resolved, 0, Stream.CHECK, 0, timeout_s, block=block)) as env:
            build_s = time.perf_counter() - started
            lost_steps = LostSteps(env.env)
            [rows] = vec_envs([env])
            agents = None if block else WatchedAgents(rows, env, place)
            play, repeats, stale, last = _play_rows(env, rows, agents or rows)
            env_bytes, mixed_up = copies.resident_bytes() - before, None
            if agents and not (alone or is_unity):
                before, started = copies.resident_bytes(), time.perf_counter()
                with closing(SeededEnv(resolved, 0, Stream.CHECK, 1, timeout_s)) as second:
                    build_s = time.perf_counter() - started
                    [others] = vec_envs([second])
                    others.reset(0)
                    env_bytes = copies.resident_bytes() - before  # With no import to pay for.
                    if repeats:
                        mixed_up = copies.shared_state(
                            rows, others, env.state, resolved, play, agents.place
                        )
    except TrialError as error:
        line, _, remedy = str(error).partition("\n")
        place, _, cause = line.partition(": ")
        raise InputError(place, cause, remedy.strip()) from None
    found = [InputError(place, *lost_steps.found)] if lost_steps.found else []
    if not repeats:
        line = repeatability.unseeded_line(resolved.snapshot) or place
        found.append(InputError(line, repeatability.IGNORES_SEED, repeatability.COST))
    found += filter(None, [mixed_up])
    if agents:
        found += agents.warnings()
        if not play.records:
            cause = f"no episode ended in {play.steps:,} steps of random play."
            if resolved.facts.turn_based:
                cause = f"the game had not ended when the check stopped ({last})."
            limit = "the agent's Max Step" if is_unity else "max_episode_steps"
            found.append(InputError(place, cause, f"If it never ends, set {limit}."))
        ends = [(record["episode_length"], not record["terminated"]) for record in play.records]
        found += behaviour.check_time_limit(request, ends)
        if statistics := running_statistics(request, stale, False, False):
            found.append(refused(resolved, statistics))
    report = _report(resolved, play, list(map(str, found)), repeats and not mixed_up, env_bytes)
    return replace(report, build_s=build_s)


def _play_rows(env: SeededEnv, rows: VecEnv, watched: VecEnv) -> tuple[Play, bool, State, str]:
    """Also whether its first episode repeats, what a reset leaves behind, and where it stopped."""

    def enough(episodes: int, steps: int) -> bool:
        return steps >= _STEPS_TO_TIME_A_BLOCK if env.block else is_enough(episodes, steps)

    play = play_randomly(
        Sampler(watched), env.resolved, generator(0, Stream.CHECK), env.state, enough
    )
    last = env.position()
    steps = Sampler(rows).replay(play.traces[0].actions)
    first = next(steps)
    stale, start = changed(play.first_state, env.state()), time.perf_counter()
    again = list(steps)  # With no actions to draw, this takes the env's own time.
    play.step_cost_s = (time.perf_counter() - start) / max(1, sum(s.env_steps for s in again))
    return play, list(map(digest, [first, *again])) == play.traces[0].digests, stale, last


def _report(
    resolved: ResolvedEnv,
    play: Play,
    warnings: list[str],
    obeys_seed: bool,
    env_bytes: int,
    fixes: tuple[str, ...] = (),
) -> CheckReport:
    lengths = play.of_episodes("episode_length")
    returns, successes = (
        play.of_episodes(key) if play.is_baseline else []
        for key in ("episode_return", "is_success")
    )
    return CheckReport(
        resolved=replace(resolved, patience=patience_for(max(lengths, default=None))),
        warnings=warnings,
        fixes=list(fixes),
        obeys_seed=obeys_seed,
        step_cost_s=play.step_cost_s,
        step_waits=play.step_waits,
        random_return=fmean(returns) if returns else None,
        mean_episode_length=fmean(lengths) if lengths else None,
        episodes=len(lengths),
        steps=play.steps,
        env_bytes=max(0, env_bytes),
        random_std=stdev(returns) if len(returns) > 1 else None,
        random_success_rate=fmean(map(bool, successes)) if set(successes) - {None} else None,
        agent_returns={
            agent: fmean(play.of_episodes(f"return.{agent}"))
            for agent in resolved.facts.agents
            if returns and f"return.{agent}" in play.records[0]
        },
    )


def _examine(
    resolved: ResolvedEnv, request: EnvRequest, timeout_s: float, alone: bool
) -> CheckReport:
    before = copies.resident_bytes()
    with CheckedEnv(resolved, request, timeout_s) as first:
        play, uses_globals = repeatability.touches_globals(lambda: play_checked(first))
        env_bytes = copies.resident_bytes() - before
        ends = [(record["episode_length"], record["cut_itself"]) for record in play.records]
        found = [
            *behaviour.check_episodes_end(first, play),
            *behaviour.check_recorded_keys(first, play),
            *behaviour.check_action_bounds(first),
            *behaviour.check_cameras(first),
            *behaviour.check_mask_is_usable(first),
            *behaviour.check_time_limit(request, ends),
        ]
        again = replays(first, play.traces)
        stale, starts_otherwise = repeatability.left_behind(first, play)
        behaviour.check_reset_restarts(first, play, stale)
        if again:
            found += filter(None, [repeatability.fixed_seed(first)])
            found += behaviour.check_actions_matter(first, play)
        else:
            first.first_action.refuse_strings()
    started = time.perf_counter()
    with CheckedEnv(resolved, request, timeout_s) as other:
        build_s = time.perf_counter() - started
        fresh = replays(other, play.traces, repeatability.disturb)
        unrepeatable = repeatability.diagnose(other, again, fresh, uses_globals, stale)
        if first.skips_reset:
            place = request.place("wrappers")
            unrepeatable = repeatability.episodes_per_life(first.skips_reset, place)
        if statistics := running_statistics(request, stale, fresh and not again, starts_otherwise):
            unrepeatable = refused(resolved, statistics)
        if not alone:
            before = copies.resident_bytes()
            with copies.second_copy(other) as second:
                # Unlike the first, this copy pays for no import and no data that copies share.
                env_bytes = copies.resident_bytes() - before
                unrepeatable = unrepeatable or copies.shared_state(
                    other, second, partial(state_of, other.env), resolved, play, other.place("step")
                )
    found += filter(None, [unrepeatable or repeatability.shared_variables(first, stale)])
    warnings, fixes = [*first.warnings.values(), *map(str, found)], tuple(first.fixes.values())
    report = _report(resolved, play, warnings, unrepeatable is None, env_bytes, fixes)
    return replace(report, build_s=build_s)
