"""Trying a variant's own network on what its env shows in random play."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from rlsweep.envs.adapters.choice import block_sizes, vec_envs
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Sampler
from rlsweep.envs.checks.check import CALL_TIMEOUT_S
from rlsweep.envs.loading.probe import within
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.printing import cut_short
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream, generator, global_random_state_kept, seed_global_random_state
from rlsweep.envs.user_code import UserNetwork
from rlsweep.errors import TrialError
from rlsweep.networks.user_network import NetworkReport
from rlsweep.planning.trials import PlannedVariant

_MOST_ROWS, _PLAY_S = 200, 1.0


def network_check(
    planned: PlannedVariant, env: ResolvedEnv, timeout_s: float | None
) -> tuple[EnvRequest, Callable[[], NetworkReport]]:
    """A call for any process, with the request that a crash of it is named by."""
    network = planned.network
    assert network is not None
    keys = ["network", *(f"network_config.{key}" for key in network.config)]
    places = {key: planned.place(key) for key in keys}
    named = replace(planned.request, env=network.name, places={"env": places["network"]})
    return named, partial(_check, network, env, places, timeout_s or CALL_TIMEOUT_S)


def _check(
    network: UserNetwork, env: ResolvedEnv, places: Mapping[str, str], timeout_s: float
) -> NetworkReport:
    from rlsweep.networks.user_check import check_network

    with global_random_state_kept(), cut_short():
        seed_global_random_state(0)
        reports = [
            check_network(network, role.observations, _observations(env, index, timeout_s), places)
            for index, role in enumerate(env.padding.roles)
        ]
    warnings = dict.fromkeys(warning for report in reports for warning in report.warnings)
    return replace(max(reports, key=lambda report: report.weights), warnings=list(warnings))


def _observations(resolved: ResolvedEnv, role: int, timeout_s: float) -> np.ndarray:
    """Encoded. They are samples of the space for Unity, whose editor costs a click to start."""
    padding, rows = resolved.padding, list[np.ndarray]()
    codec = padding.roles[role].observations
    if not resolved.factory.is_unity:
        [block] = block_sizes(resolved, range(resolved.facts.block)).values()
        act = partial(padding.random_actions, generator(0, Stream.CHECK))
        env = SeededEnv(resolved, 0, Stream.CHECK, 0, timeout_s, block=block)
        with closing(env), suppress(TrialError):  # The env's own check speaks of its faults.
            steps = Sampler(vec_envs([env])[0]).run(lambda step: act(step.obs, step.agents))
            for step in within(steps, _MOST_ROWS, _PLAY_S):
                if (own := dict(padding.split(step.agents)).get(role)) is not None:
                    acting = padding.obs(role, step.obs[own][step.acts[own]])
                    rows.extend(acting[: _MOST_ROWS - len(rows)])
    space = codec.space()
    space.seed(0)
    return np.array(rows or [codec.encode(space.sample()) for _ in range(_MOST_ROWS)])
