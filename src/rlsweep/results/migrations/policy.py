"""A policy of format 1, which was saved without its exploration."""

from dataclasses import replace

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.networks.policy import NumpyPolicy, Stochastic


def lifted_policy(policy: NumpyPolicy, algorithm: str) -> NumpyPolicy:
    """A softmax needs only the logits, so such a policy can sample all the same."""
    if policy.can_sample or policy.actions.continuous or not ALGORITHMS[algorithm].stochastic:
        return policy
    return replace(policy, head=Stochastic(policy.actions))
