"""The stock engine: RLlib's whole PPO and DQN, with its env runners, episodes and buffers."""
