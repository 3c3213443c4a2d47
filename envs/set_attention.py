"""A network for rescue.py, whose features depend on neither the contacts' order nor the padding."""

import gymnasium as gym
import torch
from torch import nn


class SetAttention(nn.Module):
    """Each head scores the contacts, and takes their mean with a softmax of those scores."""

    def __init__(self, observation_space: gym.spaces.Dict, width: int = 16, heads: int = 2) -> None:
        super().__init__()
        self.embed = nn.Linear(observation_space["contacts"].shape[1], width)
        self.score = nn.Linear(width, heads)

    def forward(self, observations: dict[str, torch.Tensor]) -> torch.Tensor:
        contacts = self.embed(observations["contacts"])  # [batch, contacts, width]
        scores = self.score(contacts.relu()).masked_fill(observations["real"][..., None] == 0, -1e9)
        return (scores.softmax(dim=1).transpose(1, 2) @ contacts).flatten(1)
