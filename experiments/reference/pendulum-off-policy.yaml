# Do SAC, TD3 and DDPG, with their default settings, swing the pendulum up in 20k steps?
env: Pendulum-v1
steps: 20k
seeds: 5
evaluation: {every: 10k}
sweep:
  algorithm: [sac, td3, ddpg]
