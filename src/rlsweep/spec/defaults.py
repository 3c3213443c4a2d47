"""What an experiment gets where it is silent.

A results folder stores the defaults that it began with, so any of them may change. A new setting
needs an original value: here, or in its algorithm's ``original_params``.
"""

from typing import Any

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.spec.layers import merged
from rlsweep.spec.settings import Evaluation, Settings

# Those that shape what is learned or how it is scored. The rest always follow the release.
_KEPT: tuple[str, ...] = (
    "cameras",
    "action_mask",
    "workers",
    "batch_scaling",
    "overlap",
    "vectorize",
    "roles",
    "sides",
    "self_play",
)
_KEPT_EVALUATION = ("every", "episodes", "final_episodes", "greedy")
_SHARED = {
    **{key: Settings.model_fields[key].default for key in _KEPT},
    "seeds": len(Settings.model_fields["seeds"].default),
    "evaluation": {key: Evaluation.model_fields[key].default for key in _KEPT_EVALUATION},
}

DEFAULTS = {name: merged(_SHARED, algorithm.defaults) for name, algorithm in ALGORITHMS.items()}

_ORIGINAL: dict[str, Any] = {
    "cameras": None,
    "action_mask": False,
    "overlap": False,
    "vectorize": False,
    "roles": "shared",
    "sides": "one",
    "self_play": False,
    "evaluation": {"env_config": {}, "wrappers": None, "max_episode_steps": None, "greedy": True},
}


def original_values(algorithm: str) -> dict[str, Any]:
    """For each setting that a release added, the value that does what was done before it.

    These never change: an older folder has them as defaults, and a trial's id leaves them out.
    """
    return {**_ORIGINAL, "params": dict(ALGORITHMS[algorithm].original_params)}
