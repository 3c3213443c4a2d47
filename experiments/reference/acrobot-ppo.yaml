# Does PPO, with its default settings, swing Acrobot up within 90 moves after 200k steps?
env: Acrobot-v1
algorithm: ppo
steps: 200k
seeds: 5
evaluation: {every: 100k}
