# Do the search's best settings hold up? Mean final_return on these seeds: 35.5, against 32.5 for the baseline.
name: experiment-best
env: CartPole-v1
algorithm: ppo
steps: 192
seeds: [1000, 1001]
num_envs: 2
params:
  steps_per_round: 64
  minibatch_size: 64
  lr: 0.00018255
  gamma: 0.99
  grad_clip: 0.5
  hiddens: [2]
  activation: tanh
  normalize_observations: true
  num_epochs: 1
  gae_lambda: 0.95
  clip_param: 0.2
  entropy_coeff: 0.0
  vf_loss_coeff: 0.5
  normalize_rewards: true
evaluation: {every: null, episodes: 1, final_episodes: 2}
engine: fast
