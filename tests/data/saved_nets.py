"""Networks whose policies are stored and exported, and an env for them."""

import math
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from torch import nn

if mark := os.environ.get("IMPORT_MARK"):
    Path(mark).touch()


class Sign(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    observation_space = gym.spaces.Box(-1, 1, (3,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self.seen.copy(), {}

    def step(self, action):
        return self.seen.copy(), float(action[0] * self.seen[0]), True, False, {}

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


class Flat(nn.Sequential):
    def __init__(self, space, width=6):
        super().__init__(nn.Flatten(), nn.Linear(math.prod(space.shape), width), nn.Tanh())


class Mixed(nn.Module):
    """It ignores one key."""

    def __init__(self, space):
        super().__init__()
        self.gear, self.dials = nn.Embedding(3, 4), nn.Embedding(4, 2)
        self.cnn = nn.Sequential(nn.Conv2d(3, 2, 3, 2), nn.BatchNorm2d(2), nn.Flatten())

    def forward(self, obs):
        gear, dials = obs["state"]
        seen = self.cnn(obs["camera"].permute(0, 3, 1, 2))
        return torch.cat([seen, self.gear(gear), self.dials(dials).flatten(1)], dim=1)


class Attention(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.embed = nn.Linear(2, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, obs):
        x = self.layer(self.embed(obs["items"]), src_key_padding_mask=obs["real"] == 0)
        return (x * obs["real"][..., None]).sum(1) + x[:, 0]


class Recurrent(nn.GRU):
    def __init__(self, space):
        super().__init__(space.shape[1], 5, batch_first=True)

    def forward(self, obs):
        return super().forward(obs)[0][:, -1]


class Branching(Flat):
    def forward(self, obs):
        if obs.sum() > 0:
            obs = -obs
        return super().forward(obs)


class Spectral(Flat):
    def forward(self, obs):
        return super().forward(torch.fft.fft(obs).abs())
