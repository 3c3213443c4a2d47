# How much faster do more workers train on a simulator that waits, and where does the gain stop?
imports: [../envs/slow_sim.py]
env: SlowSim-v0
env_config: {cost_ms: 2, mode: wait} # with `mode: burn`, workers beyond the cores gain nothing
algorithm: ppo
steps: 3840
seeds: 3
target_return: 25
num_envs: 12
params: {steps_per_round: 192, minibatch_size: 48, lr: 3e-3}
evaluation: false
sweep:
  workers: [1, 2, 4]
