"""One call of the policy for the rows of several envs that do not step in lockstep.

Our networks work row by row, so an env's actions do not depend on which others share the call.
"""

from collections.abc import Generator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rlsweep.networks.multi_policy import MultiPolicy
from rlsweep.networks.policy import Decision, Policy, for_envs

T = TypeVar("T")


class Request(NamedTuple):
    """What a policy needs to act on one time step."""

    obs: np.ndarray
    noise: np.ndarray | None
    state: np.ndarray | None
    agents: np.ndarray | None


def decide(policy: Policy, request: Request) -> Decision:
    return policy.act(*request) if isinstance(policy, MultiPolicy) else policy.act(*request[:3])


def run_together(
    policy: Policy, runs: Mapping[int, Generator[Request, Decision, T]]
) -> Generator[None, None, list[T]]:
    """What each returns, once all that it asks is decided. A key is the run's first env.

    It yields after each call of the policy, so that its caller can pause.
    """
    results: dict[int, T] = {}
    decisions: dict[int, Any] = dict.fromkeys(runs)
    decide_all = _decide_joined if for_envs(policy, 0) is policy else _decide_in_blocks
    while True:
        requests = {}
        for env, decision in decisions.items():
            try:
                requests[env] = runs[env].send(decision)
            except StopIteration as stop:
                results[env] = stop.value
        if not requests:
            return [results[env] for env in runs]
        decisions = decide_all(policy, requests)
        yield


def _decide_joined(policy: Policy, requests: Mapping[int, Request]) -> dict[int, Decision]:
    if len(requests) == 1:
        return {env: decide(policy, request) for env, request in requests.items()}
    columns = zip(*requests.values(), strict=True)
    joined = Request._make(None if c[0] is None else np.concatenate(c) for c in columns)
    actions, outputs, state = decide(policy, joined)
    decisions, start = {}, 0
    for env, request in requests.items():
        own = slice(start, start := start + len(request.obs))
        decisions[env] = Decision(actions[own], outputs[own], None if state is None else state[own])
    return decisions


def _decide_in_blocks(policy: Policy, requests: Mapping[int, Request]) -> dict[int, Decision]:
    """A user's network rounds by a row's place in its pass, which must not follow the workers.

    So a single row stands at its env's place, and a time step with more has passes of its own.
    """
    single = {env: request for env, request in requests.items() if len(request.obs) == 1}
    found = {}
    if single:
        first = min(single)
        filled = {env: single.get(env, single[first]) for env in range(first, max(single) + 1)}
        found = _decide_joined(for_envs(policy, first), filled)
    return {
        env: found[env] if env in single else decide(for_envs(policy, 0), request)
        for env, request in requests.items()
    }
