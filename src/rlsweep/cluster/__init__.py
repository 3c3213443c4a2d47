"""Sweeps as jobs on Ray or Slurm."""
