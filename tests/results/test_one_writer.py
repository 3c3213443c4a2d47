"""A writer that has been replaced changes nothing, wherever it froze."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from writers import check_a_writer_frozen_at, commit, rows_and_state, run_on

from rlsweep.errors import ReplacedError, StorageError
from rlsweep.results import disk
from rlsweep.results.fencing import next_generation
from rlsweep.results.lease import lease
from rlsweep.results.records import Manifest, SweepRecord
from rlsweep.results.store import Store
from rlsweep.results.writer import TrialWriter


@pytest.mark.parametrize("successor_saves", [False, True])
@pytest.mark.slow
def test_a_writer_may_freeze_before_any_request(tmp_path, successor_saves):
    for moment in itertools.count():
        if not check_a_writer_frozen_at(tmp_path / str(moment), moment, successor_saves):
            break
    assert moment > 10


def test_a_restart_replaces_an_attempt_that_has_not_even_begun(tmp_path):
    run = run_on(tmp_path)
    job = next_generation(run.generation)
    first, second = (Store(tmp_path, next_generation(job)) for _ in range(2))
    commit(writer := TrialWriter(second, "t"), 1)
    with pytest.raises(ReplacedError):
        TrialWriter(first, "t")
    with pytest.raises(ReplacedError):
        first.mark("t", "failed")
    run.mark("t", "pruned")
    with pytest.raises(ReplacedError):
        commit(writer, 2)
    assert (run.manifest("t").status, rows_and_state(run)) == ("pruned", ([1], 1))


def test_a_replaced_run_cannot_change_the_index(tmp_path):
    old = run_on(tmp_path)
    old.write_sweep(SweepRecord(name="old", engine="fast"))
    stale = (tmp_path / "sweep.json").read_bytes()
    run_on(tmp_path).write_sweep(SweepRecord(name="new", engine="fast"))
    with pytest.raises(ReplacedError):
        old.write_sweep(SweepRecord(name="late", engine="fast"))
    (tmp_path / "sweep.json").write_bytes(stale)
    assert Store(tmp_path).sweep().name == "new"


def test_pruning_spares_a_users_files_and_follows_no_link(tmp_path):
    writer = TrialWriter(run_on(tmp_path / "out"), "t")
    commit(writer, 1)
    trial, outside = tmp_path / "out/trials/t", tmp_path / "outside"
    orphan = writer.manifest.checkpoint.file
    outside.mkdir()
    (trial / "link").symlink_to(outside)
    (trial / "old").mkdir()
    theirs = ["notes.txt", "policy-best-20260101.zip", f"old/{orphan}", f"link/{orphan}"]
    for name in theirs:
        (trial / name).write_text("mine")
    commit(writer, 2)
    (trial / orphan).write_text("left by a writer that died")
    commit(writer, 3)
    assert [(trial / name).read_text() for name in theirs] == ["mine"] * 4
    assert [path.name for path in trial.glob("checkpoint-*")] == [writer.manifest.checkpoint.file]


@pytest.mark.parametrize("name", ["../../x.parquet", "/x.parquet", "..\\x", "C:x", "link/x", ".."])
def test_a_manifest_can_name_nothing_outside_its_trial(tmp_path, name):
    store = Store(tmp_path)
    store.folder.write(
        "trials/t/manifest.json", json.dumps({"tail": {"episodes": [name]}}).encode()
    )
    with pytest.raises(StorageError, match=r"manifest\.json: this file is cut off or damaged"):
        store.rows("t", "episodes")


def test_an_index_can_name_nothing_outside_its_folder(tmp_path):
    with pytest.raises(StorageError, match="outside this folder"):
        Store(tmp_path / "out").manifest("../../elsewhere")


def test_a_policy_that_was_just_pruned_is_followed(tmp_path, monkeypatch):
    store = run_on(tmp_path)
    writer = TrialWriter(store, "t")
    writer.commit(policies={"best": b"old"})
    stale, current = [writer.manifest], store.manifest
    writer.commit(policies={"best": b"new"})
    monkeypatch.setattr(store, "manifest", lambda trial: stale.pop() if stale else current(trial))
    assert store.policy("t", "best")[1] == b"new"


def test_an_unreadable_manifest_is_no_result(tmp_path):
    (tmp_path / "trials/t/manifest.json").mkdir(parents=True)
    with pytest.raises(StorageError, match="could not be read"):
        Store(tmp_path).manifests(["t"])


def test_a_run_believes_a_trial_whose_manifest_it_cannot_see_yet(tmp_path):
    run = run_on(tmp_path)
    run.reported["t"] = Manifest(status="running", steps=7)
    assert run.manifests(["t"])["t"].steps == 7
    run.mark("t", "pruned")
    assert Store(tmp_path).manifest("t") == Manifest(status="pruned", steps=7)


def test_a_file_that_a_reader_has_open_on_windows_is_waited_for(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 3, Path.replace

    def shared(draft, path):
        if refusals:
            raise refusals.pop()
        return replace(draft, path)

    monkeypatch.setattr(disk, "_SHARING_WAIT_S", 10)
    monkeypatch.setattr(Path, "replace", shared)
    Store(tmp_path).folder.write("a", b"new")
    assert (tmp_path / "a").read_bytes() == b"new"


@pytest.mark.parametrize("lock", [".lock", ".writer.lock"])
def test_a_folder_that_cannot_be_written_is_explained(tmp_path, lock):
    # Permissions would not stop a test that runs as root.
    (tmp_path / lock).mkdir()
    with pytest.raises(StorageError, match="permissions"), lease(Store(tmp_path).folder):
        pass


@pytest.mark.slow
def test_any_name_works_under_an_ascii_locale(tmp_path):
    script = """if True:
        import sys
        from rlsweep.results.records import SweepRecord
        from rlsweep.results.store import Store
        store = Store(sys.argv[1] + "/\\xfc")
        store.folder.write("source/\\xe9.py", b"x")
        store.write_sweep(SweepRecord(name=sys.argv[2], engine="fast"))
        assert store.folder.read(store.folder.files("source")[0]) == b"x"
    """
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", script, tmp_path, "größe"]
    subprocess.run(command, env=os.environ | ascii_only, check=True)
    assert Store(tmp_path / "ü").sweep().name == "größe"
    assert (tmp_path / "ü/source/é.py").exists()
