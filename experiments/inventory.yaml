# Does RL restock a shop more cheaply than the classic rules, in a year that neither has seen?
imports: [../envs/inventory.py]
env: Inventory-v0
env_config: {split: train}
record_info: {lost_sales: sum}
steps: 200k
seeds: 5
baselines:
  min-max: ../envs/reorder_rules.py:min_max
  days-of-cover: ../envs/reorder_rules.py:days_of_cover
evaluation:
  env_config: {split: validation}
  final_episodes: 200
test:
  env_config: {split: test}
