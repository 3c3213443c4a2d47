# Does self-play learn tic-tac-toe well enough to beat a simple rule, and to hold perfect play?
env: ../envs/tic_tac_toe.py:TicTacToe
steps: 200k
seeds: 3
baselines:
  win-or-block: ../envs/tic_tac_toe_rules.py:win_or_block
  perfect: ../envs/tic_tac_toe_rules.py:perfect
