"""Games that are learned in seconds, and whose best play is known."""

import numpy as np
from gymnasium import spaces


class Nim:
    """Take 1 to 3 from a heap; whoever takes the last wins. Best play leaves a multiple of 4."""

    possible_agents = ("first", "second")

    def __init__(self, largest=11):
        self.smallest, self.largest = 5, largest

    def observation_space(self, agent):
        heap = spaces.Discrete(self.largest + 1)
        return spaces.Dict(observation=heap, action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.heap = int(np.random.default_rng(seed).integers(self.smallest, self.largest + 1))
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)

    def observe(self, agent):
        return {"observation": self.heap, "action_mask": np.int8(np.arange(3) < self.heap)}

    def step(self, action):
        assert action < self.heap
        mover = self.agent_selection
        [other] = set(self.possible_agents) - {mover}
        self.heap -= action + 1
        won = int(self.heap == 0)
        self.rewards, self.agent_selection = {mover: won, other: -won}, other
        self.terminations = dict.fromkeys(self.agents, bool(won))


class Simultaneous:
    """PettingZoo's parallel API for a game of ``length`` steps."""

    length = 1

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.t = np.random.default_rng(seed), list(self.possible_agents), 0
        return self.deal(), {}

    def step(self, actions):
        rewards, self.t = self.pay(actions), self.t + 1
        ended = dict.fromkeys(self.agents, self.t == self.length)
        if self.t == self.length:
            self.agents = []
        return self.deal(), rewards, ended, dict.fromkeys(ended, False), {}

    def close(self):
        pass


class RockPaperScissors(Simultaneous):
    """Rock wins double, so best play is rock 1/4, paper 1/2 and scissors 1/4."""

    possible_agents = ("player_0", "player_1")
    PAYOFF = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def deal(self):
        return dict.fromkeys(self.possible_agents, 0)

    def pay(self, actions):
        won = float(self.PAYOFF[actions["player_0"], actions["player_1"]])
        return {"player_0": won, "player_1": -won}


class Quiz(Simultaneous):
    """Two namers name the colour that they are shown, and a pointer points at its target.

    With ``rivals``, each side pays for what the other scores. Otherwise all share the score.
    """

    possible_agents = ("namer_0", "pointer_0", "namer_1")
    length = 3

    def __init__(self, rivals=False, continuous=True):
        self.rivals, self.continuous = rivals, continuous

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (2,)) if agent == "pointer_0" else spaces.Discrete(4)

    def action_space(self, agent):
        if agent == "pointer_0":
            return spaces.Box(-1, 1, (2,)) if self.continuous else spaces.Discrete(2)
        return spaces.Discrete(4)

    def deal(self):
        first, second = self.rng.integers(4, size=2).tolist()
        target = self.rng.uniform(-1, 1, 2).astype(np.float32)
        self.shown = {"namer_0": first, "pointer_0": target, "namer_1": second}
        return dict(self.shown)

    def pay(self, actions):
        named = sum(actions[name] == self.shown[name] for name in ("namer_0", "namer_1")) / 2
        target, action = self.shown["pointer_0"], actions["pointer_0"]
        missed = np.abs(action - target).mean() if self.continuous else action != target.argmax()
        pointed = 1 - float(missed)
        if not self.rivals:
            return dict.fromkeys(self.possible_agents, named + pointed)
        lead = named - pointed
        return {"namer_0": lead, "pointer_0": -lead, "namer_1": lead}
