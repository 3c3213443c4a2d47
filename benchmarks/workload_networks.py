"""Stable-Baselines3's MlpPolicy, as a user would bring it."""

import torch
from torch import nn


class Flatten(nn.Flatten):
    """Its features extractor. ``hiddens`` are then its policy and value nets."""

    def __init__(self, observation_space):
        super().__init__()


class Towers(nn.Module):
    """Its policy and value nets, up to their last layers."""

    def __init__(self, observation_space):
        super().__init__()
        [inputs] = observation_space.shape
        self.policy, self.value = (
            nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())
            for _ in range(2)
        )

    def forward(self, observations):
        return torch.cat([self.policy(observations), self.value(observations)], dim=1)
