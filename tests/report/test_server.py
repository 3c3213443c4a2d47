"""What `watch` gives out, to whom, and at what cost."""

import http.client
import json
import queue
import shutil
import signal
import socket
import subprocess
import threading
import webbrowser
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from commands import RLSWEEP
from synthetic import MARKUP, Variant, write_sweep

import rlsweep
from rlsweep.cluster.submitted import SubmittedJob
from rlsweep.envs.loading.reads import recording
from rlsweep.envs.watchdog import Watch
from rlsweep.report import live, page, server
from rlsweep.results.folder import Folder
from rlsweep.results.lease import lease

FEW = {"seeds": (0, 1), "episodes": 20}


def ask(url, name="", method="GET", path=None, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=60)
    connection.request(method, path or parts.path + name, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode(), response.headers


@pytest.fixture
def clock(monkeypatch):
    """Time stands still, but for what a test adds to its ``wall`` and ``cpu``."""

    class Clock:
        wall = cpu = 0.0
        monotonic = classmethod(lambda clock: clock.wall)
        thread_time = classmethod(lambda clock: clock.cpu)

    monkeypatch.setattr(live, "time", Clock)
    return Clock


@pytest.fixture(scope="module")
def url(sweeps):
    with rlsweep.watch(sweeps["ragged"].store.folder.location) as watching:
        yield watching.url


def test_it_serves_the_report_that_would_be_written(url, sweeps):
    status, text, headers = ask(url, "report")
    assert (status, text) == (200, page.render(sweeps["ragged"], vega=False))
    assert "connect-src 'self'" in headers["Content-Security-Policy"]
    assert ask(url, "report", **{"If-None-Match": headers["ETag"]})[:2] == (304, "")


def test_it_listens_on_loopback_alone(url):
    own = [c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
    assert [address.ip for address in own if address.port == urlsplit(url).port] == ["127.0.0.1"]


def test_it_refuses_another_host_name(url):
    for host in ("example.test", "localhost.example.test:80", "127.0.0.1.example.test", ""):
        assert ask(url, "report", Host=host)[0] == 403
    assert ask(url, "progress", Host="localhost:9000")[0] == 200


def test_it_serves_no_file_and_nothing_without_the_token(url):
    for name in ("sweep.json", "report.html", "../sweep.json", "%2e%2e/sweep.json", "trials/"):
        assert ask(url, name)[0] == 404
    for path in ("/", "/report", "//report", "/guess/report", "/%C3%A9/", "/sweep.json"):
        status, text, _ = ask(url, path=path)
        assert status == 404
        assert urlsplit(url).path.strip("/") not in text
    assert [ask(url, "report", method)[0] for method in ("POST", "PUT", "DELETE")] == [501] * 3


def test_a_strangers_folder_is_only_read(tmp_path):
    stored = Path(__file__).parents[1] / "data" / "format-1-data-files" / "results"
    folder = shutil.copytree(stored, tmp_path / "theirs")
    sources = list((folder / "source").rglob("*.py"))
    assert sources
    for source in sources:
        source.write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")

    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before = files()
    with rlsweep.watch(folder) as watching:
        assert [ask(watching.url, name)[0] for name in ("", "progress", "report")] == [200] * 3
    assert files() == before


def test_what_it_reads_while_an_env_loads_is_not_that_envs_data(tmp_path):
    write_sweep(tmp_path, [Variant("a", **FEW)])
    with rlsweep.watch(tmp_path) as watching, recording(Watch(None)) as reads:
        assert "2 finished" in ask(watching.url, "progress")[1]
    assert [path for path in reads.read if path.is_relative_to(tmp_path)] == []


def test_it_waits_for_a_folder_and_says_how_its_run_stands(tmp_path, clock):
    def progress():
        clock.wall += 60
        return ask(watching.url, "progress")[1]

    folder, name = tmp_path / "later", f"{MARKUP} postgres://me:hunter2@db"
    with rlsweep.watch(folder) as watching:
        assert "No results yet" in progress()
        assert ask(watching.url, "report")[:2] == (200, "")
        assert not folder.exists()
        store = write_sweep(folder, [Variant(name, statuses={1: "pending"}, **FEW)]).store
        with lease(store.folder):
            assert "Running." in (text := progress())
            assert "1 pending and 1 finished" in text
            assert '<progress value="0.5"' in text
            assert MARKUP not in text
            assert "hunter2" not in text + (report := ask(watching.url, "report")[1])
            assert "Run the experiment again" not in report
        assert "No run is using this folder." in progress()
        write_sweep(folder, [Variant(name, **FEW)])
        assert "The run has finished." in progress()
        (folder / "sweep.json").write_text("{")
        assert "sweep.json: this file is cut off or damaged." in progress()


def test_it_renders_only_what_changed_when_asked_and_rests_by_the_cost(
    tmp_path, clock, monkeypatch
):
    rendered = []

    def render(stored, rank_by, vega):
        clock.cpu += 8
        rendered.append(len(stored.sweep.variants))
        return "report"

    def grow(count):
        return write_sweep(tmp_path, [Variant(str(n), **FEW) for n in range(count)]).store

    def after(seconds):
        clock.wall += seconds
        ask(watching.url, "report")
        return rendered

    monkeypatch.setattr(page, "render", render)
    with rlsweep.watch(tmp_path) as watching:
        with lease(grow(1).folder):
            assert rendered == []
            assert after(0) == after(1000) == [1]
            grow(2)
            assert after(2) == [1, 2]
            grow(3)
            assert after(8 * live.REST - 1) == [1, 2]
            assert after(2) == [1, 2, 3]
            grow(4)
        assert after(2) == [1, 2, 3, 4]


@pytest.mark.slow
def test_a_job_that_has_not_begun_is_asked_after_only_if_trusted(tmp_path, clock, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "for-this-test")
    asked, job = [], {"type": "SUBMISSION", "entrypoint": "run", "status": "PENDING"}

    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            version = {"version": "4", "ray_version": "2.61.0"}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(job if "jobs" in self.path else version).encode())

    with HTTPServer(("127.0.0.1", 0), Dashboard) as dashboard, rlsweep.watch(tmp_path) as watching:
        threading.Thread(target=dashboard.serve_forever, daemon=True).start()
        sent = SubmittedJob(job=tmp_path.name, jobs_url=f"http://127.0.0.1:{dashboard.server_port}")
        (tmp_path / "job.json").write_bytes(sent.to_bytes())
        assert "you did not submit this job" in ask(watching.url, "progress")[1]
        assert asked == []
        sent.write(Folder(tmp_path))
        for state in ("pending", "failed"):
            job["status"] = state.upper()
            clock.wall += 60
            assert f"Job {sent.job}: {state}." in ask(watching.url, "progress")[1]
        write_sweep(tmp_path, [Variant("from an earlier job", **FEW)])
        for state, is_over in ("PENDING", False), ("FAILED", False), ("SUCCEEDED", True):
            job["status"] = state
            clock.wall += 60
            said = ask(watching.url, "progress")[1]
            assert ("The run has finished" in said, "Job " not in said) == (is_over, is_over)
        dashboard.shutdown()


def test_the_browser_is_started_with_an_address_that_works_once(tmp_path, monkeypatch):
    opened = queue.SimpleQueue()
    monkeypatch.setattr(webbrowser, "open", opened.put)
    with rlsweep.watch(tmp_path) as watching:
        watching.open()
        url, path = opened.get(timeout=30), urlsplit(watching.url).path
        status, _, headers = ask(url)
        assert path not in url and (status, headers["Location"]) == (303, path)
        assert ask(url)[0] == 404


def test_a_taken_port_and_a_file_are_explained(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        monkeypatch.setattr(server, "PORT", taken)
        with rlsweep.watch(tmp_path) as watching:
            assert urlsplit(watching.url).port != taken
            assert f'<iframe src="{watching.url}"' in watching._repr_html_()
        for port in (taken, 70_000):
            with pytest.raises(rlsweep.InputError, match=f"^port: port {port} cannot be used"):
                rlsweep.watch(tmp_path, port=port)
    with pytest.raises(rlsweep.InputError, match="this is a file"):
        rlsweep.watch(__file__)


@pytest.mark.slow
def test_the_command_needs_no_display_and_ends_quietly_on_ctrl_c(tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SSH_CONNECTION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BROWSER", "false")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*RLSWEEP, "watch", tmp_path / "later"], **pipes) as process:
        try:
            assert "No results yet" in ask(process.stdout.readline().strip(), "progress")[1]
        finally:
            process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=30)[1]
    assert process.returncode == 0
    assert len(said.splitlines()) == 2
    assert "has no results yet" in said
