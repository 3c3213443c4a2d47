"""An experiment with its envs loaded, planned for one results folder."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rlsweep.envs.checks.check import CheckReport, check_env
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.planning.engines import choose_engine
from rlsweep.planning.trials import PlannedVariant, plan_variant
from rlsweep.results.records import SweepRecord
from rlsweep.spec.defaults import DEFAULTS
from rlsweep.spec.experiment import Experiment, Variant
from rlsweep.spec.layers import merged
from rlsweep.sweep.search.space import check_search


@dataclass(frozen=True)
class Plan:
    """It pickles, so a cluster's job needs neither the user's file nor the user's folders."""

    experiment: Experiment
    defaults: Mapping[str, Any]
    engine: str
    engine_reason: str
    variants: tuple[PlannedVariant, ...]
    envs: Mapping[str, ResolvedEnv]
    """By ``env_key`` of the variant."""
    checks: Mapping[str, CheckReport]

    def resolved(self, planned: PlannedVariant) -> ResolvedEnv:
        return self.envs[env_key(planned.variant)]

    def check(self, planned: PlannedVariant) -> CheckReport | None:
        return self.checks.get(env_key(planned.variant))

    def checked(self) -> "Plan":
        """With each env exercised. Raises InputError for one that would spoil training."""
        checks: dict[str, CheckReport] = {}
        for planned in self.variants:
            if (key := env_key(planned.variant)) not in checks:
                checks[key] = check_env(
                    planned.variant.request, _timeout(planned.variant), self.envs[key]
                )
        return replace(self, checks=checks, envs={key: c.resolved for key, c in checks.items()})

    def for_folder(self, stored: SweepRecord | None) -> "Plan":
        """Planned again, with the engine and the defaults that a folder began with."""
        return replace(make_plan(self.experiment, stored, self.envs), checks=self.checks)


def make_plan(
    experiment: Experiment,
    stored: SweepRecord | None,
    envs: Mapping[str, ResolvedEnv] | None = None,
) -> Plan:
    defaults = merged(DEFAULTS, stored.defaults if stored else {})
    variants, envs = experiment.variants(defaults), dict(envs or {})
    for variant in variants:
        if (key := env_key(variant)) not in envs:
            envs[key] = resolve(variant.request, _timeout(variant))
    pairs = [(variant, envs[env_key(variant)].facts) for variant in variants]
    engine, reason = choose_engine(pairs, stored.engine if stored else None)
    planned = tuple(plan_variant(variant, facts, engine) for variant, facts in pairs)
    if experiment.search is not None:
        check_search(experiment, defaults, planned[0])
    return Plan(experiment, defaults, engine, reason, planned, envs, {})


def env_key(variant: Variant) -> str:
    request = variant.request
    env = request.env if isinstance(request.env, str) else id(request.env)
    options = (request.config, request.wrappers, request.max_episode_steps, request.record_info)
    return repr((env, request.imports, *options))


def default_folder(name: str) -> str:
    """``results/NAME``, where the name cannot lead anywhere else."""
    name = re.sub(r"[^\w.+=-]+", "-", name).strip(".-")[:80]
    return f"results/{name or 'experiment'}"


def _timeout(variant: Variant) -> float | None:
    """The check has a shorter limit of its own, unless the user set one."""
    recovery = variant.settings.recovery
    return recovery.env_timeout if "env_timeout" in recovery.model_fields_set else None
