# Does PPO swing the pendulum up and hold it after 200k steps?
env: Pendulum-v1
algorithm: ppo
steps: 200k
seeds: 5
params: {gamma: 0.95}
evaluation: {every: 100k}
