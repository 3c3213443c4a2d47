# Does PPO, with its default settings, bring the six-axis arm to its target?
imports: [../envs/arm.py]
env: SixAxisArm-v0
record_info: [score]
algorithm: ppo
steps: 100k
seeds: 5
