env: pole.py:Pole
record_info: [shipped]
algorithm: ppo
steps: 6k
seeds: 1
workers: 2
num_envs: 4
params: {steps_per_round: 128, minibatch_size: 64, num_epochs: 1}
evaluation: {every: 6k, episodes: 2, final_episodes: 2}
resources: {custom: {licence: 1}}
recovery: {checkpoint_every: 0.2}
