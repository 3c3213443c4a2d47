# Which learning rate and number of epochs train PPO best on CartPole, and how sure is that?
env: CartPole-v1
algorithm: ppo
steps: 30k
seeds: 5
evaluation: {every: 10k, episodes: 5, final_episodes: 10}
sweep:
  params.lr: [3e-5, 3e-4, 3e-3]
  params.num_epochs: [1, 4, 10]
