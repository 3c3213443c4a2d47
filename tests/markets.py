"""Whole runs on a tiny env, in the test's own process."""

from pathlib import Path

from rlsweep import running
from rlsweep.results.store import Store
from rlsweep.sweep.options import RunOptions
from rlsweep.sweep.progress import Display
from rlsweep.sweep.run import run_sweep

MARKET = Path(__file__).parent / "data" / "market.py"
BASE = {
    "env": f"{MARKET}:Market",
    "algorithm": "ppo",
    "steps": 80,
    "seeds": 1,
    "num_envs": 2,
    "params": {"steps_per_round": 20, "minibatch_size": 20, "hiddens": [8]},
    "evaluation": {"every": 20, "episodes": 2, "final_episodes": 3},
}


def planned(folder, **overrides):
    """A double underscore in a key stands for a dot."""
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return running.prepare(BASE, overrides, folder, in_process=True)[0]


def trained(folder, *, check=False, **overrides):
    plan, store = planned(folder, **overrides), Store(folder)
    outcome = run_sweep(
        plan.checked() if check else plan, store, RunOptions(in_process=True), Display()
    )
    assert not outcome.failed
    return Store(folder)


def first_trial(store):
    return store.sweep().trials[0].id
