"""An experiment with its envs loaded, planned for one results folder."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from rlsweep.envs.checks.check import CheckReport, check_env
from rlsweep.envs.loading.resolve import resolver
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.errors import InputError, InputErrors
from rlsweep.evaluation.baselines import Baseline
from rlsweep.networks.user_network import NetworkReport
from rlsweep.planning.derived import Deriver
from rlsweep.planning.engines import choose_engine
from rlsweep.planning.games import require_one_role_for_demonstrations
from rlsweep.planning.search import check_search
from rlsweep.planning.spaces import require_actions_of_roles, require_same_spaces
from rlsweep.planning.start import StartPolicies
from rlsweep.planning.trials import Phase, PlannedVariant, plan_variant
from rlsweep.results.records import SweepRecord, scoring_key
from rlsweep.spec.defaults import DEFAULTS
from rlsweep.spec.experiment import Experiment, Variant
from rlsweep.spec.layers import merged
from rlsweep.sweep.baselines import Loaded, baselines_of, load_baselines, require_own_names
from rlsweep.sweep.env_requests import (
    Calls,
    call_all,
    distinct_requests,
    env_key,
    matched_envs,
    play_at_random,
    request_for_test,
    request_key,
    requests_of,
    timeout_of,
)
from rlsweep.sweep.network_check import network_check
from rlsweep.sweep.user_parts import Parts, load_parts, parts_of


@dataclass(frozen=True)
class Plan:
    """It pickles, so a cluster's job needs neither the user's file nor the user's folders."""

    experiment: Experiment
    defaults: Mapping[str, Any]
    deriver: Deriver
    engine: str
    engine_reason: str
    variants: tuple[PlannedVariant, ...]
    envs: Mapping[str, ResolvedEnv]
    """By ``request_key``: those that train, and those that score."""
    checks: Mapping[str, CheckReport]
    in_process: bool = False
    """Whether envs are loaded and checked in this process, where a debugger reaches them."""
    starts: Mapping[str, StartPolicies] = field(default_factory=dict)
    """By ``start_from`` as it is written."""
    baselines: Loaded = field(default_factory=dict)
    parts: Parts = field(default_factory=dict)
    network_checks: Mapping[str, NetworkReport] = field(default_factory=dict)

    def resolved(self, planned: PlannedVariant) -> ResolvedEnv:
        return self.envs[env_key(planned)]

    def check(self, planned: PlannedVariant) -> CheckReport | None:
        return self.checks.get(env_key(planned))

    def network_check(self, planned: PlannedVariant) -> NetworkReport | None:
        return self.network_checks.get(_network_key(planned))

    def evaluation_env(self, planned: PlannedVariant) -> ResolvedEnv:
        return self.envs[request_key(planned.evaluation_request)]

    def evaluation_check(self, planned: PlannedVariant) -> CheckReport | None:
        return self.checks.get(request_key(planned.evaluation_request))

    def test_env(self, planned: PlannedVariant) -> ResolvedEnv:
        return self.envs[request_key(request_for_test(planned))]

    def test_check(self, planned: PlannedVariant) -> CheckReport | None:
        return self.checks.get(request_key(request_for_test(planned)))

    def baselines_of(self, planned: PlannedVariant) -> dict[str, Baseline]:
        return baselines_of(planned, self.baselines)

    def candidate(self, name: str, proposed: Mapping[str, Any]) -> PlannedVariant:
        """A search's variant. It has what was derived for the baseline."""
        experiment, baseline = self.experiment, self.variants[0]
        variant = experiment.candidate(name, proposed, self.defaults, baseline.derived)
        return self._planned(variant, "search")

    def _planned(self, variant: Variant, phase: Phase = "sweep") -> PlannedVariant:
        env, scorer = (self.envs[request_key(request)] for request in requests_of(variant))
        require_actions_of_roles(variant, env)
        require_one_role_for_demonstrations(variant, env)
        require_own_names(variant)
        masked = env.observations.mask_size > 0
        if source := variant.settings.start_from:
            variant = self.starts[source].inherited(variant, env)
        planned = plan_variant(variant, env.facts, self.engine, phase, masked, env.roles)
        planned = replace(planned, **parts_of(planned, self.parts))
        if scorer is not env:
            require_same_spaces(variant, env, scorer)
        if variant.settings.test and phase != "search":
            require_same_spaces(
                variant, env, self.envs[request_key(request_for_test(variant))], "test"
            )
        if scorer is not env or scorer.facts.competitive or not variant.settings.greedy:
            key = scoring_key(scorer.to_json(), variant.settings.greedy)
            planned = replace(planned, scoring=key)
        if source:
            planned = replace(planned, start=self.starts[source].fitted(variant, env))
        return planned

    def at_most(self) -> "Plan":
        """The most work that ``seeds: auto`` can ask for. This plan itself is the least."""
        if (auto := self.experiment.auto_seeds) is None:
            return self
        return replace(self, variants=tuple(v.with_seeds(range(auto.max)) for v in self.variants))

    def checked(self) -> "Plan":
        """With each env and network tried. Raises InputError for one that would spoil training."""
        users: dict[str, list[PlannedVariant]] = defaultdict(list)
        for planned in self.variants:
            users[env_key(planned)].append(planned)
        calls: Calls = {}
        for key, (request, timeout_s) in distinct_requests(self.variants).items():
            alone = bool(users[key]) and all(map(_has_one_env_a_process, users[key]))
            call = partial(check_env, request.portable(), timeout_s, self.envs[key], alone)
            calls[key] = request, call
        of_networks = {
            _network_key(v): network_check(v, self.resolved(v), timeout_of(v))
            for v in self.variants
            if v.network
        }
        found = call_all(calls | of_networks, self.in_process)
        plan, checks = replace(self, network_checks={key: found[key] for key in of_networks}), {}
        for key in calls:
            networks = filter(None, map(plan.network_check, users[key]))
            more = dict.fromkeys(warning for each in networks for warning in each.warnings)
            warnings = [*found[key].warnings, *_too_short(users[key], found[key]), *more]
            checks[key] = replace(found[key], warnings=warnings)
        return replace(plan, checks=checks, envs={key: c.resolved for key, c in checks.items()})

    def for_folder(self, stored: SweepRecord | None) -> "Plan":
        """Planned again, with the engine and the defaults that a folder began with."""
        loaded = self.starts, self.deriver, self.baselines, self.parts
        plan = make_plan(self.experiment, stored, self.envs, self.in_process, *loaded)
        return replace(plan, checks=self.checks, network_checks=self.network_checks)


def make_plan(
    experiment: Experiment,
    stored: SweepRecord | None,
    envs: Mapping[str, ResolvedEnv] | None = None,
    in_process: bool = False,
    starts: Mapping[str, StartPolicies] | None = None,
    deriver: Deriver | None = None,
    baselines: Loaded | None = None,
    parts: Parts | None = None,
) -> Plan:
    defaults = merged(DEFAULTS, stored.defaults if stored else {})
    variants, envs = experiment.variants(defaults), dict(envs or {})
    starts = _load_starts(experiment, variants) if starts is None else starts
    calls: Calls = {
        key: (request, resolver(request, timeout_s))
        for key, (request, timeout_s) in distinct_requests(variants).items()
        if key not in envs
    }
    envs |= call_all(calls, in_process)
    parts = load_parts(experiment, variants) if parts is None else parts
    baselines = load_baselines(experiment, variants) if baselines is None else baselines
    if stored:
        envs |= matched_envs(envs, distinct_requests(variants), stored)
    deriver = (deriver or Deriver(partial(play_at_random, in_process))).for_folder(
        stored.derivations if stored else (), stored is None or stored.derives_settings
    )
    todays = []
    for index, variant in enumerate(variants):
        start = starts[source].settings if (source := variant.settings.start_from) else None
        derived, today = deriver.derived(variant, envs[env_key(variant)], start)
        variants[index] = experiment.with_derived(variant, defaults, derived)
        todays.append(today)
    pairs = [(variant, envs[env_key(variant)].facts) for variant in variants]
    engine, reason = choose_engine(pairs, stored.engine if stored else None)
    plan = Plan(experiment, defaults, deriver, engine, reason, (), envs, {}, in_process, starts)
    plan = replace(plan, baselines=baselines, parts=parts)
    planned, errors = [], InputErrors()
    for variant, today in zip(variants, todays, strict=True):
        with errors.gathered():
            planned.append(replace(plan._planned(variant), derived_today=today))
    errors.raise_any()
    plan = replace(plan, variants=tuple(planned))
    call_all(_demonstration_checks(plan, calls), in_process)
    if experiment.search is not None:
        check_search(experiment, plan.variants[0])
    return plan


def _network_key(planned: PlannedVariant) -> str:
    return repr((env_key(planned), planned.parts.get("network")))


def default_folder(name: str) -> str:
    """``results/NAME``, where the name cannot lead anywhere else."""
    name = re.sub(r"[^\w.+=-]+", "-", name).strip(".-")[:80]
    return f"results/{name or 'experiment'}"


def _load_starts(experiment: Experiment, variants: list[Variant]) -> dict[str, StartPolicies]:
    places = {s: v.place("start_from") for v in variants if (s := v.settings.start_from)}
    if not places:
        return {}
    from rlsweep.sweep.start_from import load_start  # It ranks trials, so it imports pandas.

    return {name: load_start(name, experiment.base_dir, place) for name, place in places.items()}


def _demonstration_checks(plan: Plan, loaded: Calls) -> Calls:
    """On the envs that have just been loaded. A cluster's job was checked as it was submitted."""
    return {
        key + given.digest: (v.request, partial(given.check, plan.envs[key], timeout_of(v)))
        for v in plan.variants
        if (given := v.demonstrations) and (key := env_key(v)) in loaded
    }


def _has_one_env_a_process(planned: PlannedVariant) -> bool:
    settings = planned.settings
    return settings.evaluation is None and planned.batch.num_envs <= max(1, settings.workers)


def _too_short(variants: list[PlannedVariant], report: CheckReport) -> Iterator[str]:
    """A warning for the first variant whose envs take fewer steps in all than an episode has."""
    length = report.mean_episode_length or report.steps
    for planned in variants:
        batch = planned.batch
        in_all = -(-planned.settings.steps // batch.steps_per_round) * batch.steps_per_env
        if in_all < length:
            lasts = "lasts about" if report.episodes else "lasts over"
            cause = (
                f"each of the {batch.num_envs:,} envs takes {batch.steps_per_env:,} steps per "
                f"round, and only {in_all:,} in the whole trial, but an episode of random play "
                f"{lasts} {length:,.0f}. Unless an episode ends, there is no training return "
                "or curve."
            )
            place = planned.place("num_envs", "steps")
            yield str(InputError(place, cause, "Lower num_envs, or raise steps."))
            return
