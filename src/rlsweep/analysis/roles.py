"""With several roles: what each earned, beside what random play earns in its place."""

from dataclasses import dataclass

import numpy as np

from rlsweep.analysis.estimates import Estimate
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.paired import Gains
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults


@dataclass(frozen=True)
class RoleScore:
    role: str
    returns: Estimate
    random_return: float
    verdict: str | None
    """``better`` or ``worse`` than random play, or ``undecided``. One seed gives none."""


def role_scores(result: VariantResults) -> list[RoleScore]:
    """In a game they are those of its sides, each against random play."""
    roles = _roles(result)
    if len(roles) < 2 or result.baseline:
        return []
    scores = []
    for name in result.variant.sides or roles:
        own, random = result.by_seed(f"return.{name}"), result.by_seed(f"random_return.{name}")
        if not (returns := result.estimate(f"return.{name}")) or own.keys() != random.keys():
            continue
        gains, seeds = np.array([own[seed] - random[seed] for seed in own]), np.arange(len(own))
        sign = Gains.of(gains, seeds, seeds).difference(result.level / len(roles)).sign
        role = next((role for role, agents in roles.items() if "+".join(agents) == name), name)
        verdict = ("undecided", "better", "worse")[sign] if len(own) > 1 else None
        scores.append(RoleScore(role, returns, float(np.mean(list(random.values()))), verdict))
    return scores


def role_verdicts(table: Table) -> list[Finding]:
    """For the top variant on each env."""
    found = []
    for leader in (ranking.contenders[0] for ranking in table.rankings if ranking.contenders):
        scores = [score for score in role_scores(leader) if score.verdict]
        if weak := [score.role for score in scores if score.verdict != "better"]:
            text = "{best} shows no clear gain over random play as {roles:names}."
            found.append(Finding("weak_role", text, best=leader, roles=weak))
        elif scores:
            found.append(Finding("roles", "{best} beats random play in every role.", best=leader))
    return found


def _roles(result: VariantResults) -> dict[str, list[str]]:
    """The agents of each."""
    env = result.records and result.records.stored.sweep.envs.get(result.variant.env_key)
    return {role["name"]: role["agents"] for role in env.recipe.get("roles", ())} if env else {}
