"""Moved to base.py."""

from rlsweep.algorithms.base import DivergedError

__all__ = ["DivergedError"]
