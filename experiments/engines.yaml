# Does the fast engine learn as RLlib's whole PPO does, and how much sooner?
imports: [../envs/dungeon.py]
env: Dungeon-v0
algorithm: ppo
steps: 4k
seeds: 2
params: {noise_correlation: 0} # the stock engine has none
sweep:
  engine: [fast, stock]
