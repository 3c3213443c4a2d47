"""Networks as a user would bring them. Stable-Baselines3 gets each as its features extractor."""

import torch
from torch import nn


class Dense(nn.Sequential):
    """So small that what surrounds it is timed."""

    def __init__(self, observation_space):
        super().__init__(nn.Linear(observation_space.shape[0], 64), nn.ReLU())


class Attention(nn.Module):
    """Each value of the observation is a token. Most of a run's time is spent in here."""

    def __init__(self, observation_space, width=32):
        super().__init__()
        self.scale, self.place = (
            nn.Parameter(torch.randn(*observation_space.shape, width)) for _ in range(2)
        )
        self.layer = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout=0, batch_first=True)

    def forward(self, observations):
        return self.layer(observations[..., None] * self.scale + self.place).mean(dim=1)
