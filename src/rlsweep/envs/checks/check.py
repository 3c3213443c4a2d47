"""Exercises an env without Ray, and names what would go wrong in training."""

from dataclasses import dataclass, replace
from statistics import fmean, stdev

from rlsweep.envs.adapters.cutting import patience_for
from rlsweep.envs.checks import behaviour, copies, repeatability
from rlsweep.envs.checks.diagnosis import refused
from rlsweep.envs.checks.play import play_randomly
from rlsweep.envs.checks.probe import Probe
from rlsweep.envs.checks.statistics import running_statistics
from rlsweep.envs.checks.worlds import WorldPlay, play_world
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.printing import cut_short
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.envs.spaces.notes import spaces_notes
from rlsweep.errors import InputError

CALL_TIMEOUT_S = 30.0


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
    timeout_s = timeout_s or CALL_TIMEOUT_S
    resolved = resolved or resolve(request, timeout_s)
    notes = dict.fromkeys([*resolved.notes, *spaces_notes(resolved.observations, request)])
    resolved = replace(resolved, notes=tuple(notes))
    with global_random_state_kept(), cut_short():
        seed_global_random_state(0)
        if resolved.facts.kind == "many_agents":
            return _examine_agents(resolved, request, timeout_s, alone)
        report = _examine(resolved, request, timeout_s, alone)
        if resolved.facts.kind == "single":
            return report
        play = play_world(resolved, request, timeout_s)
        return replace(
            report,
            warnings=report.warnings + (play.warnings if report.obeys_seed else []),
            obeys_seed=report.obeys_seed and play.repeats,
            step_cost_s=play.step_cost_s,
        )


def _examine_agents(
    resolved: ResolvedEnv, request: EnvRequest, timeout_s: float, alone: bool
) -> CheckReport:
    if resolved.factory.is_unity and not request.config.get("file"):
        if not alone:
            cause = "the Unity editor is one env, but num_envs and evaluation need more."
            remedy = "Set `num_envs: 1` and `evaluation: false`, or give env_config.file."
            raise InputError(request.place("env"), cause, remedy)
        play = WorldPlay()  # Loading has met the scene. Each connection costs a press of Play.
    else:
        # A build may take its own `timeout` to start.
        timeout_s += request.config.get("timeout", 60) if resolved.factory.is_unity else 0
        play = play_world(resolved, request, timeout_s)
    returns, lengths = ([r[f"episode_{key}"] for r in play.records] for key in ("return", "length"))
    ends = [(record["episode_length"], not record["terminated"]) for record in play.records]
    found = list(behaviour.check_time_limit(request, ends))
    if statistics := running_statistics(request, play.stale, False, False):
        found.append(refused(resolved, statistics))
    baseline = returns if play.is_baseline else []
    return CheckReport(
        resolved=replace(resolved, patience=patience_for(max(lengths, default=None))),
        warnings=[*play.warnings, *map(str, found)],
        fixes=[],
        obeys_seed=play.repeats,
        step_cost_s=play.step_cost_s,
        step_waits=False,
        random_return=fmean(baseline) if baseline else None,
        mean_episode_length=fmean(lengths) if lengths else None,
        episodes=len(returns),
        steps=play.steps,
        env_bytes=play.env_bytes,
        random_std=stdev(baseline) if len(baseline) > 1 else None,
    )


def _examine(
    resolved: ResolvedEnv, request: EnvRequest, timeout_s: float, alone: bool
) -> CheckReport:
    before = copies.resident_bytes()
    with Probe(resolved, request, timeout_s) as first:
        play, uses_globals = repeatability.touches_globals(lambda: play_randomly(first))
        env_bytes = copies.resident_bytes() - before
        found = [
            *behaviour.check_episodes_end(first, play),
            *behaviour.check_recorded_keys(first, play),
            *behaviour.check_action_bounds(first),
            *behaviour.check_cameras(first),
            *behaviour.check_mask_is_usable(first, play),
            *behaviour.check_time_limit(request, [(e.length, e.cut_itself) for e in play.ended]),
        ]
        again = repeatability.replays(first, play.episodes)
        stale, starts_otherwise = repeatability.left_behind(first, play)
        behaviour.check_reset_restarts(first, play, stale)
        if again:
            found += filter(None, [repeatability.fixed_seed(first)])
            found += behaviour.check_actions_matter(first, play)
        else:
            first.first_action.refuse_strings()
    with Probe(resolved, request, timeout_s) as other:
        fresh = repeatability.replays(other, play.episodes, disturb=True)
        unrepeatable = repeatability.diagnose(other, again, fresh, uses_globals, stale)
        if statistics := running_statistics(request, stale, fresh and not again, starts_otherwise):
            unrepeatable = refused(resolved, statistics)
        if not alone:
            before = copies.resident_bytes()
            with copies.second_copy(other) as second:
                # Unlike the first, this copy pays for no import and no data that copies share.
                env_bytes = copies.resident_bytes() - before
                unrepeatable = unrepeatable or copies.shared_state(other, second, play)
    found += filter(None, [unrepeatable or repeatability.shared_variables(first, stale)])
    longest = max((episode.length for episode in play.ended), default=None)
    baseline = play.ended if play.is_baseline else []
    successes = [episode.is_success for episode in baseline]
    return CheckReport(
        resolved=replace(resolved, patience=patience_for(longest)),
        warnings=[*first.warnings.values(), *map(str, found)],
        fixes=list(first.fixes.values()),
        obeys_seed=unrepeatable is None,
        step_cost_s=play.step_cost_s,
        step_waits=play.step_waits,
        random_return=fmean(e.total for e in baseline) if baseline else None,
        mean_episode_length=fmean(e.length for e in play.ended) if play.ended else None,
        episodes=len(play.ended),
        steps=play.steps,
        env_bytes=max(0, env_bytes),
        random_std=stdev(e.total for e in baseline) if len(baseline) > 1 else None,
        random_success_rate=fmean(map(bool, successes)) if set(successes) - {None} else None,
    )
