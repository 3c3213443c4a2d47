"""The study of docs/inventory.md, on a small budget: from an installed wheel, and in a notebook."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import nbformat
import pytest
from commands import command_here
from hatchling.build import build_wheel
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

import rlsweep

ROOT = Path(__file__).parents[2]
STUDY = "experiments/inventory.yaml"
RULES = ["min-max", "days-of-cover"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder that the wheel's own command made, and what its run of the study printed."""
    top = tmp_path_factory.mktemp("wheel")

    def run(*command, cwd=top):
        variables = os.environ | {"PYTHONPATH": str(top / "site")}
        done = subprocess.run(
            command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=400
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    with chdir(ROOT):
        wheel = build_wheel(str(top))
    offline = ["--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target=site", wheel)
    assert run(sys.executable, "-c", "import rlsweep; print(rlsweep.__file__)").startswith(str(top))
    command = top / "site" / "bin" / "rlsweep"
    run(command, "init", "shop")
    small = ["--set=algorithm=ppo", "--set=steps=2k", "--set=evaluation.final_episodes=20"]
    return top / "shop", run(command, "run", STUDY, "--in-process", *small, cwd=top / "shop")


def test_the_wheel_carries_the_starter_files_and_runs_the_study(installed):
    folder, _ = installed
    for name in ("cluster.yaml", "kuberay.yaml", "experiments/inventory.ipynb"):
        assert (folder / name).read_bytes() == (ROOT / name).read_bytes()
    trials = rlsweep.load(folder / "results" / "inventory").trials
    assert list(trials["status"]) == ["finished"] * 5 and trials["test_return"].notna().all()
    assert "days-of-cover" in (folder / "results/inventory/report.html").read_text(encoding="utf-8")


def test_a_rule_that_is_truly_better_is_reported_as_the_winner(installed):
    """Agents that have had 2,000 steps are no match for a tuned rule."""
    folder, printed = installed
    table = rlsweep.load(folder / "results" / "inventory").table().set_index("variant")
    [agent] = table.index[~table["baseline"]]
    assert table.index[0] == "days-of-cover"
    assert list(table.loc[["days-of-cover", agent], "verdict"]) == ["best", "worse"]
    assert table.loc["days-of-cover", "rl_gain_high"] < 0
    assert re.search('"days-of-cover" (wins: it )?beats RL by', " ".join(printed.split()))


def test_the_page_shows_the_shipped_file_which_is_under_20_lines():
    text = (ROOT / STUDY).read_text()
    assert len(text.splitlines()) < 20
    assert text in (ROOT / "docs" / "inventory.md").read_text(encoding="utf-8")


@pytest.mark.ray
def test_the_notebook_runs_in_a_kernel(tmp_path):
    command_here("init", tmp_path)
    folder = tmp_path / "experiments"
    notebook = nbformat.read(folder / "inventory.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    [study] = [cell for cell in notebook.cells if cell.source.startswith("study = ")]
    study.source += "\nstudy.update(algorithm='ppo', steps=2000, seeds=2)"
    study.source += "\nstudy['evaluation']['final_episodes'] = 10"
    # A socket's path has to be short, which tmp_path is not.
    with tempfile.TemporaryDirectory(prefix="rl") as sockets:
        kernel = AsyncKernelManager(transport="ipc", ip=f"{sockets}/kernel")
        client = NotebookClient(notebook, km=kernel, timeout=400)
        client.execute(cwd=str(folder), cleanup_kc=True)
    *_, ran, plotted, played = (cell.outputs for cell in notebook.cells if "outputs" in cell)
    assert all(name in ran[-1].data["text/html"] for name in [*RULES, "random"])
    assert any(kind.startswith("image/") for kind in plotted[-1].data)
    assert "".join(output.text for output in played).count("stock") == 14
    trials = rlsweep.load(folder / "results" / "inventory-notebook").trials
    assert list(trials["status"]) == ["finished"] * 2 and trials["test_return"].notna().all()
