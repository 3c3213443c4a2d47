# Does TD3 find the hilltop, which pays only on arrival, if its exploration noise is correlated?
env: MountainCarContinuous-v0
algorithm: td3
steps: 30k
seeds: 5
num_envs: 4
params:
  noise_correlation: 0.95
  exploration_noise: 0.4
  learning_starts: 8000
  updates_per_step: 0.5
  minibatch_size: 128
  n_step: 5
  gamma: 0.999
  lr: [[0, 1e-3], [60%, 1e-3], [100%, 1e-4]]
evaluation: {every: 10k, episodes: 3}
