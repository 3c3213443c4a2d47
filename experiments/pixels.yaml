# Can PPO learn a task that needs both a camera and a vector?
# Either alone succeeds half the time.
imports: [../envs/beacons.py]
env: Beacons-v0
algorithm: ppo
steps: 20k
seeds: 3
params: {num_epochs: 4}
evaluation: {final_episodes: 100}
groups:
  both: {}
  continuous:
    env_config: {continuous: true}
  camera only:
    wrappers: [{FilterObservation: {filter_keys: [camera]}}]
  vector only:
    wrappers: [{FilterObservation: {filter_keys: [call]}}]
