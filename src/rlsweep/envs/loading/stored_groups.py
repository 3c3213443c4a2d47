"""The sides and roles that a results folder began with.

Random play may show others on another day, if the env has randomness that no seed reaches, or
under a later release. The stored trials would then get other ids, or be scored in another way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvFacts

_OF_A_GAME = ("perfect_information", "chance", "draw_margin")


def with_stored_groups(env: ResolvedEnv, recipes: Sequence[Mapping[str, Any]]) -> ResolvedEnv:
    """``recipes`` are of this very env, latest first. What the user has set is never replaced."""
    facts, roles = env.facts, env.roles
    stored = [(EnvFacts(**recipe["facts"]), recipe) for recipe in recipes]
    stored = [(then, recipe) for then, recipe in stored if then.agents == facts.agents]
    if "sides" in facts.found:
        found = (then.sides for then, _ in stored if "sides" in then.found)
        facts = replace(facts, sides=next(found, facts.sides))
    stored = [(then, recipe) for then, recipe in stored if then.sides == facts.sides]
    for then, _ in stored[:1]:
        facts = replace(facts, **{key: getattr(then, key) for key in _OF_A_GAME})
    groups = next((recipe["roles"] for then, recipe in stored if "roles" in then.found), None)
    if groups and "roles" in facts.found:
        of_agent = {agent: role for role in roles for agent in role.agents}
        roles = tuple(
            replace(of_agent[group["agents"][0]], name=group["name"], agents=tuple(group["agents"]))
            for group in groups
        )
    return replace(env, facts=facts, roles=roles)
