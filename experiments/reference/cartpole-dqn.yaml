# Does DQN, with its default settings, solve CartPole in 100k steps?
env: CartPole-v1
algorithm: dqn
steps: 100k
seeds: 5
evaluation: {every: 50k}
