"""Commands that never start Ray."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from commands import rlsweep_command, write_experiment
from typer.testing import CliRunner

from rlsweep import InputError, running
from rlsweep.cli.main import app

ROOT = Path(__file__).parents[2]
SHIPPED = sorted(p for p in (ROOT / "experiments").rglob("*.yaml") if "third-party" not in p.parts)
CARTPOLE = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000}


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["plan", ROOT / "experiments/quickstart.yaml"],
        ["table", ROOT / "tests/data/format-1"],
    ],
    ids=["help", "plan", "table"],
)
@pytest.mark.slow
def test_reading_imports_neither_ray_nor_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "rlsweep", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()
    }
    assert "typer" in imported
    assert not imported & {"ray", "torch", "altair"}


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_shipped_experiment_asks_a_question_and_plans(path, tmp_path):
    first = path.read_text().splitlines()[0]
    assert first.startswith("# ") and first.endswith("?")
    assert running.prepare(path, None, tmp_path)[0].variants


@pytest.mark.parametrize("command", [[], ["run"], ["table"], ["evaluate"], ["submit"]], ids=str)
def test_help_gives_a_flag_no_value(command):
    text = CliRunner().invoke(app, [*command, "--help"]).stdout
    assert "--help" in text and "bool" not in text


def test_plan_shows_the_real_batch(tmp_path):
    settings = {
        "num_envs": 3,
        "params": {"steps_per_round": 100, "minibatch_size": 50, "num_epochs": 2},
    }
    settings |= {"workers": 2, "sweep": {"batch_scaling": ["fixed", "per_worker"]}}
    file = write_experiment(tmp_path / "e.yaml", **CARTPOLE, **settings)
    result = CliRunner().invoke(app, ["plan", str(file), "--format", "json"])
    keys = ("num_envs", "steps_per_round", "minibatch_size", "gradient_steps", "env_steps")
    rows = [[row[key] for key in keys] for row in json.loads(result.stdout)]
    assert rows == [[3, 102, 50, 50, 1020], [6, 204, 100, 25, 1020]]
    assert "A round has 102 steps, not 100, to share evenly among 3 envs" in result.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--set", "env=CartPol-v1"], "CartPole-v1"),
        (["--set", "env=Pendulum-v1", "--set", "algorithm=dqn"], "DQN needs Discrete"),
        (["--set", "resources.memory=900TB"], "no trial could start"),
        (["--time-limit", "soon"], "like 90s"),
    ],
)
@pytest.mark.slow
def test_bad_input_exits_2_and_writes_nothing(tmp_path, flags, words):
    write_experiment(tmp_path / "e.yaml", **CARTPOLE)
    done = rlsweep_command("run", "e.yaml", *flags, status=2, cwd=tmp_path)
    assert words in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["e.yaml"]


def test_a_name_cannot_lead_out_of_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, store = running.prepare(CARTPOLE | {"name": "../../up/and away"}, None, None)
    assert store.folder.path == tmp_path / "results" / "up-and-away"


def test_init_leaves_edited_files_alone(tmp_path):
    CliRunner().invoke(app, ["init", str(tmp_path)])
    (tmp_path / "envs/arm.py").write_text("mine")
    (tmp_path / "cluster.yaml").unlink()
    assert "Wrote 1 file" in CliRunner().invoke(app, ["init", str(tmp_path)]).stderr
    assert (tmp_path / "envs/arm.py").read_text() == "mine"
    (tmp_path / "file").touch()
    assert isinstance(
        CliRunner().invoke(app, ["init", str(tmp_path / "file")]).exception, InputError
    )
