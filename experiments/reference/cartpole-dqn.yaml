# Does DQN solve CartPole in 100k steps?
env: CartPole-v1
algorithm: dqn
steps: 100k
seeds: 5
params:
  lr: [[0, 2e-3], [60k, 2e-3], [100k, 1e-4]]
  n_step: 20
  gamma: 0.995
  minibatch_size: 64
evaluation: {every: 50k}
