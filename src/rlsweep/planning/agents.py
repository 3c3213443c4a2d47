"""What ``roles`` and ``sides`` come to for an env, as settings and in words."""

from collections.abc import Sequence
from dataclasses import replace

from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvFacts
from rlsweep.envs.spaces import Role
from rlsweep.spec.experiment import Variant

_MOST_NAMED = 4


def with_groups(variant: Variant, facts: EnvFacts, roles: Sequence[Role]) -> Variant:
    """So that a trial's id follows what is trained, and not how it was asked for."""
    groups = {
        "roles": {role.name: role.agents for role in roles} if len(roles) > 1 else "shared",
        "sides": facts.sides if facts.competitive else "one",
    }
    return replace(variant, settings=variant.settings.model_copy(update=groups))


def agents_lines(planned: Variant, env: ResolvedEnv) -> dict[str, str]:
    """What was found of the agents, what follows from it, and how to say otherwise."""
    facts, request = env.facts, planned.request
    if facts.kind != "many_agents":
        return {}
    if len(facts.agents) < 2:
        return {"agents": "They share one policy, and each one's step counts as an env step."}
    acting = "take turns" if facts.turn_based else "act at once"
    if len(env.roles) > 1:
        each = [
            r.name if r.agents == (r.name,) else f"{r.name} ({_few(r.agents)})" for r in env.roles
        ]
        roles = f"The agents {acting}, and each role gets a policy: {_few(each)}."
    else:
        roles = f"{_few(facts.agents)} {acting}, and share one policy."
    if request.roles == "auto":
        roles += f" `roles:` {'regroups them' if len(env.roles) > 1 else 'can give each its own'}."
    if facts.competitive:
        teams = [" + ".join(side) if len(side) < 4 else _few(side) for side in facts.sides]
        against = " against ".join(teams) if len(teams) <= _MOST_NAMED else f"{len(teams)} sides"
        how = "by self-play" if planned.settings.self_play else "together, with no past policies"
        sides = f"They compete, {against}, so they train {how}."
        sides += " If they do not, set `sides: one`." * (request.sides == "auto")
    elif request.sides == "auto":
        sides = (
            "Random play shows no competition, so the score is their mean return. "
            "If they do compete, set `sides: separate` or list the sides."
        )
    else:
        sides = "They are one side, so the score is their mean return."
    return {"agents": roles, "sides": sides}


def _few(names: Sequence[str]) -> str:
    *first, last = names if len(names) <= _MOST_NAMED else [*names[:3], f"{len(names) - 3} more"]
    return f"{', '.join(first)} and {last}" if first else last
