"""What every algorithm's RLModule shares. For one seed, both engines start from its weights."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import torch
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from rlsweep.algorithms.base import Task
from rlsweep.envs.seeds import Stream, generator
from rlsweep.envs.spaces.observations import Part
from rlsweep.networks.description import OBSERVATION_CLIP, Network, new_network
from rlsweep.networks.policy import ILLEGAL, NumpyPolicy

Tensors = dict[str, Any]

# RLlib warns of a deprecated argument whenever a module is built, though we do not pass it.
logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)


class Module(TorchRLModule):
    def setup(self) -> None:
        self.task: Task = self.model_config["task"]
        self.params = self.task.params
        seed = int(generator(self.task.seed, Stream.WEIGHTS).integers(2**62))
        self.build(torch.Generator().manual_seed(seed))
        self.register_buffer("mean", torch.zeros(self.task.observations.vector_size))
        self.register_buffer("scale", torch.ones(self.task.observations.vector_size))

    def build(self, generator: torch.Generator) -> None:
        raise NotImplementedError

    def trained(self) -> dict[str, list[nn.Parameter]]:
        """The parameters of each optimiser, by its name."""
        raise NotImplementedError

    def as_policy(self) -> NumpyPolicy:
        """Without the normaliser's statistics."""
        raise NotImplementedError

    def describe(self, outputs: int, **more: Any) -> Network:
        # The stock engine keeps the convolutions that its stored checkpoints have.
        params, more = self.params, more | {"coarse_start": not self.task.is_stock}
        return new_network(
            self.task.observations, params.hiddens, params.activation, outputs, **more
        )

    def legal(self, scores: torch.Tensor, batch: Tensors, column: str) -> torch.Tensor:
        """With the scores of illegal choices out of reach, if the batch has such masks."""
        return scores.masked_fill(batch[column] == 0, float(ILLEGAL)) if column in batch else scores

    def inputs(self, observations: Any) -> Sequence[torch.Tensor]:
        """What an Encoder takes, from the fast engine's arrays or the stock one's flat tensor."""
        codec = self.task.observations
        if not torch.is_tensor(observations):
            vector, *pixels = observations
            return vector, *map(_scaled, pixels, codec.cameras)
        vector, *images = observations.split([codec.vector_size, *map(math.prod, codec.images)], 1)
        if self.params.normalize_observations:
            vector = ((vector - self.mean) * self.scale).clamp(-OBSERVATION_CLIP, OBSERVATION_CLIP)
        return vector, *(x.reshape(-1, *s) for x, s in zip(images, codec.images, strict=True))


def _scaled(pixels: torch.Tensor, part: Part) -> torch.Tensor:
    # Convolutions on a CPU are much faster with the channels last in memory.
    image = pixels.to(torch.float32, memory_format=torch.channels_last, copy=True)
    return image.sub_(part.low).mul_(part.scale)
