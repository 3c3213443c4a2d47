# Which of PPO, SAC and DDPG brings the six-axis arm to its target in few steps?
imports: [../envs/arm.py]
env: SixAxisArm-v0
record_info: [score]
steps: 12k
seeds: 5
target_return: 100
sweep:
  algorithm: [ppo, sac, ddpg]
