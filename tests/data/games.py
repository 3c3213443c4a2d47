"""Small games, in each API for many agents."""

import numpy as np
from gymnasium import spaces


class Script:
    """Follows ``turns``: (the agent to move, what its move pays, whom it ends), as bare AEC."""

    def __init__(self, turns=(("a", {}, ""), ("b", {"a": -1, "b": 1}, "ab")), players="ab"):
        self.turns, self.possible_agents = turns, list(players)

    def observation_space(self, agent):
        return spaces.Box(0, 99, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None):
        self.t, self.agents = 0, self.possible_agents[:]
        self.agent_selection = self.turns[0][0]
        self.rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)

    def observe(self, agent):
        return np.float32([self.t])

    def step(self, action):
        _, pays, ends = self.turns[self.t]
        self.t += 1
        self.rewards = {agent: pays.get(agent, 0) for agent in self.agents}
        self.terminations |= dict.fromkeys(ends, True)
        self.agent_selection = self.turns[self.t % len(self.turns)][0]


def zoo_script(**config):
    """With PettingZoo's base class, its wrapper and its steps for dead agents."""
    from pettingzoo import AECEnv
    from pettingzoo.utils import OrderEnforcingWrapper

    class ZooScript(Script, AECEnv):
        def reset(self, seed=None, options=None):
            super().reset()
            self._cumulative_rewards = dict.fromkeys(self.agents, 0)
            self.truncations = dict.fromkeys(self.agents, False)
            self.infos = {agent: {} for agent in self.agents}

        def step(self, action):
            if self.terminations[self.agent_selection]:
                return self._was_dead_step(action)
            self._cumulative_rewards[self.agent_selection] = 0
            super().step(action)
            self._accumulate_rewards()
            self._deads_step_first()

    return OrderEnforcingWrapper(ZooScript(**config))


class DictScript:
    """By RLlib's conventions, with no base class. Only those that are paid are in its rewards."""

    def __init__(self, config=None):
        self.game = Script(**(config or {}))
        self.possible_agents = self.game.possible_agents
        self.observation_spaces = {a: self.game.observation_space(a) for a in self.possible_agents}
        self.action_spaces = {a: self.game.action_space(a) for a in self.possible_agents}

    def reset(self, *, seed=None, options=None):
        self.game.reset()
        return {self.game.agent_selection: self.game.observe(None)}, {}

    def step(self, actions):
        game = self.game
        _, pays, ends = game.turns[game.t]
        game.step(actions[game.agent_selection])
        over = all(game.terminations.values())
        seen = {} if over else {game.agent_selection: game.observe(None)}
        ended = {"__all__": True} if over else dict.fromkeys(ends, True) | {"__all__": False}
        return seen, dict(pays), ended, {"__all__": False}, {}


def rllib_pair(config):
    from ray.rllib.env.multi_agent_env import MultiAgentEnv

    class Pair(MultiAgentEnv):
        def __init__(self):
            super().__init__()
            self.agents = self.possible_agents = [0, 1]
            self.observation_spaces = dict.fromkeys(self.agents, spaces.Discrete(20))
            self.action_spaces = dict.fromkeys(self.agents, spaces.Discrete(2))

        def reset(self, *, seed=None, options=None):
            self.t = 0
            return dict.fromkeys(self.agents, 0), {}

        def step(self, actions):
            self.t += 1
            ended = {"__all__": self.t >= config.get("rounds", 5)}
            return dict.fromkeys(self.agents, self.t), actions, ended, {"__all__": False}, {}

    return Pair()


class Nim:
    """Take one to three of the stones. Who takes the last one wins. ``fault`` breaks the API."""

    def __init__(self, fault=None, mask_in="observation", players=("a", "b"), win=1, lose=-1):
        self.fault, self.mask_in, self.possible_agents = fault, mask_in, list(players)
        self.win, self.lose = win, lose

    def observation_space(self, agent):
        stones = spaces.Box(0, 12, (1,))
        if self.mask_in != "observation":
            return stones
        return spaces.Dict(stones=stones, action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.stones, self.turn, self.agents = 12, 0, self.possible_agents[:]
        self.agent_selection = self.agents[0]
        self.rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        if self.fault == "no terminations":
            del self.terminations

    def breaks(self, fault):
        return self.fault == fault and self.turn == 3

    def legal(self):
        return (np.arange(3) < self.stones) & (not self.breaks("empty mask"))

    @property
    def infos(self):
        return {a: {"action_mask": self.legal()} for a in self.agents if self.mask_in == "info"}

    def observe(self, agent):
        stones = np.float32([self.stones] * (1 + self.breaks("shape")))
        stones += 50 * self.breaks("bounds") + (np.nan if self.breaks("nan seen") else 0)
        if self.mask_in != "observation":
            return stones
        return {"stones": stones, "action_mask": self.legal()}

    def step(self, action):
        self.turn += 1
        if action >= self.stones or self.breaks("raises"):
            raise ValueError("illegal move")
        if self.breaks("ignores move"):
            return
        player = self.agent_selection
        self.stones -= action + 1
        self.stones += 12 * (self.fault == "never ends" and not self.stones)
        over = not self.stones
        self.rewards = {a: over * (self.win if a == player else self.lose) for a in self.agents}
        self.terminations = dict.fromkeys(self.agents, over)
        if self.fault != "keeps the turn":
            self.agent_selection = self.agents[(self.agents.index(player) + 1) % len(self.agents)]
        if self.breaks("selection"):
            self.agent_selection = 1
        if self.breaks("reward key"):
            del self.rewards["b"]
        if self.breaks("nan reward"):
            self.rewards["b"] = float("nan")
        if self.breaks("dead mover"):
            self.terminations["b"] = True
        if self.breaks("stale sum"):
            self._cumulative_rewards = {"a": 0, "b": 5}


PAYOFFS = {
    "zero-sum": lambda x, t, luck: [np.sign(x[0] - x[1]), np.sign(x[1] - x[0])],
    "constant-sum": lambda x, t, luck: [5 + (x[0] > x[1]), 5 + (x[0] <= x[1])],
    "pennies": lambda x, t, luck: [1, -1] if x[0] % 2 == x[1] % 2 else [-1, 1],
    "teams": lambda x, t, luck: np.array([1, -1, 1, -1]) * (x[0] + x[2] - x[1] - x[3]),
    "free-for-all": lambda x, t, luck: np.eye(len(x))[sum(x) % len(x)],
    # A rare catch, which the prey's large costs of its own hide in the returns.
    "chase": lambda x, t, luck: (
        [3, -3] if x[0] == x[1] == 0 and t % 2 else [0, -40 * (x[1] == 4) * (x[0] + 1)]
    ),
    "shared": lambda x, t, luck: [sum(x)] * len(x),
    "independent": lambda x, t, luck: x,
    "mostly-shared": lambda x, t, luck: np.add(x, sum(x)),
    "weather": lambda x, t, luck: [x[0] + 50 * luck + t, x[1] - 50 * luck - t],
    "unrewarded": lambda x, t, luck: [0] * len(x),
}


class Numbers:
    """All name a number at once, for five rounds. A bare class with the parallel API."""

    def __init__(self, payoff="zero-sum", players=("a", "b"), sees=None):
        self.pay, self.possible_agents, self.sees = PAYOFFS[payoff], list(players), sees or {}

    def observation_space(self, agent):
        return spaces.Box(0, 5, (self.sees.get(agent, 1),))

    def action_space(self, agent):
        return spaces.Discrete(5)

    def look(self):
        return {a: np.full(self.sees.get(a, 1), self.t, np.float32) for a in self.agents}

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, self.possible_agents[:]
        self.luck = np.random.default_rng(seed).normal()
        return self.look(), {}

    def step(self, actions):
        self.t += 1
        paid = self.pay([actions[agent] for agent in self.agents], self.t, self.luck)
        rewards, ended = dict(zip(self.agents, paid, strict=True)), self.t == 5
        return self.look(), rewards, dict.fromkeys(self.agents, ended), {}, {}


class Unlike:
    """A pilot that sees pixels and steers, and a gunner that sees numbers and has a mask."""

    possible_agents = ("pilot", "gunner")

    def observation_space(self, agent):
        return spaces.Box(0, 255, (32, 32), np.uint8) if agent == "pilot" else spaces.Discrete(4)

    def action_space(self, agent):
        return spaces.Box(0, 10, (2,)) if agent == "pilot" else spaces.Discrete(3, start=1)

    def look(self):
        seen = {"pilot": np.full((32, 32), 7 + self.t, np.uint8), "gunner": self.t}
        return seen, {"gunner": {"action_mask": [0, 1, 1]}}

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, list(self.possible_agents)
        return self.look()

    def step(self, actions):
        assert all(self.action_space(a).contains(actions[a]) for a in self.agents)
        assert actions["gunner"] != 1
        self.t += 1
        rewards = {"pilot": actions["pilot"].sum(), "gunner": actions["gunner"]}
        seen, infos = self.look()
        return seen, rewards, dict.fromkeys(self.agents, self.t == 3), {}, infos


class Fined(Nim):
    """It has no mask. Two moves in three are illegal, cost 5 and pass the turn."""

    def step(self, action):
        player, stones = self.agent_selection, self.stones
        super().step(0 if action else min(3, stones) - 1)
        if action:
            self.stones, self.terminations = stones, dict.fromkeys(self.agents, False)
            self.rewards = {agent: -5 * (agent == player) for agent in self.agents}


class Bust(Nim):
    """Partners are paid for each stone, and lose it all with the last one."""

    def step(self, action):
        before = self.stones
        super().step(action)
        self.rewards = dict.fromkeys(self.agents, action + 1 if self.stones else before - 12)


class OneHeap(Nim):
    """All its copies play with the same stones."""

    heap = np.zeros(1, int)
    stones = property(lambda self: self.heap[0], lambda self, count: self.heap.fill(count))


class Drawn(Numbers):
    def render(self):
        return np.full((8, 8, 3), 40 * self.t, np.uint8)


class Planes(Nim):
    """A board of 8 by 8 with two planes, as in Othello."""

    def observation_space(self, agent):
        return spaces.Box(0, 1, (8, 8, 2), np.int8)

    def observe(self, agent):
        return (np.arange(128) < self.stones).reshape(8, 8, 2).astype(np.int8)
