import sys

import pytest
from markets import BASE, first_trial, planned, trained

from rlsweep.errors import InputError
from rlsweep.sweep.progress import Display
from rlsweep.sweep.tracking.launch import tracking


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

    from rlsweep.sweep.tracking.follow import Follower
    from rlsweep.sweep.tracking.to_mlflow import Tracker

    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    for _ in range(2):
        Follower("mlflow", store, Tracker).send(last=True)
    client = MlflowClient()
    [run] = client.search_runs([client.get_experiment_by_name("experiment").experiment_id])
    assert (run.info.status, run.data.params["steps"]) == ("FINISHED", str(BASE["steps"]))
    curve = client.get_metric_history(run.info.run_id, "return/evaluation")
    rows = store.rows(first_trial(store), "evaluations").query("kind == 'periodic'")
    assert [(m.step, m.value) for m in curve] == list(
        rows.groupby("env_steps")["episode_return"].mean().items()
    )


def test_wandb_gets_curves_and_settings_offline(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    send(tmp_path / "out", "wandb")
    assert "Warning" not in capsys.readouterr().err
    [run] = (tmp_path / "wandb").glob("offline-run-*/*.wandb")
    assert all(text in run.read_bytes() for text in (b"return/evaluation", b"params.hiddens"))


def test_a_missing_tracker_is_refused_with_the_command_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match="pip install wandb"):
        planned(tmp_path, track="wandb")
