"""Tiny sweeps on envs that render, and what they record."""

import base64
import io
from pathlib import Path

from PIL import Image

import rlsweep
from rlsweep.analysis.leaders import leading_trials
from rlsweep.analysis.table import Table
from rlsweep.results.clips import read_recording
from rlsweep.results.versions import open_sweeps

RENDERED = Path(__file__).parent / "data" / "rendered.py"
TIC_TAC_TOE = f"{Path(__file__).parents[1] / 'envs' / 'tic_tac_toe.py'}:TicTacToe"
BASE = {
    "env": f"{RENDERED}:Counter",
    "algorithm": "ppo",
    "steps": 32,
    "seeds": 1,
    "num_envs": 2,
    "params": {"steps_per_round": 16, "minibatch_size": 16, "num_epochs": 1, "hiddens": [4]},
    "evaluation": {"every": 32, "episodes": 1, "final_episodes": 5},
}


def run(folder, **settings):
    return rlsweep.run(BASE | settings, out=folder, in_process=True)


def recordings(folder):
    leaders = leading_trials(Table.of(open_sweeps([folder])))
    return [read_recording(leader.store, leader.file) for leader in leaders]


def pixel(frame):
    return Image.open(io.BytesIO(base64.b64decode(frame))).convert("RGB").getpixel((0, 0))
