"""Networks as users write them."""

import numpy as np
import torch
from torch import nn


class Awkward(nn.Module):
    """For any flat Box, with all that a worker, a target net or a resume could get wrong."""

    def __init__(self, observation_space, width=13):
        super().__init__()
        projection = torch.tensor(np.random.randn(*observation_space.shape, 70)).float()
        self.register_buffer("projection", projection, persistent=False)
        self.layers = nn.Sequential(nn.LazyLinear(width), nn.Dropout(0.2), nn.SiLU())
        self.gain, self.unused = nn.Parameter(torch.tensor(1.0)), nn.Linear(2, 2)
        self.frozen = nn.Parameter(torch.rand(width), requires_grad=False)
        self.register_buffer("order", torch.randperm(width))
        self.register_buffer("closed", torch.tensor([0, -torch.inf]))
        self.register_buffer("passes", torch.tensor(1 / 3, dtype=torch.float64))

    def forward(self, observations):
        if self.training:
            self.passes = self.passes + 1
        features = self.layers(observations.div_(100) @ self.projection)[:, self.order]
        return self.gain * features + self.frozen * self.closed.exp().sum() / self.passes.float()


class Selecting(Awkward):
    """The size of its products follows the batch's values."""

    def forward(self, observations):
        features, chosen = observations.new_zeros(len(observations), 13), observations[:, 0] > 0
        features[chosen] = super().forward(observations[chosen])
        return features


class Pooled(nn.Module):
    """The largest of each feature over a set's real items."""

    def __init__(self, observation_space):
        super().__init__()
        self.item = nn.Embedding(int(observation_space["items"].nvec[0]), 8)

    def forward(self, observations):
        items = self.item(observations["items"])
        return items.masked_fill(observations["real"][..., None] == 0, -9).amax(dim=1)


class Attending(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 1)

    def forward(self, observations):
        items, real = observations
        return self.encoder(items, src_key_padding_mask=real == 0).mean(dim=1)


class Weightless(nn.Flatten):
    def __init__(self, observation_space):
        super().__init__()


class Flat(nn.Module):
    """For any space: all of its values, side by side."""

    def __init__(self, observation_space):
        super().__init__()
        self.layer = nn.LazyLinear(13)

    def forward(self, observations):
        parts = observations.values() if isinstance(observations, dict) else [observations]
        values = torch.cat([part.reshape(len(part), -1).float() for part in parts], dim=1)
        return self.layer(values).tanh()
