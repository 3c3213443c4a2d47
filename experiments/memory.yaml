# Can PPO take the turn that a sign showed seven steps before?
# Without memory it must guess.
imports: [../envs/t_maze.py]
env: TMaze-v0
algorithm: ppo
steps: 12k
seeds: 5
params: {steps_per_round: 1024, minibatch_size: 256, num_epochs: 4, lr: 3e-3}
evaluation: {final_episodes: 100}
groups:
  memory: {params: {lstm_size: 32}}
  none: {}
