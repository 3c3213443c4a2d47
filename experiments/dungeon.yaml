# Does Double DQN reach the dungeon's goal on every seed?
imports: [../envs/dungeon.py]
env: Dungeon-v0
algorithm: dqn
steps: 20k
seeds: 5
