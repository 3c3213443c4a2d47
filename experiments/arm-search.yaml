# Starting from poor settings, can a search find ones that reach random targets, and do they hold up?
imports: [../envs/arm.py]
env: SixAxisArm-v0
env_config: {target: random}
record_info: [score]
algorithm: ppo
steps: 72k
seeds: 2
params: {lr: 2e-5, num_epochs: 2, gamma: 0.999, steps_per_round: 2000, minibatch_size: 250}
evaluation: {every: 72k, episodes: 5, final_episodes: 20}
search:
  method: tpe
  candidates: 36
  space:
    params.lr: {log_uniform: [1e-5, 1e-2]}
    params.num_epochs: {int: [1, 10]}
    params.gamma: {uniform: [0.5, 0.999]}
    params.hiddens: {choice: [[32, 32], [64, 64]]}
  objective: final_return
  early_stopping: true
  confirm: {top: 3, seeds: 5}
