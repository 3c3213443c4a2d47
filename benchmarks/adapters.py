"""What the env adapters cost, and what is learned through them. Run nothing else meanwhile.

``python benchmarks/adapters.py [vector interpreter agents unity]``. See docs/adapters.md.
It needs the interpreters that .ci/run installs.
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import ROOT, measured, run_chosen, verdict
from speed import CARTPOLE, REPEATS, STEPS, WORKLOADS

TOOLS = Path(os.environ.get("RLSWEEP_TEST_TOOLS", ROOT / ".tools"))
SEEDS = int(os.environ.get("SEEDS", "3"))


def seconds_a_step(**settings):
    experiment = CARTPOLE | WORKLOADS["ppo"] | {"steps": STEPS["ppo"], "seeds": 3} | settings
    with measured(experiment, "--in-process") as run:
        return 1 / run.results.trials["steps_per_s"].median()


def vector():
    pairs = [(seconds_a_step(), seconds_a_step(vectorize=True)) for _ in range(REPEATS)]
    ratios = [plain / vectorized for plain, vectorized in pairs]
    measure = f"{median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"
    verdict("PPO with CartPole's vector env", measure, "1.4 times", median(ratios) >= 1.4)


def interpreter():
    """Our own Python stands for the other, so that the env itself costs the same on both sides."""
    pairs = [(seconds_a_step(), seconds_a_step(env_python=sys.executable)) for _ in range(REPEATS)]
    added = [1e6 * (there - here) for here, there in pairs]
    measure = f"{median(added):.1f} µs ({min(added):.1f} to {max(added):.1f})"
    verdict("env_python, added to a step with 16 envs", measure, "30 µs", median(added) <= 30)


def learns(work, experiment, target):
    with measured(experiment, "--in-process", "--set", f"seeds={SEEDS}") as run:
        returns = run.results.trials["final_return"].tolist()
    measure = f"{', '.join(f'{each:.1f}' for each in returns)} in {run.seconds:.0f} s"
    verdict(work, measure, f"{target}", min(returns) >= target)


def agents():
    """Random play scores -27.3."""
    learns("PPO on simple_spread", ROOT / "experiments/third-party/simple-spread.yaml", -23)


def unity():
    python = TOOLS / "unity" / "bin" / "python"
    with tempfile.TemporaryDirectory() as folder:
        build = Path(folder) / "Game.x86_64"
        build.write_text(f'#!/bin/sh\nexec "{python}" "{ROOT}/tests/data/unity_player.py" "$@"\n')
        build.chmod(0o755)
        for scene, algorithm, steps, target in [
            ("Balance", "ppo", 30_000, 9),
            ("Balance", "ddpg", 10_000, 9),
            ("Camera", "ppo", 10_000, 4.5),
        ]:
            experiment = {"env": "unity", "env_python": str(python), "num_envs": 1}
            experiment |= {"env_config": {"file": str(build), "arguments": ["--scene", scene]}}
            experiment |= {"algorithm": algorithm, "steps": steps, "evaluation": {"every": steps}}
            learns(f"{algorithm.upper()} on the stand-in's {scene} scene", experiment, target)


if __name__ == "__main__":
    run_chosen({f.__name__: f for f in (vector, interpreter, agents, unity)})
