"""An env's agents: which of them share a policy, and which compete."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from threading import Timer
from typing import Any

import gymnasium as gym

from rlsweep.envs.adapters.env_adapter import agents_of, innermost
from rlsweep.envs.adapters.masks import MASKABLE, mask_source
from rlsweep.envs.faults import BuildError, definition_line
from rlsweep.envs.loading.build_errors import first_results, read_spaces
from rlsweep.envs.loading.information import find_information
from rlsweep.envs.loading.probed_env import ProbedEnv
from rlsweep.envs.loading.sides import LOOKS, play_games
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.spaces.cameras import LARGE_SIDE
from rlsweep.envs.spaces.grouping import Group, grouped, named, require_partition, stem
from rlsweep.envs.spaces.observations import dotted
from rlsweep.envs.spaces.roles import Role
from rlsweep.envs.watchdog import Watch

_QUIET_S = 10.0


def find_roles(env: gym.Env, request: EnvRequest, watch: Watch) -> tuple[Role, ...]:
    """By the setting, or else by spaces and names. Empty for an env that lists no agents."""
    with watch.call():
        adapter = agents_of(env)
        spaces = adapter.agent_spaces if adapter else {}
    if adapter is None or not spaces:
        for key in ("roles", "sides"):
            if getattr(request, key) not in ("auto", "shared", "one"):
                cause = f"{key} is for an env that lists its agents, and {request.name} does not."
                raise BuildError(key, cause, f"Remove {key}.")
        return ()
    with watch.call():
        takes_turns = adapter.ask("takes_turns")
        first = {str(agent): result for agent, result in first_results(env)}
    groups = _groups(request, spaces)
    line, roles = definition_line(type(innermost(env))), []
    for name, agents in groups.items():
        results = [first[agent] for agent in agents if agent in first]
        own = spaces[agents[0]]
        # One that has not moved yet has a mask in its info if the first to move has.
        keys = getattr(own[0], "spaces", ())
        offers = results or [(keys, info) for _, info in first.values()] or [(keys, {})]
        seen = [observation for observation, _ in results]
        observations, actions = read_spaces(*own, request.cameras, seen, line)
        if takes_turns and request.cameras is None and observations.cameras:
            sides = zip(observations.cameras, observations.images, strict=True)
            screens = tuple(dotted(p.path) for p, (_, *hw) in sides if min(hw) >= LARGE_SIDE)
            observations, _ = read_spaces(*own, screens, seen, line)  # The others are boards.
        is_required = request.action_mask and len(groups) == 1
        is_offered = request.action_mask is not False and mask_source(env, *offers)
        if actions.kind in MASKABLE and (is_required or is_offered):
            observations = replace(observations, mask_size=sum(actions.sizes))
        roles.append(Role(name, agents, observations, actions))
    if request.action_mask and not any(role.observations.mask_size for role in roles):
        cause = (
            "action_mask is true, but no agent has Discrete or MultiDiscrete actions and a mask."
        )
        raise BuildError("action_mask", cause, "Remove action_mask, or change the action space.")
    return tuple(roles)


def _groups(request: EnvRequest, spaces: Mapping[str, tuple[Any, Any]]) -> Mapping[str, Group]:
    agents, groups = tuple(spaces), request.roles
    if groups == "auto":
        return named(grouped(agents, lambda agent: (stem(agent), spaces[agent])))
    if isinstance(groups, str):
        groups = named([agents]) if groups == "shared" else {agent: (agent,) for agent in agents}
    require_partition("roles", groups.values(), agents)
    for first, *others in groups.values():
        for agent in others:
            pairs = zip(("observation", "action"), spaces[first], spaces[agent], strict=True)
            for kind, ours, theirs in pairs:
                if ours != theirs:
                    raise BuildError(
                        "roles",
                        f"one policy cannot serve {first} and {agent}: the {kind}_space of one is "
                        f"{ours}, and of the other {theirs}.",
                        "Set `roles: auto`, or put them in different roles.",
                    )
    return groups


def find_sides(
    env: gym.Env, request: EnvRequest, watch: Watch, roles: tuple[Role, ...]
) -> tuple[dict[str, Any], tuple[Role, ...]]:
    """Fields of EnvFacts, and the roles once more, since play may show that agents differ."""
    if (adapter := agents_of(env)) is None or not roles:
        return {}, ()
    agents, given = tuple(adapter.agent_spaces), request.sides
    with watch.call():
        turn_based = adapter.ask("takes_turns")
    probed = ProbedEnv(env, watch, roles, plays_per_seed=2)
    is_known = given == "one" or len(agents) == 1
    looks = (1,) if is_known else LOOKS if given == "auto" else LOOKS[:1]
    with _saying_why(request):
        games = play_games(probed, agents, request.max_episode_steps, looks)
    turn_based = turn_based and games.most_at_once <= 1
    if games.unlisted and len(roles) == 1 and given in ("auto", "one"):
        return {}, ()  # They come and go under new names, and all share the policy.
    if not isinstance(given, str):
        require_partition("sides", sides := given, agents)
    elif given == "separate":
        sides = tuple((agent,) for agent in agents)
    else:
        sides = (agents,) if is_known or not games.rewards else games.sides(turn_based)
    if request.roles == "auto" and len(sides) > 1 and len(roles) == 1 and games.seats_look_alike:
        roles = tuple(replace(roles[0], name=n, agents=group) for n, group in named(sides).items())
    found = tuple(key for key in ("roles", "sides") if getattr(request, key) == "auto")
    facts = {"agents": agents, "turn_based": turn_based, "sides": sides, "found": found}
    if len(sides) > 1:
        facts["draw_margin"] = games.draw_margin(sides)
        facts |= find_information(ProbedEnv(env, watch, roles), request.max_episode_steps)
    return facts, roles


@contextmanager
def _saying_why(request: EnvRequest) -> Iterator[None]:
    """A slow simulator takes as many steps as any other, so its user learns what the wait is."""
    text = (
        f"Playing {request.name} at random, to find who competes. To load it sooner, set "
        "`sides: one` if its agents cooperate, or else `sides: separate` or list the sides.\n"
    )
    timer = Timer(_QUIET_S, sys.stderr.write, [text])
    if request.sides == "auto":
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
