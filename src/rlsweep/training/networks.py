"""The torch networks inside the RLModules, and their export as a policy."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from rlsweep.envs.spaces import ObservationCodec
from rlsweep.evaluation.policy import Conv, Dense

_CHANNELS = (16, 32, 64)
_SMALLEST_MAP = 6


class Encoder(nn.Module):
    """The vector part as it is, then each camera through convolutions that halve it to 6 by 6."""

    def __init__(self, codec: ObservationCodec, generator: torch.Generator) -> None:
        super().__init__()
        self._codec = codec
        self.size = codec.vector_size
        self.cameras = nn.ModuleList()
        for channels, height, width in codec.images:
            layers: list[nn.Module] = []
            while not layers or max(height, width) > _SMALLEST_MAP:
                wider = _CHANNELS[min(len(layers) // 2, len(_CHANNELS) - 1)]
                conv = nn.Conv2d(channels, wider, kernel_size=3, stride=2, padding=1)
                layers += [_orthogonal(conv, math.sqrt(2), generator), nn.ReLU()]
                channels, height, width = wider, (height + 1) // 2, (width + 1) // 2
            self.cameras.append(nn.Sequential(*layers))
            self.size += channels * height * width

    def forward(self, flat: torch.Tensor) -> torch.Tensor:
        if not self.cameras:
            return flat
        shapes = self._codec.images
        vector, *images = flat.split([self._codec.vector_size, *map(math.prod, shapes)], dim=1)
        seen = [
            camera(image.reshape(-1, *shape)).flatten(1)
            for camera, image, shape in zip(self.cameras, images, shapes, strict=True)
        ]
        return torch.cat([vector, *seen], dim=1)

    def export(self) -> tuple[tuple[Conv, ...], ...]:
        return tuple(
            tuple(
                Conv(*_arrays(layer), stride=2, padding=1)
                for layer in camera.children()
                if isinstance(layer, nn.Conv2d)
            )
            for camera in self.cameras
        )


class Perceptron(nn.Sequential):
    """With ``output_gain`` the weights start orthogonal, as is usual for PPO; else uniform."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        generator: torch.Generator,
        output_gain: float | None = None,
    ) -> None:
        layers: list[nn.Module] = []
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            layer = nn.Linear(inputs, outputs)
            if output_gain is None:
                for parameter in layer.parameters():
                    nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)
            else:
                _orthogonal(
                    layer, output_gain if index == len(sizes) - 2 else math.sqrt(2), generator
                )
            layers += [layer, nn.Tanh() if activation == "tanh" else nn.ReLU()]
        super().__init__(*layers[:-1])

    def export(self, outputs: int) -> tuple[Dense, ...]:
        """The layers, keeping only the first ``outputs`` of the last."""
        *hidden, (weight, bias) = (_arrays(x) for x in self if isinstance(x, nn.Linear))
        return (*(Dense(*layer) for layer in hidden), Dense(weight[:outputs], bias[:outputs]))


def _orthogonal(layer: nn.Linear | nn.Conv2d, gain: float, generator: torch.Generator) -> nn.Module:
    assert layer.bias is not None
    nn.init.orthogonal_(layer.weight, gain, generator)
    nn.init.zeros_(layer.bias)
    return layer


def _arrays(layer: nn.Module) -> tuple[np.ndarray, np.ndarray]:
    weight, bias = (parameter.detach().cpu().numpy() for parameter in layer.parameters())
    return weight, bias
