"""What an experiment gets where it is silent. None of it depends on ``workers`` or ``steps``."""

from rlsweep.algorithms.registry import ALGORITHMS

DEFAULTS = {name: algorithm.defaults for name, algorithm in ALGORITHMS.items()}
