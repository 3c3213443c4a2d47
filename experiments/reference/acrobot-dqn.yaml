# Does DQN swing Acrobot up within 90 moves after 200k steps?
env: Acrobot-v1
algorithm: dqn
steps: 200k
seeds: 5
params:
  lr: [[0, 1e-3], [100k, 1e-3], [200k, 2e-5]]
  n_step: 1
  dueling: false
  minibatch_size: 64
evaluation: {every: 100k}
