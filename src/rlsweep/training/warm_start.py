"""Beginning a trial with a stored policy, and what a policy file holds so that one can.

Adam and the replay buffer begin empty, and schedules at step 0: it is a new trial, not a resume.
"""

from typing import Any, cast

import numpy as np

from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.roles import RoleAgents, role_agents
from rlsweep.errors import TrialError
from rlsweep.networks.multi_policy import role_policies
from rlsweep.networks.policy import NumpyPolicy
from rlsweep.networks.policy_file import of_role, read_policy, read_training_arrays
from rlsweep.networks.user_network import UserEncoder
from rlsweep.planning.start import StartPolicy

_MOMENTS = ("count", "mean", "variance")
# A value net predicts scaled rewards, so it is of use only with their scale.
_STATISTICS = ("normalizer", "reward_scaler")


def training_arrays(agent: Agent | RoleAgents) -> dict[str, np.ndarray]:
    """What acting does not need: critics, temperature, and the running statistics."""
    if isinstance(agent, RoleAgents):
        roles = enumerate(map(training_arrays, role_agents(agent)))
        return {f"{index}/{key}": array for index, own in roles for key, array in own.items()}
    arrays = agent.learner.training_weights()
    for name in _STATISTICS:
        if part := agent.parts.get(name):
            arrays |= {f"{name}.{key}": np.asarray(getattr(part, key)) for key in _MOMENTS}
    if agent.reward_scaler:
        arrays["reward_scaler.largest"] = np.asarray(agent.reward_scaler.largest)
    return arrays


def warm_start(agent: Agent | RoleAgents, start: StartPolicy) -> None:
    """Weights that the file lacks, as format 1 does the value net, keep their fresh values."""
    policy, stored = read_policy(start.data), read_training_arrays(start.data)
    pairs = zip(role_agents(agent), role_policies(policy), strict=True)
    for index, (own, own_policy) in enumerate(pairs):
        arrays = of_role(stored, index) if isinstance(agent, RoleAgents) else stored
        _start_with(own, own_policy, arrays, start)


def _start_with(
    agent: Agent, policy: NumpyPolicy, stored: dict[str, np.ndarray], start: StartPolicy
) -> None:
    if encoder := policy.network.encoder:
        _require_same_weights(encoder, cast(NumpyPolicy, agent.policy(0)).network.encoder)
    kept = {name: array for name, array in stored.items() if name not in start.afresh}
    agent.learner.start_from(policy, kept)

    network = policy.network
    if agent.normalizer and network.mean is not None and network.scale is not None:
        # With its count, so that the first round does not replace what the weights rely on.
        found = {"count": start.env_steps, "mean": network.mean.astype(float)}
        found |= _moments(stored, "normalizer") or {
            "variance": np.square(1 / network.scale.astype(float))
        }
        agent.normalizer.set_state(found | {"shift": network.mean, "scale": network.scale})
    if scaler := agent.reward_scaler:
        scaler.set_state(_moments(stored, "reward_scaler"))
        scaler.largest = float(stored.get("reward_scaler.largest", 0))


def _require_same_weights(stored: UserEncoder, fresh: UserEncoder | None) -> None:
    """Planning builds no network, so it has compared only their names and arguments."""
    assert fresh is not None
    there, here = ({k: v.shape for k, v in each.weights.items()} for each in (stored, fresh))
    for name in there | here:
        if there.get(name) != here.get(name):
            raise TrialError(
                f"start_from: the network {fresh.network.name} has changed: its {name} is "
                f"{there.get(name, 'absent')} there, but {here.get(name, 'absent')} here.\n"
                "  Give it the layers that it was trained with, or leave out start_from."
            )


def _moments(stored: dict[str, np.ndarray], name: str) -> dict[str, Any]:
    if f"{name}.count" not in stored:
        return {}
    return {key: stored[f"{name}.{key}"] for key in _MOMENTS} | {
        "count": int(stored[f"{name}.count"])
    }
