# Does RL work traffic lights better than the usual rule, and do sensors or workers help?
env: ../envs/crossing.py:Crossing
env_config: {sensors: true, wait_ms: 0.1} # the wait stands for a simulator, which workers speed up
steps: 5k
seeds: 5
workers: 2
baselines: {rule: ../envs/crossing_rules.py:when_clear}
same_reward: true # sensors change only what the agent sees, so all rows compare
groups:
  dqn: {algorithm: dqn}
  ppo: {algorithm: ppo, sweep: {env_config.sensors: [true, false]}}
  ppo-no-workers: {algorithm: ppo, workers: 0}
