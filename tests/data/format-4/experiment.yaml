env: CartPole-v1
steps: 600
seeds: 2
num_envs: 2
params: {hiddens: [8], steps_per_round: 100}
evaluation: {every: 300, episodes: 2, final_episodes: 3}
groups:
  ppo: {algorithm: ppo}
  dqn: {algorithm: dqn, params: {buffer_size: 200, learning_starts: 200}}
baselines: {lean: rules.py:lean}
test: {max_episode_steps: 20}
