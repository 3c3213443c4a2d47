# On the same settings, does the fast engine learn as much from each step as the stock one?
env: CartPole-v1
algorithm: ppo
steps: 20k
seeds: 5
evaluation: {every: 20k, episodes: 1}
sweep:
  engine: [fast, stock]
groups:
  ppo-cartpole: {params: {num_epochs: 4, noise_correlation: 0}, steps: 30k}
  dqn-cartpole:
    algorithm: dqn
    params: &dqn {updates_per_step: 0.0625, minibatch_size: 64, max_hold: null, cut_n_step: false}
  dqn-dungeon:
    imports: [../../envs/dungeon.py]
    env: Dungeon-v0
    algorithm: dqn
    steps: 10k
    params: *dqn
