import numpy as np
from gymnasium import spaces


class Penalty:
    """Five kicks. The striker picks one of three spots, and the keeper one of two."""

    possible_agents = ("striker", "keeper")

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "striker" else 2)

    def reset(self, seed=None, options=None):
        self.agents, self.kicks, self.goals = list(self.possible_agents), 0, 0
        return self._each(np.zeros(1, np.float32)), self._each({})

    def step(self, actions):
        goal = int(actions["striker"] != actions["keeper"])
        self.kicks, self.goals = self.kicks + 1, self.goals + goal
        self.agents = self.agents if self.kicks < 5 else []
        seen = self._each(np.full(1, self.kicks / 5, np.float32))
        rewards = {"striker": 2 * goal - 1, "keeper": 1 - 2 * goal}
        return seen, rewards, self._each(not self.agents), self._each(False), self._each({})

    def render(self):
        return f"{self.goals} of {self.kicks}"

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)
