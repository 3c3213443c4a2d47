# Does DQN swing Acrobot up within 90 moves after 200k steps?
env: Acrobot-v1
algorithm: dqn
steps: 200k
seeds: 5
params:
  lr: [[0, 2e-3], [100k, 2e-3], [200k, 1e-4]]
  n_step: 5
evaluation: {every: 100k}
