env: penalty.py:Penalty
steps: 600
seeds: 1
num_envs: 2
params: {hiddens: [8], steps_per_round: 100}
self_play: {pool_size: 2, snapshot_every: 200}
evaluation: {every: 300, episodes: 2, final_episodes: 4}
sweep:
  params.lr: [1e-3, 1e-2]
