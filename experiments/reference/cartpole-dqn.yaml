# Does DQN solve CartPole in 100k steps?
env: CartPole-v1
algorithm: dqn
steps: 100k
seeds: 5
params:
  lr: [[0, 2e-3], [60k, 2e-3], [100k, 1e-4]]
evaluation: {every: 50k}
