"""Tic-tac-toe, as a bare class with the methods of PettingZoo's turn-based (AEC) API."""

import numpy as np
from gymnasium import spaces

LINES = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]]
OTHER = {"X": "O", "O": "X"}


class TicTacToe:
    """An action is a cell, from 0 to 8. A player sees two rows: its own marks and the other's."""

    possible_agents = ("X", "O")

    def observation_space(self, agent: str) -> spaces.Space:
        return spaces.Dict(
            observation=spaces.MultiBinary((2, 9)), action_mask=spaces.MultiBinary(9)
        )

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(9)

    def reset(self, seed: int | None = None, options: dict | None = None) -> None:
        self.board = np.full(9, ".")
        self.agents, self.agent_selection = ["X", "O"], "X"
        self.rewards = {"X": 0, "O": 0}
        self.terminations = {"X": False, "O": False}

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        marks = np.array([self.board == agent, self.board == OTHER[agent]], np.int8)
        return {"observation": marks, "action_mask": (self.board == ".").astype(np.int8)}

    def step(self, action: int) -> None:
        player = self.agent_selection
        self.board[action] = player
        won = bool((self.board[LINES] == player).all(axis=1).any())
        self.rewards = {player: int(won), OTHER[player]: -int(won)}
        self.terminations = dict.fromkeys(self.agents, won or "." not in self.board)
        self.agent_selection = OTHER[player]

    def render(self) -> str:
        rows = [" ".join(self.board[n : n + 3]) + f"     {n} {n + 1} {n + 2}" for n in (0, 3, 6)]
        return "\n".join(rows)
