# I went from 1 worker to 12 and it learns worse. Why?
imports: [../envs/arm.py]
env: SixAxisArm-v0
algorithm: ppo
steps: 47_520
seeds: 10 # a seed can stall
target_return: 100
num_envs: 1
params:
  steps_per_round: 132
  minibatch_size: 33
  num_epochs: 4
  lr: 2.5e-4
  entropy_coeff: 0.01
groups:
  one: {workers: 1}
  grown: {workers: 12, batch_scaling: per_worker} # 12 envs, 1,584 steps a round
  held: {workers: 12, num_envs: 12} # 12 envs, still 132 steps a round
