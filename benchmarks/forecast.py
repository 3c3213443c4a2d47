"""The time that `rlsweep plan` forecasts, against the time that `rlsweep run` then takes.

python benchmarks/forecast.py [NAME ...]
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import ROOT, measured, run_chosen, verdict

from rlsweep.envs.crashes import run_apart
from rlsweep.training.pace import start_s

TOLERANCE = 0.25
SLOW_SIM = {"imports": [str(ROOT / "envs/slow_sim.py")], "env": "SlowSim-v0"}
SWEEPS = {
    "short-ppo": {
        "env": "CartPole-v1",
        "algorithm": "ppo",
        "steps": "20k",
        "seeds": 6,
        "sweep": {"params.lr": [1e-4, 1e-3], "params.num_epochs": [2, 8]},
    },
    "off-policy": {"env": "Pendulum-v1", "algorithm": "sac", "steps": "12k", "seeds": 4},
    "slow-env": {
        **SLOW_SIM,
        "env_config": {"cost_ms": 2, "mode": "wait"},
        "algorithm": "ppo",
        "steps": "12k",
        "seeds": 3,
        "workers": 4,
    },
    "quickstart": ROOT / "experiments/quickstart.yaml",
    "grid": ROOT / "experiments/grid.yaml",
    "dqn": {
        "env": "Acrobot-v1",
        "algorithm": "dqn",
        "steps": "30k",
        "seeds": 2,
        "sweep": {"params.hiddens": [[64, 64], [128, 128]]},
    },
    "game": {"env": f"{ROOT}/envs/tic_tac_toe.py:TicTacToe", "steps": "100k", "seeds": 4},
    "search": {
        "imports": [str(ROOT / "envs/arm.py")],
        "env": "SixAxisArm-v0",
        "algorithm": "ppo",
        "steps": "27k",
        "seeds": 1,
        "search": {
            "candidates": 9,
            "space": {"params.lr": {"log_uniform": [1e-4, 3e-3]}},
            "confirm": {"top": 1, "seeds": 3},
        },
    },
}
SWEEPS["long-ppo"] = SWEEPS["short-ppo"] | {"steps": "250k"}
SWEEPS["long-search"] = SWEEPS["search"] | {"steps": "180k"}


def forecast(experiment):
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(experiment, dict):
            text, experiment = json.dumps(experiment), Path(folder) / "benchmark.yaml"
            experiment.write_text(text)
        command = [sys.executable, "-m", "rlsweep", "plan", experiment, "--forecast"]
        done = subprocess.run([*command, "--format=json"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)[0]


def compare(name):
    """A search has only a range, so its error is that of the nearest point in it."""
    found = forecast(SWEEPS[name])
    likely_s, least_s, most_s = (found[f"{which}time_s"] for which in ("", "least_", "most_"))
    with measured(SWEEPS[name]) as run:
        error = (likely_s or min(max(run.seconds, least_s), most_s)) / run.seconds - 1
    said = f"{likely_s:.0f} s, " if likely_s else ""
    figures = f"{said}{least_s:.0f} to {most_s:.0f} s; took {run.seconds:.0f} s: {error:+.0%}"
    verdict(name, figures, f"within {TOLERANCE:.0%}", abs(error) <= TOLERANCE)


def overheads():
    """The delays that sweep/forecast/durations.py holds, from runs that train next to nothing."""
    tiny = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 64, "evaluation": False}
    tiny |= {"num_envs": 2, "params": {"steps_per_round": 64, "minibatch_size": 64}}
    [unit_s] = run_apart([(None, partial(start_s, "ppo"))])
    print(f"| a process's start | {unit_s:.2f} s | | |")

    def seconds(*flags, **changes):
        with measured(tiny | changes, *flags) as run:
            return run.seconds

    alone = "--max-concurrent=1"
    one_s = seconds(alone, seeds=1)
    # A trial with other resources cannot go on in the last one's process.
    licences = {"resources.custom": [{"licence": count} for count in (1, 2, 3)]}
    process_s = (seconds(alone, seeds=1, sweep=licences) - one_s) / 2
    trial_s = (seconds(alone, seeds=41) - one_s) / 40
    for name, took_s in {"run": one_s - process_s, "process": process_s, "trial": trial_s}.items():
        print(f"| each {name} | {took_s:.2f} s, or {took_s / unit_s:.3f} starts | | |", flush=True)


if __name__ == "__main__":
    run_chosen({name: partial(compare, name) for name in SWEEPS} | {"overheads": overheads})
