"""A file that an env first reads in a trial counts from then on."""

import shutil
import sys

import pytest

import rlsweep
from rlsweep.envs.faults import Interruption
from rlsweep.envs.loading.edits import FileGuard
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.watchdog import Watch
from rlsweep.results.folder import Folder
from rlsweep.results.late_files import LateFiles, all_late_files
from rlsweep.results.store import Store

HERE = "from pathlib import Path\nHERE = Path(__file__).parent"
EXPERIMENT = """\
env: walk.py:Walk
algorithm: ppo
seeds: 1
steps: 32
num_envs: 2
evaluation: false
params: {steps_per_round: 32, minibatch_size: 32, hiddens: [4]}
"""


def trial_after_run(folder):
    rlsweep.run(folder / "experiment.yaml", out=folder / "results", in_process=True)
    store = Store(folder / "results")
    [trial] = store.sweep().trials
    assert store.manifest(trial.id).status == "finished"
    return trial.id


@pytest.mark.slow
def test_an_edit_gives_new_trials_and_nothing_else_does(project):
    project.walk(top=HERE, reset="if seed > 9999: (HERE / 'bonus.txt').read_text()")
    project.write("experiment.yaml", EXPERIMENT), project.write("bonus.txt", "1")
    first = trial_after_run(project.folder)
    assert str(project.folder) not in sys.path and "walk" not in sys.modules
    moved = shutil.move(project.folder, project.folder.with_name("moved"))
    assert trial_after_run(moved) == first
    (moved / "bonus.txt").write_text("2")
    assert trial_after_run(moved) != first
    (moved / "bonus.txt").write_text("1")
    assert trial_after_run(moved) == first


@pytest.fixture
def in_a_trial(project, tmp_path):
    """Calls a function as a new copy of the env would, and gives what the folder then records."""
    folder = Folder(tmp_path / "results")
    snapshot = resolve(project.walk()).recording(LateFiles(folder, "hash")).snapshot

    def call(function):
        FileGuard(snapshot, watch := Watch(None))
        with watch.call():
            function()
        return all_late_files(folder).get("hash", {})

    return call


def test_an_edit_between_two_trials_stops_the_second(project, in_a_trial):
    path = project.write("bonus.txt", "1")
    assert list(in_a_trial(path.read_text)) == ["bonus.txt"]
    path.write_text("2")
    with pytest.raises(Interruption, match=r"bonus\.txt has changed since the sweep began"):
        in_a_trial(path.read_text)


def test_credentials_and_what_the_env_writes_do_not_count(project, in_a_trial):
    assert in_a_trial(project.write(".env", "").read_text) == {}
    assert in_a_trial(lambda: project.write("run.txt", "").read_text()) == {}
    best = project.write("best.txt", "1")
    in_a_trial(lambda: best.write_text(best.read_text() + "1"))
    assert in_a_trial(best.read_text) == {"best.txt": ""}
