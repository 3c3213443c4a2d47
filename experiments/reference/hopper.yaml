# Do PPO in a million steps, and SAC in 300k, learn to hop?
# This needs: pip install mujoco
env: Hopper-v5
seeds: 3
evaluation: {every: 100k, episodes: 3, final_episodes: 10}
groups:
  ppo:
    algorithm: ppo
    steps: 1M
    params: {steps_per_round: 4096, lr: [[0, 6e-4], [100%, 0]], init_std: 0.5, gamma: 0.995}
  sac:
    algorithm: sac
    steps: 300k
    num_envs: 4
    params:
      hiddens: [96, 96]
      updates_per_step: 0.25
      learning_starts: 5000
      gamma: 0.993
      lr: [[0, 1e-3], [60%, 1e-3], [100%, 2e-5]]
