# Does an action mask help PPO to schedule jobs, when a finished job must not be chosen again?
imports: [../envs/scheduler.py]
env: Scheduler-v0
algorithm: ppo
steps: 30k
seeds: 5
sweep:
  action_mask: [true, false]
