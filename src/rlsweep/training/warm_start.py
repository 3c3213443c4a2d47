"""Beginning a trial with a stored policy, and what a policy file holds so that one can.

Adam and the replay buffer begin empty, and schedules at step 0: it is a new trial, not a resume.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from rlsweep.algorithms.agent import Agent
from rlsweep.networks.description import Dense
from rlsweep.networks.policy import NumpyPolicy
from rlsweep.networks.policy_file import read_policy, read_training_arrays
from rlsweep.networks.torch_network import Encoder, Memory, Perceptron, to_numpy
from rlsweep.planning.start import StartPolicy

_MOMENTS = ("count", "mean", "variance")
# A value net predicts scaled rewards, so it is of use only with their scale.
_STATISTICS = ("normalizer", "reward_scaler")


def training_arrays(agent: Agent) -> dict[str, np.ndarray]:
    """What acting does not need: critics, temperature, and the running statistics."""
    module = agent.learner.network
    acting = {id(parameter) for parameter in _acting_parameters(module)}
    arrays = {
        name: to_numpy(parameter)
        for name, parameter in module.named_parameters()
        if id(parameter) not in acting and not name.startswith("target.")
    }
    for name in _STATISTICS:
        if part := agent.parts.get(name):
            arrays |= {f"{name}.{key}": np.asarray(getattr(part, key)) for key in _MOMENTS}
    if agent.reward_scaler:
        arrays["reward_scaler.largest"] = np.asarray(agent.reward_scaler.largest)
    return arrays


@torch.no_grad()
def warm_start(agent: Agent, start: StartPolicy) -> None:
    """Weights that the file lacks, as format 1 does the value net, keep their fresh values."""
    policy, stored = read_policy(start.data), read_training_arrays(start.data)
    module = agent.learner.network
    # In place, since the NumPy step and the policy hold views of the weights.
    outputs = len(_first(module, Perceptron)[-1].bias)
    arrays = _acting_arrays(policy, outputs)
    for parameter, array in zip(_acting_parameters(module), arrays, strict=True):
        parameter.copy_(torch.tensor(array))
    for name, parameter in module.named_parameters():
        if name in stored and name not in start.afresh:
            parameter.copy_(torch.tensor(stored[name]))
    for online, target in getattr(module, "get_target_network_pairs", list)():
        target.load_state_dict(online.state_dict())

    network = policy.network
    if agent.normalizer and network.mean is not None and network.scale is not None:
        # With its count, so that the first round does not replace what the weights rely on.
        found = {"count": start.env_steps, "mean": network.mean.astype(float)}
        found |= _moments(stored, "normalizer") or {
            "variance": np.square(1 / network.scale.astype(float))
        }
        agent.normalizer.set_state(found | {"shift": network.mean, "scale": network.scale})
        module.mean.copy_(torch.tensor(network.mean))
        module.scale.copy_(torch.tensor(network.scale))
    if scaler := agent.reward_scaler:
        scaler.set_state(_moments(stored, "reward_scaler"))
        scaler.largest = float(stored.get("reward_scaler.largest", 0))


def _moments(stored: dict[str, np.ndarray], name: str) -> dict[str, Any]:
    if f"{name}.count" not in stored:
        return {}
    return {key: stored[f"{name}.{key}"] for key in _MOMENTS} | {
        "count": int(stored[f"{name}.count"])
    }


def _first(module: nn.Module, kind: type) -> Any:
    """Every RLModule builds what acts before its critics and target nets."""
    return next((part for part in module.modules() if isinstance(part, kind)), None)


def _acting_parameters(module: nn.Module) -> Iterator[nn.Parameter]:
    for kind in (Encoder, Memory, Perceptron):
        if (part := _first(module, kind)) is not None:
            yield from part.parameters()


def _acting_arrays(policy: NumpyPolicy, outputs: int) -> Iterator[np.ndarray]:
    """In the order of ``_acting_parameters``."""
    network = policy.network
    for conv in (conv for camera in network.cameras for conv in camera):
        yield from (conv.weight, conv.bias)
    if memory := network.memory:
        yield from (memory.on_input.weight, memory.on_output.weight)
        yield from (memory.on_input.bias, memory.on_output.bias)
    last: Dense = network.layers[-1]
    for layer in network.layers[:-1]:
        yield from (layer.weight, layer.bias)
    yield from (_with_outputs(last.weight, outputs), _with_outputs(last.bias, outputs))


def _with_outputs(rows: np.ndarray, outputs: int) -> np.ndarray:
    """A Q net's last layer with a dueling value added or folded in, giving the same Q values."""
    if len(rows) < outputs:
        return np.concatenate([rows, rows.mean(axis=0, keepdims=True)])
    if len(rows) > outputs:
        return rows[-1] + rows[:-1] - rows[:-1].mean(axis=0)
    return rows
