# Do PPO and Double DQN find the dungeon's goal, and do two workers change what they learn?
imports: [../envs/dungeon.py]
env: Dungeon-v0
steps: 10k
seeds: 3
sweep:
  workers: [0, 2]
groups:
  ppo: {algorithm: ppo}
  dqn: {algorithm: dqn}
