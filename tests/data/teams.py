"""Envs with many agents that are small enough to learn in a test."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Meet(ParallelEnv):
    """Three agents on a line all pay for how far apart they are, until time runs out."""

    possible_agents = ("a", "b", "c")

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (2,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        self.x = np.random.default_rng(seed).uniform(-1, 1, 3)
        return self._observe(), {}

    def step(self, actions):
        self.x += [(actions[agent] - 1) / 5 for agent in self.agents]
        self.t += 1
        outcome = -np.ptp(self.x), False, self.t == 12
        self.agents = self.agents if self.t < 12 else []
        return self._observe(), *(dict.fromkeys(self.possible_agents, x) for x in outcome), {}

    def _observe(self):
        offsets = np.float32(self.x[[[1, 2], [0, 2], [0, 1]]] - self.x[:, None])
        return dict(zip(self.possible_agents, offsets, strict=True))


class Duel(ParallelEnv):
    """One throw of rock-paper-scissors."""

    possible_agents = ("a", "b")
    PAYOFFS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return {"a": 0, "b": 0}, {}

    def step(self, actions):
        paid, self.agents = self.PAYOFFS[actions["a"], actions["b"]], []
        return {"a": 0, "b": 0}, {"a": paid, "b": -paid}, {"a": True, "b": True}, {}, {}
