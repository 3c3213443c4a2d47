import math
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest
from commands import wait_for
from jobs import make_job, toy
from live_runs import (
    add,
    check_a_killed_run,
    check_a_reader_racing_the_writer,
    live_files,
    running_trial,
    save,
    show,
    steps_read,
)
from synthetic import Variant, write_sweep
from writers import run_on

from rlsweep.cluster.fetching import fetch
from rlsweep.errors import EnvTimeoutError, StorageError
from rlsweep.results import live, progress
from rlsweep.results.folder import Folder
from rlsweep.results.frames import StoredSweep
from rlsweep.results.lease import lease
from rlsweep.results.progress import ProgressWriter, folder_version, progress_of
from rlsweep.results.records import SweepRecord
from rlsweep.results.store import Store
from rlsweep.results.writer import TrialWriter
from rlsweep.sweep import progress as terminal
from rlsweep.sweep.messages import Progress, Restarting
from rlsweep.training.attempt import Attempt


@pytest.fixture(autouse=True)
def _no_delay(monkeypatch):
    monkeypatch.setattr(live, "DELAY_S", 0)
    monkeypatch.setattr(progress, "DELAY_S", 0)


def test_rows_are_read_once_before_and_after_their_checkpoint(tmp_path):
    with running_trial(tmp_path) as writer:
        add(writer, 1, 2)
        add(writer, 3)
        assert steps_read(tmp_path) == [1, 2, 3]
        assert Store(tmp_path).rows("t", "episodes").empty
        save(writer, 3)
        assert (steps_read(tmp_path), live_files(tmp_path)) == ([1, 2, 3], [])
        add(writer, 4)
        assert steps_read(tmp_path) == [1, 2, 3, 4]
    assert steps_read(tmp_path) == [1, 2, 3]


@pytest.mark.parametrize("successor", ["run", "restart"])
def test_rows_go_as_soon_as_their_writer_has_a_successor(tmp_path, successor):
    with running_trial(tmp_path) as old:
        add(old, 1)
        save(old, 1)
        add(old, 2, 3)
        store = run_on(tmp_path) if successor == "run" else old._store
        new = None if successor == "run" else TrialWriter(store, "t")
        assert steps_read(tmp_path) == [1]
        new = new or TrialWriter(store, "t")
        new.commit(status="running", goes_on=True)
        add(new, 2)
        add(old, 4)  # It was frozen, not dead.
        assert steps_read(tmp_path) == [1, 2]


def test_only_the_latest_run_deletes_what_killed_writers_left(tmp_path):
    earlier = run_on(tmp_path)
    with running_trial(tmp_path) as writer:
        add(writer, 1)
        live.delete_live_files(earlier)
        assert live_files(tmp_path)
        live.delete_live_files(run_on(tmp_path))
        assert live_files(tmp_path) == []


def test_a_reader_racing_the_writer_never_loses_or_doubles_a_row(tmp_path):
    check_a_reader_racing_the_writer(tmp_path, 30)


@pytest.mark.parametrize("saves", [False, True])
def test_a_reader_overtaken_at_any_request_has_every_row(tmp_path, saves):
    with running_trial(tmp_path) as writer:
        written = 0
        for moment in range(14):
            save(writer, written)
            for _ in range(3):  # The fourth replaces all their files.
                add(writer, written := written + 1)
            reader, left = Store(tmp_path), iter(range(moment, -99, -1))

            def overtaken(request, left=left):
                def call(*arguments):
                    nonlocal written
                    if next(left) == 0:
                        save(writer, written) if saves else add(writer, written := written + 1)
                    return request(*arguments)

                return call

            for name in "read", "children":
                setattr(reader.folder, name, overtaken(getattr(reader.folder, name)))
            least, rows = written, live.rows_so_far(reader, "t", "episodes", None)
            assert list(rows["env_steps"]) == list(range(1, max(least, len(rows)) + 1))


def test_files_and_bytes_grow_only_with_the_logarithm_of_the_checkpoint_interval(tmp_path):
    with running_trial(tmp_path) as writer:
        folder, sizes, deleted = writer._store.folder, [], []
        write, delete = folder.write, folder.delete
        folder.write = lambda name, data: (sizes.append(len(data)), write(name, data))
        folder.delete = lambda name: (deleted.append(name), delete(name))
        for count in range(1, 33):
            add(writer, count)
            assert len(live_files(tmp_path)) <= math.log2(count) + 1
    assert (len(sizes), len(deleted)) == (32, 31)
    assert sum(sizes) <= 3.5 * 32 * sizes[0]


def test_rows_that_could_not_be_written_come_with_the_next(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise StorageError("here", "the disk is full.", "Free some.")

    with running_trial(tmp_path) as writer:
        with monkeypatch.context() as patch:
            patch.setattr(Folder, "write", refuse)
            add(writer, 1)
        add(writer, 2)
        assert steps_read(tmp_path) == [1, 2]


@pytest.mark.parametrize("values", [(1, 2, 3), (1, None, 2.5), (None, None, True), ("a", "b", 3)])
def test_what_is_saved_does_not_depend_on_when_rows_were_shown(tmp_path, values):
    rows = [{"env_steps": step, "key": value} for step, value in enumerate(values)]
    for name in "shown", "unshown":
        with running_trial(tmp_path / name) as writer:
            for row in rows:
                writer.pending["episodes"].append(row)
                if name == "shown":
                    show(writer, row["env_steps"])
            save(writer, 3)
    saved = [Store(tmp_path / name).rows("t", "episodes") for name in ("shown", "unshown")]
    pd.testing.assert_frame_equal(*saved)


def test_a_fetched_copy_has_no_live_rows(tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    with running_trial(source) as writer:
        writer._store.write_sweep(SweepRecord(name="s", engine="fast"))
        add(writer, 1)
        save(writer, 1)
        add(writer, 2)
        fetch(Store(source), Store(copy))
    assert (steps_read(copy), live_files(copy)) == ([1], [])


def test_states_and_time_left_are_those_of_the_terminal(tmp_path, monkeypatch):
    trials = write_sweep(tmp_path, [Variant("a", seeds=range(4))], records=False).sweep.trials
    ids, steps = [trial.id for trial in trials], trials[0].variant.steps
    killed = run_on(tmp_path)
    killed.mark(ids[1], "failed", "It raised.")
    TrialWriter(killed, ids[2]).commit(status="running", goes_on=True)

    def read():
        return progress_of(StoredSweep.open(Store(tmp_path)))

    with lease(killed.folder):
        store, display = run_on(tmp_path), terminal.Display()
        writer = TrialWriter(store, ids[3])
        summary = writer.manifest.summary.model_copy(update={"env_steps": 0})
        writer.commit(status="running", summary=summary, goes_on=True)
        jobs = [replace(make_job(tmp_path, {}), trial=key, stop_at=steps) for key in ids[2:]]
        display.expect(jobs, dict.fromkeys(ids, 0))
        for now, share in (50, 0.25), (60, 0.5):
            monkeypatch.setattr(terminal, "time", type("Clock", (), {"monotonic": lambda n=now: n}))
            display.update(Progress(ids[3], int(steps * share), 7.0))
        ProgressWriter(store).show(display.record)
        during = wait_for(lambda: (found := read()).seconds_left and found, "the progress")
        assert [t.state for t in during.trials] == ["finished", "failed", "pending", "running"]
        assert (during.seconds_left, during.trials[3].seconds_left) == pytest.approx((60, 20))
        assert (during.trials[3].env_steps, during.trials[3].recent_return) == (steps // 2, 7)
        run_on(tmp_path)
        assert read().seconds_left is None
    assert [t.state for t in read().trials] == ["finished", "failed", "stopped", "stopped"]


def test_a_restart_adds_steps_to_the_time_left_but_leaves_the_pace(tmp_path, monkeypatch):
    display, clock = terminal.Display(), SimpleNamespace(monotonic=lambda: now)
    display.expect([make_job(tmp_path, {"steps": 1000})], {"trial": 0})
    monkeypatch.setattr(terminal, "time", clock)
    now = 0
    display.update(Progress("trial", 100, None))
    now = 5
    display.update(Progress("trial", 600, None))
    display.update(Restarting("trial", "its worker died."))
    assert display.record().running == {}
    display.update(Progress("trial", 200, None))
    assert display.record().seconds_left == pytest.approx(8)


def test_the_version_changes_with_rows_and_the_run_but_not_the_report(tmp_path):
    store = Store(tmp_path)
    with running_trial(tmp_path) as writer:
        versions = [folder_version(store)]
        store.folder.write("report.html", b"")
        assert folder_version(store) == versions[0]
        add(writer, 1)
        versions.append(folder_version(store))
    assert len({*versions, folder_version(store)}) == 3


def test_a_long_update_or_evaluation_holds_no_episode_back(tmp_path, trainer, monkeypatch):
    params = {"steps_per_round": 128, "minibatch_size": 64}
    settings = {"algorithm": "ppo", "num_envs": 2, "params": params, "evaluation": {"every": 256}}
    run = trainer.open(make_job(tmp_path, toy() | settings | {"steps": 384}, trial="t"))
    monkeypatch.setattr("rlsweep.training.trial.next_report", lambda at: at + 128)
    waits = []

    def lasting_until_seen(method):
        def call(*arguments):
            last = run._recorder._curve["env_steps"][-1]
            assert last > run.engine.env_steps - 128
            waits.append(wait_for(lambda: last in steps_read(tmp_path), "the episodes", 20))
            return method(*arguments)

        return call

    run.engine.agent.learn = lasting_until_seen(run.engine.agent.learn)
    run.engine.score = lasting_until_seen(run.engine.score)
    with lease(Folder(tmp_path)):
        assert run.advance(60)
    assert len(waits) > 4


def test_a_trial_that_must_roll_back_takes_its_rows_back_at_once(tmp_path, trainer):
    job = make_job(tmp_path, toy() | {"algorithm": "ppo", "steps": 10**7}, trial="t")
    attempt = Attempt(job, trainer)

    def hang(*arguments):
        raise EnvTimeoutError("The env hangs.")

    with lease(Folder(tmp_path)):
        attempt.advance()
        wait_for(lambda: steps_read(tmp_path), "live rows")
        trainer.engine.run_round = hang
        with pytest.raises(EnvTimeoutError):
            attempt.advance()
        assert (steps_read(tmp_path), live_files(tmp_path)) == ([], [])


@pytest.mark.slow
def test_a_killed_run_shows_only_what_its_resume_keeps(tmp_path):
    check_a_killed_run(str(tmp_path / "results"), tmp_path)
