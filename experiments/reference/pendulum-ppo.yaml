# Does PPO, with its default settings, swing the pendulum up and hold it after 200k steps?
env: Pendulum-v1
algorithm: ppo
steps: 200k
seeds: 5
evaluation: {every: 100k}
