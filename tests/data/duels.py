"""Small games for a person to play."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Pennies:
    """Both show a side, in turns but unseen. "even" wins if they match."""

    possible_agents = ("even", "odd")

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.shown = ["even", "odd"], "even", []
        self.rewards, self.terminations = {"even": 0, "odd": 0}, {"even": False, "odd": False}

    def observe(self, agent):
        return int(agent == "odd")

    def step(self, action):
        print("secret", action)
        self.shown.append(action)
        self.agent_selection = "odd"
        if len(self.shown) == 2:
            won = 1 if self.shown[0] == self.shown[1] else -1
            self.rewards = {"even": won, "odd": -won}
            self.terminations = {"even": True, "odd": True}


class Penalty(ParallelEnv):
    """Two shots at once: the keeper picks a third of the goal, and the striker aims from 0 to 3."""

    metadata = {"name": "penalty", "render_modes": ["human"]}  # noqa: RUF012
    possible_agents = ("keeper_0", "striker_0")

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def observation_space(self, agent):
        return spaces.Box(0, 2, (1 if agent == "keeper_0" else 2,))

    def action_space(self, agent):
        return spaces.Discrete(3) if agent == "keeper_0" else spaces.Box(0, 3, (1,))

    def reset(self, seed=None, options=None):
        self.agents, self.shots = list(self.possible_agents), 0
        return self._seen(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.shots += 1
        self.aim = float(actions["striker_0"][0])
        save = 1.0 if min(int(self.aim), 2) == actions["keeper_0"] else -1.0
        ended = dict.fromkeys(self.agents, self.shots == 2)
        self.agents = [] if self.shots == 2 else self.agents
        rewards = {"keeper_0": save, "striker_0": -save}
        return self._seen(), rewards, ended, dict.fromkeys(ended, False), {a: {} for a in ended}

    def render(self):
        if self.render_mode == "human":
            print(f"shot {self.shots} went to {self.aim:.2f}" if self.shots else "kick-off")

    def _seen(self):
        shapes = {agent: self.observation_space(agent).shape for agent in self.possible_agents}
        return {agent: np.full(shape, self.shots, np.float32) for agent, shape in shapes.items()}
