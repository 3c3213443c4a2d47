"""What happens on the user's side, with a small stand-in for the dashboard."""

import json
import os
import pickle
import threading
import time
import zipfile
from contextlib import nullcontext
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
from clusters import free_ports
from ray._private.runtime_env.utils import SubprocessCalledProcessError
from ray.dashboard.modules import dashboard_sdk
from ray.job_submission import JobStatus

from rlsweep import running
from rlsweep.cluster import client
from rlsweep.cluster.client import Jobs
from rlsweep.cluster.fetching import fetch
from rlsweep.cluster.package import MAX_BYTES, Package
from rlsweep.cluster.ray_job import exit_status, unexplained
from rlsweep.cluster.submitted import read_submitted, require_free
from rlsweep.errors import InputError
from rlsweep.results.records import RunRecord, SweepRecord
from rlsweep.results.store import Store
from rlsweep.results.writer import TrialWriter
from rlsweep.spec.pip import setup_failure
from rlsweep.sweep.driver.launch import require_reachable
from rlsweep.sweep.options import RunOptions, job_files

PIP = ["python", "-m", "pip", "install", "-r", "requirements.txt"]
CLONE = ["python", "ray/_private/runtime_env/_clonevirtualenv.py", "/venv", "/tmp/ray/virtualenv"]


@pytest.fixture(autouse=True)
def _direct_and_without_a_token(monkeypatch):
    """Ray would keep a token for the rest of this process's life."""
    monkeypatch.setattr(dashboard_sdk, "get_auth_headers_if_auth_enabled", lambda headers: {})
    monkeypatch.setenv("no_proxy", "*")


def runtime_env(experiment, scratch, sets=()):
    plan, store = running.prepare(experiment, list(sets), experiment.with_name("out"))
    store.folder.write("earlier-result", b"")
    package = Package.gather(plan.envs.values(), plan.experiment.pip, scratch)
    return package.runtime_env()


def test_the_upload_holds_rlsweep_and_the_envs_folder(experiment, tmp_path):
    experiment.with_name(".env").write_text("KEY=secret")
    sent = runtime_env(experiment, tmp_path, ["pip=[highway-env]"])
    names = set(zipfile.ZipFile(sent["working_dir"]).namelist())
    assert {"rlsweep/cli/job.py", "env-files-0/tuning.py", "env-files-0/scale.txt"} <= names
    assert not [name for name in names if name.endswith((".env", ".pyc", "earlier-result"))]
    assert sent["pip"] == ["highway-env"]


@pytest.mark.slow
def test_an_oversized_upload_names_the_largest_file(experiment, tmp_path):
    experiment.with_name("video.bin").touch()
    os.truncate(experiment.with_name("video.bin"), MAX_BYTES)
    with pytest.raises(InputError, match=r"limit is 95 MiB. The largest files are \S+video.bin"):
        runtime_env(experiment, tmp_path, ["files=video.bin"])


@pytest.mark.slow
def test_a_pip_url_may_name_a_variable_but_not_a_password(experiment, tmp_path):
    url = "git+https://{}@example.com/sim.git@v1"
    runtime_env(experiment, tmp_path, [f"pip=['{url.format('${TOKEN}')}']"])
    with pytest.raises(InputError, match="holds credentials") as refusal:
        runtime_env(experiment, tmp_path, [f"pip=['{url.format('me:hunter2')}']"])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("reach", "address", "cause"),
    [
        (Jobs, "http://127.0.0.1:{}", "no Ray dashboard answers"),
        (Jobs, "127.0.0.1:{}", "not an http"),
        (Jobs, "http://me:hunter2@127.0.0.1:{}", "holds credentials"),
        (require_reachable, "127.0.0.1:{}", "no Ray cluster answers"),
        (require_reachable, "ray://hunter2@127.0.0.1:{}", "not HOST:PORT"),
    ],
)
def test_a_bad_address_is_refused(reach, address, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        reach(address.format(*free_ports(1)))
    assert "hunter2" not in str(refusal.value)


def test_other_versions_are_refused(monkeypatch):
    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            data = {"rayVersion": "2.40.0", "pythonVersion": "3.9.2"}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"ray_version": "2.40.0", "data": data}).encode())

    # Ray's client would go here instead.
    monkeypatch.setenv("RAY_ADDRESS", f"http://127.0.0.1:{free_ports(1)[0]}")
    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with pytest.raises(InputError, match=r"has Ray 2\.40\.0 and Python 3\.9\.2, but"):
                Jobs(f"http://127.0.0.1:{server.server_port}").require_same_versions()
        finally:
            server.shutdown()


@pytest.mark.parametrize("cut_off", [False, True])
@pytest.mark.slow
def test_an_upload_may_take_any_time_while_it_moves(monkeypatch, cut_off):
    size, received = 40 * 2**20, []

    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"ray_version": "2.61.0"}')

        def do_PUT(self):
            while not cut_off and sum(received) < size:
                received.append(len(self.rfile.read(2**20)))
                time.sleep(0.04)
            if not cut_off:
                self.do_GET()

    for name in "_TIMEOUTS_S", "_UPLOAD_TIMEOUTS_S":
        monkeypatch.setattr(client, name, (1, 30))
    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            jobs = Jobs(f"http://127.0.0.1:{server.server_port}")
            with pytest.raises(InputError, match="upload") if cut_off else nullcontext():
                jobs._client._do_request("PUT", "/api/packages/gcs/a.zip", data=bytes(size))
        finally:
            server.shutdown()
    assert sum(received) == (0 if cut_off else size)


def test_a_plan_from_windows_opens_on_any_head(experiment):
    plan, _ = running.prepare(experiment, None, experiment.with_name("out"))
    plan = replace(plan, experiment=replace(plan.experiment, base_dir=PureWindowsPath(r"C:\a\b")))
    [data] = job_files(plan, "s3://bucket", RunOptions()).values()
    assert b"WindowsPath" not in data and b"PosixPath" not in data
    assert pickle.loads(data)[0].experiment.base_dir == Path("C:/a/b")


@pytest.mark.parametrize(
    ("command", "output", "remedy"),
    [
        (PIP, "ERROR: No matching distribution found for higway-env", "Check the names"),
        (PIP, "/tmp/ray/virtualenv/bin/python: No module named pip", "ensurepip"),
        (PIP, "WARNING: Retrying (Retry(total=4))\nERROR: No matching distribution", "reach"),
        (CLONE, "shutil.Error: [Errno 28] No space left on device", "the disk is full"),
        (CLONE, "shutil.Error: [Errno 13] Permission denied", "whole virtual environment"),
    ],
)
def test_a_failed_install_gets_the_remedy_for_its_cause(command, output, remedy):
    message = str(SubprocessCalledProcessError(1, command, output=output, cmd_index=1))
    detail, found = setup_failure(message)
    assert output.splitlines()[-1] in detail
    assert remedy in found


@pytest.mark.parametrize(
    ("code", "kind", "status", "said"),
    [
        (1, None, 1, None),
        (130, None, 130, None),
        (-9, None, 1, "was cut off"),
        (127, None, 2, "no `python`"),
        (None, "RUNTIME_ENV_SETUP_FAILURE", 2, "could not start"),
    ],
)
def test_a_failed_job_gives_its_status_and_cause(code, kind, status, said):
    job = SimpleNamespace(
        status=JobStatus.FAILED, driver_exit_code=code, error_type=kind, message=""
    )
    assert exit_status(job) == status
    assert said in unexplained(job) if said else unexplained(job) is None


def test_a_folder_without_a_job_says_so(tmp_path):
    with pytest.raises(InputError, match="no job was submitted"):
        read_submitted(Store(tmp_path).folder)


def stored(folder, started):
    store = Store(folder)
    run = RunRecord(started=started, versions={}, hardware={})
    store.write_sweep(SweepRecord(name="x", engine="fast", runs=[run]))
    return store


def test_fetching_again_brings_the_copy_up_to_date(tmp_path):
    source, target = stored(tmp_path / "there", "monday"), Store(tmp_path / "here")
    writer = TrialWriter(source, "t")
    for env_steps in 10, 20:
        writer.pending["episodes"].append({"env_steps": env_steps})
        writer.commit(checkpoint=(env_steps, [b"state"]))
        fetch(source, target)
    assert target.rows("t", "episodes")["env_steps"].tolist() == [10, 20]
    assert target.folder.files("trials")[1:] == source.folder.files("trials")[1:]


def test_fetching_keeps_the_users_own_files(tmp_path):
    source, target = stored(tmp_path / "there", "monday"), Store(tmp_path / "here")
    names = "best.yaml", "envs/arm.py", "logs/run-1.log"
    for name in names:
        source.folder.write(name, b"theirs")
        target.folder.write(name, b"mine")
    fetch(source, target)
    assert list(map(target.folder.read, names)) == [b"mine", b"mine", b"theirs"]
    assert target.folder.read("best-2.yaml") == b"theirs"


def test_a_users_own_job_json_is_not_replaced(tmp_path):
    (tmp_path / "job.json").write_text('{"queue": "gpu"}')
    with pytest.raises(InputError, match="not rlsweep's"):
        require_free(Store(tmp_path).folder, bool)


def test_fetching_overwrites_no_other_results(tmp_path):
    source, target = stored(tmp_path / "there", "monday"), stored(tmp_path / "here", "sunday")
    with pytest.raises(InputError, match="would be overwritten"):
        fetch(source, target)
