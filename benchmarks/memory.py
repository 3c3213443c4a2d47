"""Checks the memory that `check` foresees against the peak of real trials. Linux only.

python benchmarks/memory.py [CASE ...]

The peak is the most proportional set size (which counts a shared page once) that the trial's
processes held together. What the rest of the run held is shown beside it.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil

TOLERANCE, JUDGED_FROM = 0.3, 1e9
TRIAL_TITLES = ("Train", "Worker", "Runner")
PIXELS, FLOATS = {"shape": [84, 84, 4], "dtype": "uint8"}, {"shape": [10_000]}
FEW_UPDATES = {"updates_per_step": 0.002, "minibatch_size": 32}
ONE_EPOCH = {"num_epochs": 1}


def case(algorithm, env_config, steps, params, **more):
    return {
        "algorithm": algorithm,
        "env_config": env_config,
        "steps": steps,
        "params": params,
    } | more


CASES = {
    "small": case("ppo", {"shape": [4]}, 20_000, {}, workers=2),
    "replay-floats": case("dqn", FLOATS, 40_000, FEW_UPDATES),
    "replay-pixels": case("dqn", PIXELS, 40_000, FEW_UPDATES),
    "replay-stock": case("dqn", FLOATS, 25_000, FEW_UPDATES, engine="stock"),
    "round": case("ppo", FLOATS, 32_768, ONE_EPOCH | {"steps_per_round": 16_384}),
    "round-workers": case("ppo", FLOATS, 16_384, ONE_EPOCH | {"steps_per_round": 8192}, workers=2),
    "round-stock": case("ppo", FLOATS, 8192, ONE_EPOCH | {"steps_per_round": 4096}, engine="stock"),
    "minibatch": case("ppo", PIXELS, 4096, ONE_EPOCH | {"minibatch_size": 2048}),
    "network": case(
        "dqn", {"shape": [4]}, 1024, FEW_UPDATES | {"hiddens": [5000, 5000], "learning_starts": 0}
    ),
    "envs": case("ppo", {"shape": [4], "megabytes": 80}, 8192, {}),
}


class Noise(gym.Env):
    def __init__(self, shape, dtype="float32", megabytes=0):
        self.observation_space = gym.spaces.Box(0, 255, tuple(shape), np.dtype(dtype).type)
        self.action_space = gym.spaces.Discrete(4)
        self.world = np.ones(megabytes * 10**6, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        space = self.observation_space
        self.seen = self.np_random.integers(0, 200, space.shape).astype(space.dtype)
        return self.seen.copy(), {}

    def step(self, action):
        return self.seen + self.seen.dtype.type(action), float(action == 0), False, False, {}


def peaks(command):
    """Of the trial's processes, and of the others."""
    run, most = (
        psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
        Counter(),
    )
    while run.poll() is None:
        now = Counter()
        with suppress(psutil.Error):
            for process in [run, *run.children(recursive=True)]:
                title = " ".join(process.cmdline())
                in_trial = title.startswith("ray::") and any(word in title for word in TRIAL_TITLES)
                rollup = Path(f"/proc/{process.pid}/smaps_rollup")
                with suppress(OSError, IndexError):
                    now[in_trial] += 1024 * int(rollup.read_text().split("Pss:")[1].split()[0])
        most |= now
        time.sleep(0.1)
    if run.returncode:
        sys.exit(f"{command} failed")
    return most[True], most[False]


def measure(name, folder):
    """Prints the case's row, and returns whether the large figures were within the tolerance."""
    file, out = folder / f"{name}.yaml", folder / name
    common = {"env": f"{__file__}:Noise", "max_episode_steps": 100, "seeds": 1}
    evaluation = {"evaluation": {"episodes": 1, "final_episodes": 1}}
    file.write_text(json.dumps(common | evaluation | CASES[name]))

    from rlsweep import running
    from rlsweep.planning.memory import size_text
    from rlsweep.sweep.fit import memory_of

    plan = running.prepare(file, None, out)[0].checked()
    foreseen = memory_of(plan, plan.variants[0])
    peak, rest = peaks([sys.executable, "-m", "rlsweep", "run", file, "--out", out])
    saved = max(path.stat().st_size for path in out.glob("trials/*/checkpoint-*"))
    pairs = [(foreseen.total, peak), (foreseen.checkpoint, saved)]
    cells = [f"{size_text(a)} / {size_text(b)} ({a / b - 1:+.0%})" for a, b in pairs]
    print(f"| {name} | {' | '.join(cells)} | {size_text(rest)} |", flush=True)
    return all(abs(a / b - 1) <= TOLERANCE for a, b in pairs if max(a, b) > JUDGED_FROM)


if __name__ == "__main__":
    print(
        "| case | memory, foreseen / measured | checkpoint | rest of the run |\n|---|---|---|---|"
    )
    passed = []
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            passed.append(measure(name, Path(scratch)))
    sys.exit(0 if all(passed) else 1)
