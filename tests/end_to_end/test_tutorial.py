"""docs/own-env.md, run as it is written, but for training with no Ray."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import imageio.v2 as imageio
import pytest

import rlsweep

PAGE = (Path(__file__).parents[2] / "docs" / "own-env.md").read_text()

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    for name, text in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    return tmp_path


def python(folder, *arguments, status=0):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def check(folder, *arguments, status=0):
    return python(folder, "-m", "rlsweep", "check", "coins.yaml", *arguments, status=status)


def test_the_page_leads_to_a_trained_and_exported_policy(folder):
    for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL):
        for line in block.splitlines():
            words = shlex.split(line.replace("rlsweep run", "rlsweep run --in-process"))
            assert "Warning" not in python(folder, "-m", *words).stderr
    assert rlsweep.load(folder / "results" / "coins").trials["success_rate"].min() >= 0.9
    assert len(imageio.mimread(folder / "coins.gif")) > 3
    moves = python(folder, "play.py").stdout
    assert moves.endswith("won\n") and moves == python(folder, "play_onnx.py").stdout


def test_check_catches_the_mistake_that_the_page_suggests(folder):
    env = folder / "coin_env.py"
    env.write_text(env.read_text().replace("MOVES[action]", "action"))
    message = check(folder, status=2).stderr
    assert message.startswith("game.py:13: actions are integers") and "MOVES[action]" in message


def test_check_gives_a_time_and_advises_workers_for_a_waiting_env(folder):
    text = check(folder).stdout
    assert "no faults found" in text and "2 trials should take roughly" in text
    slow_sim = Path(__file__).parents[2] / "envs" / "slow_sim.py"
    sets = [f"env={slow_sim}:SlowSim", "env_config={mode: wait, cost_ms: 2}", "max_episode_steps=9"]
    (folder / "coins.yaml").write_text("algorithm: ppo\nsteps: 40k\n")
    [row] = json.loads(check(folder, "--format=json", *(f"--set={s}" for s in sets)).stdout)
    assert row["step_waits"] and row["step_cost_s"] >= 0.002 and row["best_workers"] >= 4
