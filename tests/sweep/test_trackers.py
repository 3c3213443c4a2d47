import subprocess
import sys
from unittest import mock

import pytest
from markets import BASE, first_trial, planned, trained

from rlsweep import running
from rlsweep.errors import InputError, RlsweepError
from rlsweep.results.store import Store
from rlsweep.sweep.options import RunOptions
from rlsweep.sweep.progress import Display
from rlsweep.sweep.tracking.follow import Follower
from rlsweep.sweep.tracking.launch import tracking

pytestmark = pytest.mark.slow


def send(folder, tracker):
    with tracking(planned(folder, track=tracker), str(folder), Display()):
        return trained(folder, track=tracker)


def test_mlflow_gets_each_point_once_and_a_failure_spoils_no_trial(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    (blocked := tmp_path / "blocked").touch()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (blocked / "runs").as_uri())
    store = send(tmp_path / "out", "mlflow")
    assert store.manifest(first_trial(store)).status == "finished"
    assert "mlflow did not get everything" in capsys.readouterr().err

    from mlflow import MlflowClient

    from rlsweep.sweep.tracking.to_mlflow import Tracker

    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    for _ in range(2):
        Follower("mlflow", store, Tracker).send(last=True)
    client = MlflowClient()
    [run] = client.search_runs([client.get_experiment_by_name(store.sweep().name).experiment_id])
    assert (run.info.status, run.data.params["steps"]) == ("FINISHED", str(BASE["steps"]))
    curve = client.get_metric_history(run.info.run_id, "return/evaluation")
    rows = store.rows(first_trial(store), "evaluations").query("kind == 'periodic'")
    assert [(m.step, m.value) for m in curve] == list(
        rows.groupby("env_steps")["episode_return"].mean().items()
    )


def test_offline_wandb_gets_curves_and_settings_and_a_job_keeps_them_with_its_results(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.delenv("WANDB_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    (out := tmp_path / "out").mkdir()
    as_a_job = RunOptions(in_process=True, env_homes={})
    running.execute(planned(out, track="wandb"), Store(out), as_a_job, Display())
    assert "Warning" not in capsys.readouterr().err
    [run] = (out / "wandb").glob("offline-run-*/*.wandb")
    assert all(text in run.read_bytes() for text in (b"return/evaluation", b"params.hiddens"))


def test_a_missing_tracker_is_refused_with_the_command_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match="pip install wandb"):
        planned(tmp_path, track="wandb")


class Recorder:
    """A tracker that, like W&B, has a run's points only once it is closed."""

    destination, queues = "here", True

    def __init__(self, refused=()):
        self.refused, self.opened, self.queued, self.closed = refused, [], {}, {}

    def open(self, run, name, group, settings):
        if settings["seed"] in self.refused:
            raise ValueError("refused")
        self.opened.append((name, group, settings))
        return name

    def log(self, run, points):
        self.queued.setdefault(run, []).extend(points)

    def close(self, run, status, summary):
        self.closed[run] = self.queued.pop(run)

    def follower(self, store):
        return Follower("wandb", store, lambda name: self)


def test_a_refused_trial_holds_up_no_other_and_is_sent_later(tmp_path, capsys):
    store, tracker = trained(tmp_path, track="wandb", seeds=3), Recorder(refused=[0])
    assert not tracker.follower(store).send(last=True)
    assert [settings["seed"] for *_, settings in tracker.opened] == [1, 2]
    assert f"trial {first_trial(store)}: ValueError: refused" in capsys.readouterr().out
    assert (later := Recorder()).follower(store).send(last=True)
    assert [settings["seed"] for *_, settings in later.opened] == [0]


def test_points_that_were_only_queued_are_sent_by_the_next_run(tmp_path):
    store, killed, later = trained(tmp_path, track="wandb"), Recorder(), Recorder()
    store.mark(first_trial(store), "running")
    follower = killed.follower(store)
    follower.send(last=False)
    [points] = map(list, killed.queued.values())
    follower.send(last=False)
    later.follower(store).send(last=True)
    assert points and list(killed.queued.values()) == list(later.closed.values()) == [points]


def test_no_secret_is_sent(tmp_path):
    (file := tmp_path / "env.py").write_text(
        "import gymnasium\ndef make(api_token, url):\n    return gymnasium.make('CartPole-v1')\n"
    )
    secrets = {"sweep": {"env_config.api_token": ["hunter2x", "hunter2y"]}}
    secrets["env_config"] = {"url": "postgres://me:hunter2z@db/prices"}
    store = trained(tmp_path / "out", track="wandb", env=f"{file}:make", **secrets)
    assert (tracker := Recorder()).follower(store).send(last=True)
    assert len(tracker.opened) == 2 and "hunter2" not in repr(tracker.opened)
    assert tracker.opened[0][2]["env_config.url"] == "postgres://me:***@db/prices"


def test_mlflow_takes_any_name_and_keeps_them_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRUNCATE_LONG_VALUES", "false")
    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    from mlflow import MlflowClient

    from rlsweep.sweep.tracking.to_mlflow import Tracker

    names = ["a?", "a!", "a_", "/b", "c//d", "e/../f", "g/", "..", "é" * 300, "é" * 301]
    tracker = Tracker("x" * 600)
    run = tracker.open(None, "n" * 9000, "g" * 9000, dict.fromkeys(names, "v" * 9000))
    tracker.log(run, [(1, dict.fromkeys(names, 1.0))])
    data = MlflowClient().get_run(run).data
    assert len(data.params) == len(data.metrics) == len(names) and "a_" in data.metrics


def test_wandb_gets_names_of_up_to_128_characters(monkeypatch):
    from rlsweep.sweep.tracking import to_wandb

    monkeypatch.setattr(to_wandb, "wandb", wandb := mock.Mock())
    for ending in "ab":
        to_wandb.Tracker("x" * 200).open(None, "n" * 200 + ending, "g" * 200 + ending, {})
    first, second = (call.kwargs for call in wandb.init.call_args_list)
    assert [len(first[key]) for key in ("project", "name", "group")] == [128] * 3
    assert first["group"] != second["group"]


def test_telemetry_is_off_and_a_run_that_fails_still_sends(tmp_path, monkeypatch):
    """A stand-in for the follower asks the real libraries, once it is told that the run is over."""
    asks = f"""
import os, sys
sys.stdin.read()
assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
from mlflow.environment_variables import MLFLOW_DISABLE_TELEMETRY
from wandb.env import error_reporting_enabled
with open({str(tmp_path / "answer")!r}, "w") as file:
    print(not MLFLOW_DISABLE_TELEMETRY.get(), error_reporting_enabled(), file=file)
"""
    plan, popen = planned(tmp_path / "out", track="wandb"), subprocess.Popen
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "true")
    monkeypatch.setattr(
        subprocess, "Popen", lambda _, **k: popen([sys.executable, "-c", asks], **k)
    )
    with pytest.raises(RlsweepError), tracking(plan, str(tmp_path / "out"), Display()):
        raise RlsweepError("Ray ended unexpectedly.")
    assert (tmp_path / "answer").read_text() == "False False\n"
