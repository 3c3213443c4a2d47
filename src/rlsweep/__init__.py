"""Train RL agents on your own Gymnasium env, and compare seeds, settings and worker counts.

The algorithms are PPO, DQN, SAC, TD3 and DDPG, on RLlib and Ray.

The names in ``__all__`` are the whole public interface. Modules are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlsweep.errors import InputError, RlsweepError

if TYPE_CHECKING:
    from rlsweep.api import check, fetch, forecast, load, load_policy, plan, play, run
    from rlsweep.envs.instances import instance_index
    from rlsweep.starter_files import init
    from rlsweep.submitting import ClusterJob, find_job, slurm_script, submit
    from rlsweep.trusting import trust
    from rlsweep.view import Results
    from rlsweep.watching import Watch, watch

__all__ = [
    "ClusterJob",
    "InputError",
    "Results",
    "RlsweepError",
    "Watch",
    "check",
    "fetch",
    "find_job",
    "forecast",
    "init",
    "instance_index",
    "load",
    "load_policy",
    "plan",
    "play",
    "run",
    "slurm_script",
    "submit",
    "trust",
    "watch",
]

# Imported on first use, so that the command line and Ray's workers start quickly.
_HOMES = {
    **dict.fromkeys(["check", "plan", "forecast", "run"], "api"),
    **dict.fromkeys(["load", "load_policy", "play", "fetch"], "api"),
    **dict.fromkeys(["submit", "slurm_script", "find_job", "ClusterJob"], "submitting"),
    **dict.fromkeys(["watch", "Watch"], "watching"),
    "init": "starter_files",
    "trust": "trusting",
    "Results": "view",
    "instance_index": "envs.instances",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlsweep' has no attribute {name!r}")
    return getattr(import_module(f"rlsweep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
