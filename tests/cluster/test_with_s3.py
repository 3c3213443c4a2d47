import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from clusters import free_ports, until
from writers import check_a_writer_frozen_at

from rlsweep.errors import InputError, ReplacedError, StorageBusyError, StorageError
from rlsweep.results import s3, s3_lease
from rlsweep.results.folder import Folder
from rlsweep.results.lease import in_use, lease, writing
from rlsweep.results.s3_lease import S3Lease


def test_files_are_written_listed_and_deleted(bucket):
    folder, large = Folder(bucket), os.urandom(11 * 2**20)
    assert (folder.read("a/b"), folder.files()) == (None, [])
    for name, data in {"a/b": b"", "a/large": large, "odd name/x=1+2%3": b"x"}.items():
        folder.write(name, data)
        assert folder.read(name) == data
    folder.delete("a/b")
    folder.delete("a/b")
    assert folder.files() == ["a/large", "odd name/x=1+2%3"]


def test_a_file_that_is_being_replaced_is_never_read_cut_off(bucket):
    folder, versions = Folder(bucket), [b"version %d." % n * (1 + n % 2 * 9) for n in range(80)]
    folder.write("manifest.json", versions[0])
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(lambda: [folder.write("manifest.json", v) for v in versions[1:]])
        while not writer.done():
            assert folder.read("manifest.json") in versions
        writer.result()


def test_a_missing_bucket_and_a_wrong_key_name_the_remedy(bucket, monkeypatch):
    with pytest.raises(StorageError, match="Check that the bucket exists"):
        Folder("s3://No_Such_Bucket/x").write("a", b"")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "not-the-key")
    with pytest.raises(StorageError, match="AWS_ACCESS_KEY_ID") as refusal:
        Folder(bucket).read("sweep.json")
    assert "not-the-key" not in str(refusal.value)


def test_a_server_that_is_not_there_names_the_remedy(bucket, monkeypatch):
    monkeypatch.setattr(s3, "_RETRIES", 1)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    with pytest.raises(StorageError, match="AWS_ENDPOINT_URL"):
        Folder(bucket).read("sweep.json")


@pytest.mark.parametrize(
    "uri",
    ["s3://key:hunter2@b/x", "s3://key:a/hunter2@b/x", "s3://b/x?secret=hunter2", "gs://hunter2@b"],
)
def test_credentials_in_a_uri_are_refused_and_not_repeated(uri, monkeypatch):
    monkeypatch.setattr(s3, "fs", None)
    with pytest.raises(InputError) as refusal:
        Folder(uri)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(("keys", "asks"), [({"AWS_ACCESS_KEY_ID": "k"}, False), ({}, True)])
def test_the_metadata_service_is_left_alone_when_keys_are_given(keys, asks, monkeypatch):
    variables, arrow = {"AWS_DEFAULT_REGION": "eu-west-1", **keys}, Mock()
    arrow.S3FileSystem.side_effect = lambda **options: (options, dict(variables))
    monkeypatch.setattr(s3, "os", SimpleNamespace(environ=variables))
    monkeypatch.setattr(s3, "fs", arrow)
    (options, seen), _ = s3.open_bucket("s3://mocked/x")
    assert ("AWS_EC2_METADATA_DISABLED" not in seen) == asks
    assert options["region"] == "eu-west-1"
    arrow.resolve_s3_region.assert_not_called()


def test_a_second_run_is_refused_until_the_first_ends(bucket):
    with lease(Folder(bucket)):
        with pytest.raises(InputError, match=r"expires in \d+ s"), lease(Folder(bucket)):
            pass
        assert in_use(Folder(bucket))
    assert not in_use(Folder(bucket))
    with lease(Folder(bucket)):
        pass
    assert Folder(bucket).files() == []


@pytest.mark.parametrize("rival_first", [True, False])
def test_of_two_runs_that_race_exactly_one_gets_the_lease(bucket, monkeypatch, rival_first):
    """The rival comes and goes just before, or just after, the first run writes its claim."""
    first, rival, waits = S3Lease(bucket, "first"), S3Lease(bucket, "rival"), {}
    write = first._folder.write

    def raced(name, data):
        if rival_first:
            waits["rival"] = rival.take()
        write(name, data)
        if not rival_first:
            waits["rival"] = rival.take()

    monkeypatch.setattr(first._folder, "write", raced)
    waits["first"] = first.take()
    winner = "rival" if rival_first else "first"
    assert [name for name, wait in waits.items() if wait is None] == [winner]
    assert Folder(bucket).files() == [f"{s3_lease.CLAIMS}/{winner}"]


def test_a_lease_is_renewed(bucket, monkeypatch):
    monkeypatch.setattr(s3_lease, "_RENEWAL_S", 0.05)
    folder = Folder(bucket)
    with lease(folder):
        first = folder.modified(s3_lease.CLAIMS)
        until(lambda: folder.modified(s3_lease.CLAIMS) != first, "a renewal", seconds=20)
        assert folder.modified(s3_lease.CLAIMS).keys() == first.keys()


def test_an_expired_lease_is_taken_over_and_its_holder_stops_writing(bucket, monkeypatch):
    monkeypatch.setattr(s3_lease, "_RENEWAL_S", 1e6)
    sleeper = Folder(bucket)
    with lease(sleeper):
        monkeypatch.setattr(s3_lease, "_TRUSTED_S", 0)
        sleeper.write("late but undisputed", b"")
        monkeypatch.setattr(s3_lease, "EXPIRY_S", 0)
        assert not in_use(sleeper)
        with lease(Folder(bucket)):
            with pytest.raises(ReplacedError):
                sleeper.write("sweep.json", b"")
            with pytest.raises(ReplacedError):
                sleeper.delete("late but undisputed")
    assert sleeper.files() == ["late but undisputed"]


def test_the_driver_hears_of_a_lost_lease(bucket, monkeypatch):
    folder, lost = Folder(bucket), threading.Event()
    assert S3Lease(bucket, "token").take() is None
    monkeypatch.setattr(s3_lease, "_RENEWAL_S", 0.05)
    with writing(folder, "token", on_loss=lambda error: lost.set()):
        # A renewal that is under way may put the claim back.
        until(lambda: folder.delete(f"{s3_lease.CLAIMS}/token") or lost.is_set(), "the loss", 20)


def test_asking_about_a_local_folder_writes_nothing(tmp_path):
    folder = Folder(tmp_path)
    assert not in_use(folder)
    assert folder.files() == []
    with lease(folder):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
        assert in_use(folder)
        assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before
    assert not in_use(folder)


@pytest.mark.slow
def test_a_writer_may_freeze_before_any_request(bucket):
    for moment in itertools.count():
        if not check_a_writer_frozen_at(f"{bucket}/{moment}", moment, successor_saves=True):
            break
    assert moment > 10


def test_a_refused_key_is_not_taken_for_a_lost_lease(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "not-the-key")
    with (
        pytest.raises(StorageError, match="AWS_ACCESS_KEY_ID"),
        writing(Folder(bucket), "t", print),
    ):
        pass


@pytest.fixture
def slowing_down(monkeypatch):
    """A server that answers the next ``refusals`` uploads with 503 SlowDown."""

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while "Transfer-Encoding" in self.headers:
                size = int(self.rfile.readline(), 16)
                self.rfile.read(size + 2)
                if not size:
                    break
            server.refusals -= 1
            body = b"<Error><Code>SlowDown</Code></Error>" if server.refusals >= 0 else b""
            self.send_response(503 if body else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION":
            monkeypatch.setenv(name, "made-up")
        yield server
        server.shutdown()


@pytest.mark.slow
def test_an_overloaded_server_is_waited_for(slowing_down):
    slowing_down.refusals = 5
    Folder("s3://slow/x").write("a", b"data")
    assert slowing_down.refusals == -1


@pytest.mark.slow
def test_a_server_that_stays_overloaded_is_not_blamed_on_the_keys(slowing_down, monkeypatch):
    monkeypatch.setattr(s3, "_RETRIES", 1)
    slowing_down.refusals = 100
    with pytest.raises(StorageBusyError, match="overloaded"):
        Folder("s3://slow/x").write("a", b"data")
