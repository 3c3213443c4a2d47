# Does attention read a set of varying size better than the MLP does?
imports: [../envs/rescue.py]
env: Rescue-v0
algorithm: ppo
steps: 20k
seeds: 5
groups:
  attention: {network: ../envs/set_attention.py:SetAttention}
  mlp: {}
