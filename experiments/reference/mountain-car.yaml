# Does TD3, with its default settings, find the hilltop, which pays only on arrival?
env: MountainCarContinuous-v0
algorithm: td3
steps: 30k
seeds: 5
evaluation: {every: 10k, episodes: 3}
