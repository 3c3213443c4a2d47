"""Moved to policy.py."""

from rlsweep.networks.policy import Head, Stochastic

__all__ = ["Head", "Stochastic"]
