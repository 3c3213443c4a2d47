"""Sweeps as Ray jobs."""
