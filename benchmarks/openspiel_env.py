"""An OpenSpiel game of turns, with the methods of PettingZoo's AEC API."""

import random

import numpy as np
import pyspiel
from gymnasium import spaces


def observe(state, player):
    """All that the player knows, which includes its seat and every bet so far."""
    return {
        "observation": np.float32(state.information_state_tensor(player)),
        "action_mask": np.int8(state.legal_actions_mask(player)),
    }


class OpenSpiel:
    def __init__(self, game):
        self.game = pyspiel.load_game(game)
        self.possible_agents = [f"player_{n}" for n in range(self.game.num_players())]
        self.rng = random.Random()

    def observation_space(self, agent):
        return spaces.Dict(
            observation=spaces.Box(0, 1, (self.game.information_state_tensor_size(),)),
            action_mask=spaces.MultiBinary(self.game.num_distinct_actions()),
        )

    def action_space(self, agent):
        return spaces.Discrete(self.game.num_distinct_actions())

    def reset(self, seed=None, options=None):
        self.rng.seed(seed)
        self.state, self.agents = self.game.new_initial_state(), self.possible_agents[:]
        self._go_to_next_turn()

    def observe(self, agent):
        return observe(self.state, self.possible_agents.index(agent))

    def step(self, action):
        self.state.apply_action(int(action))
        self._go_to_next_turn()

    def _go_to_next_turn(self):
        state = self.state
        while state.is_chance_node():
            state.apply_action(*self.rng.choices(*zip(*state.chance_outcomes(), strict=True)))
        over = state.is_terminal()
        self.rewards = dict(zip(self.agents, state.returns(), strict=True))  # 0 until the end.
        self.terminations = dict.fromkeys(self.agents, over)
        if not over:
            self.agent_selection = self.agents[state.current_player()]
