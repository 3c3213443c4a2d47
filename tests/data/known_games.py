"""Games whose values are known, and players of known strength."""

import numpy as np
from gymnasium import spaces


class Turns:
    """PettingZoo's AEC API, for a game that pays when it ends."""

    def observation_space(self, agent):
        return spaces.Discrete(self.states)

    def action_space(self, agent):
        return spaces.Discrete(self.choices)

    def reset(self, seed=None, options=None):
        self.rng, self.moves = np.random.default_rng(seed), []
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[0]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.deal()

    def deal(self):
        pass

    def step(self, action):
        self.moves.append(int(action))
        self.agent_selection = self.agents[len(self.moves) % len(self.agents)]
        if (paid := self.pay()) is not None:
            self.rewards = dict(zip(self.agents, map(float, paid), strict=True))
            self.terminations = dict.fromkeys(self.agents, True)


class Race(Turns):
    """Add 1 to 3; whoever reaches the goal wins. At 21 the first player wins by best play."""

    possible_agents, states, choices = ("first", "second"), 40, 3

    def __init__(self, goal=21, spread=1):
        self.goal, self.spread = goal, spread

    def deal(self):
        self.start = self.goal + int(self.rng.integers(self.spread))

    def observe(self, agent):
        return max(0, self.start - sum(self.moves) - len(self.moves))

    def pay(self):
        if self.observe(None) == 0:
            return (1, -1) if len(self.moves) % 2 else (-1, 1)


class Kuhn(Turns):
    """Kuhn poker. 0 passes, and 1 bets or calls."""

    possible_agents, states, choices = ("first", "second"), 12, 2

    def deal(self):
        self.cards = self.rng.permutation(3)[:2].tolist()

    def observe(self, agent):
        history = [[], [0], [1], [0, 1]].index(self.moves) if self.pay() is None else 0
        return 4 * self.cards[self.possible_agents.index(agent)] + history

    def pay(self):
        higher = 1 if self.cards[0] > self.cards[1] else -1
        paid = {"00": higher, "10": 1, "11": 2 * higher, "010": -1, "011": 2 * higher}
        if (won := paid.get("".join(map(str, self.moves)))) is not None:
            return won, -won


class LateSecret(Race):
    """After eight open moves, the first player hides a number and the second guesses it."""

    def observe(self, agent):
        return self.moves[-1] if 0 < len(self.moves) <= 8 else 3

    def pay(self):
        if len(self.moves) == 10:
            return (-1, 1) if self.moves[-1] == self.moves[-2] else (1, -1)


class PrivateNumbers(Race):
    """After two open moves, each is dealt a number that never comes up again."""

    def observation_space(self, agent):
        return spaces.Box(0, 3, (1,))

    def deal(self):
        self.numbers = dict(zip(self.agents, self.rng.random(2), strict=True))

    def observe(self, agent):
        return np.float32([self.numbers[agent] if len(self.moves) > 1 else sum(self.moves)])

    def pay(self):
        if len(self.moves) == 4:
            return (1, -1) if self.numbers["first"] > self.numbers["second"] else (-1, 1)


class Highest(Turns):
    """Each names a number unseen. A side gets its mean less the mean of the other sides'."""

    states, choices = 1, 5

    def __init__(self, sides=(("a",), ("b",), ("c",))):
        self.sides = sides
        self.possible_agents = [agent for side in sides for agent in side]

    def observe(self, agent):
        return 0

    def pay(self):
        if len(self.moves) == len(self.agents):
            named = dict(zip(self.agents, self.moves, strict=True))
            means = [np.mean([named[agent] for agent in side]) for side in self.sides]
            leads = [own - (sum(means) - own) / (len(means) - 1) for own in means]
            return [lead for lead, side in zip(leads, self.sides, strict=True) for _ in side]


def perfect(left):
    """At Race. It takes 1 where it is lost."""
    return (left % 4 or 1) - 1


def four(_observation):
    return 4


def always_bet(_observation):
    return 1


def four_as_a(_observation, agent):
    return 4 if agent == "a" else 0


def cheats_as_second(_left, agent):
    return 7 if agent == "second" else 0


def fails_late(left):
    return 0 // (left > 15)
