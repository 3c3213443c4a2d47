"""A network's description as torch modules, and their weights back in that description."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from rlsweep.networks.description import LSTM, Conv, Dense, Network
from rlsweep.networks.user_module import UserModule, load_weights

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU}


class Encoder(nn.Module):
    """Takes the normalised vector and then each camera's scaled image, and joins their features.

    With a ``user``'s Module, that takes each part of the observation instead.
    """

    def __init__(
        self, network: Network, generator: torch.Generator, user: UserModule | None = None
    ) -> None:
        super().__init__()
        self._network, self.user = network, user
        self.cameras = nn.ModuleList()
        for convs in network.cameras:
            layers: list[nn.Module] = []
            for conv in convs:
                outputs, inputs, height, width = conv.weight.shape
                layer = nn.Conv2d(inputs, outputs, (height, width), conv.stride, conv.padding)
                layers += [_orthogonal(layer, math.sqrt(2), generator), nn.ReLU(inplace=True)]
            self.cameras.append(nn.Sequential(*layers))

    def forward(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        if self.user is not None:
            return self.user.forward(inputs)
        vector, *images = inputs
        features = [
            vector,
            *(cnn(x).flatten(1) for cnn, x in zip(self.cameras, images, strict=True)),
        ]
        return torch.cat(features, dim=1) if images else vector

    def describe(self, layers: Sequence[Dense]) -> Network:
        """The network that has this encoder's weights and then ``layers``."""
        cameras = tuple(
            tuple(
                Conv(*_arrays(layer), conv.stride, conv.padding)
                for layer, conv in zip(list(camera.children())[::2], convs, strict=True)
            )
            for camera, convs in zip(self.cameras, self._network.cameras, strict=True)
        )
        encoder = None if self.user is None else self.user.describe()
        return replace(self._network, cameras=cameras, layers=tuple(layers), encoder=encoder)


class Memory(nn.LSTM):
    def __init__(self, memory: LSTM, generator: torch.Generator) -> None:
        super().__init__(memory.on_input.weight.shape[1], memory.size)
        for name, parameter in self.named_parameters():
            if name.startswith("weight"):
                nn.init.orthogonal_(parameter, 1, generator)
            else:
                nn.init.zeros_(parameter)

    def remember(self, features: Any, states: Any, starts: Any) -> torch.Tensor:
        """Features with the memory's output after them.

        The rows are trajectories, end to end. Each begins where ``starts`` is true, from
        the state in that row of ``states``.
        """
        trajectory, first = starts.cumsum(0) - 1, starts.nonzero()[:, 0]
        step = torch.arange(len(starts), device=starts.device) - first[trajectory]
        padded = features.new_zeros(int(step.max()) + 1, len(first), features.shape[1])
        output, cell = (part.contiguous() for part in states[first][None].chunk(2, dim=2))
        outputs, _ = self(padded.index_put((step, trajectory), features), (output, cell))
        return torch.cat([features, outputs[step, trajectory]], dim=1)

    def describe(self) -> LSTM:
        on_input, on_output, *biases = map(to_numpy, self.parameters())
        return LSTM(Dense(on_input, biases[0]), Dense(on_output, biases[1]))


class MLP(nn.Sequential):
    """With ``output_gain`` the weights start orthogonal, as is usual on-policy; else uniform."""

    def __init__(
        self, network: Network, generator: torch.Generator, output_gain: float | None = None
    ) -> None:
        layers: list[nn.Module] = []
        for dense in network.layers:
            outputs, inputs = dense.weight.shape
            layer = nn.Linear(inputs, outputs)
            if output_gain is None:
                for parameter in layer.parameters():
                    nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)
            else:
                is_last = dense is network.layers[-1]
                _orthogonal(layer, output_gain if is_last else math.sqrt(2), generator)
            layers += [layer, _ACTIVATIONS[network.activation]()]
        super().__init__(*layers[:-1])
        self.activation = network.activation

    def describe(self) -> list[Dense]:
        return [Dense(*_arrays(layer)) for layer in self if isinstance(layer, nn.Linear)]


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """On a CPU this is a view."""
    return tensor.detach().cpu().numpy()


def _orthogonal(layer: Any, gain: float, generator: torch.Generator) -> nn.Module:
    nn.init.orthogonal_(layer.weight, gain, generator)
    nn.init.zeros_(layer.bias)
    return layer


def _arrays(layer: Any) -> tuple[np.ndarray, np.ndarray]:
    return to_numpy(layer.weight), to_numpy(layer.bias)


@torch.no_grad()
def load_network(module: nn.Module, network: Network) -> None:
    """Copy a description's weights into the part of ``module`` that acts."""
    arrays = _acting_arrays(network, len(_first(module, MLP)[-1].bias))
    parameters = list(acting_parameters(module))
    if network.encoder:
        user = _first(module, UserModule)
        load_weights(user.module, network.encoder.weights)
        del parameters[: len(list(user.parameters()))]
    for parameter, array in zip(parameters, arrays, strict=True):
        parameter.copy_(torch.tensor(array))


def _first(module: nn.Module, kind: type) -> Any:
    """Every RLModule builds what acts before its critics and target nets."""
    return next((part for part in module.modules() if isinstance(part, kind)), None)


def acting_parameters(module: nn.Module) -> Iterator[nn.Parameter]:
    for kind in (Encoder, Memory, MLP):
        if (part := _first(module, kind)) is not None:
            yield from part.parameters()


def _acting_arrays(network: Network, outputs: int) -> Iterator[np.ndarray]:
    """In the order of ``acting_parameters``, but for a user's."""
    for conv in (conv for camera in network.cameras for conv in camera):
        yield from (conv.weight, conv.bias)
    if memory := network.memory:
        yield from (memory.on_input.weight, memory.on_output.weight)
        yield from (memory.on_input.bias, memory.on_output.bias)
    last = network.layers[-1]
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
