"""What readers of a running sweep must see, on a disk or on S3."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pandas as pd
from commands import RLSWEEP, wait_for, write_experiment
from jobs import toy
from writers import run_on

import rlsweep
from rlsweep.results.frames import StoredSweep
from rlsweep.results.lease import lease
from rlsweep.results.live import rows_so_far
from rlsweep.results.progress import progress_of
from rlsweep.results.store import Store
from rlsweep.results.writer import TrialWriter


@contextmanager
def running_trial(location):
    with lease(Store(location).folder):
        writer = TrialWriter(run_on(location), "t")
        writer.commit(status="running", goes_on=True)
        yield writer
        if writer.live:
            writer.live.close()


def add(writer, *steps):
    writer.pending["episodes"] += [{"env_steps": step} for step in steps]
    show(writer, steps[-1])


def show(writer, env_steps):
    """Returns once the rows are written."""
    writer.live.show({"env_steps": env_steps})
    throttle = writer.live._throttle
    wait_for(lambda: throttle._timer is None and not throttle._lock.locked(), "the write")


def save(writer, step):
    writer.commit(checkpoint=(step, [b""]), status="running", goes_on=True)


def steps_read(location):
    return list(rows_so_far(Store(location), "t", "episodes", None).get("env_steps", []))


def live_files(location):
    return [name for name in Store(location).folder.files() if "live" in name or "progress" in name]


def check_a_reader_racing_the_writer(location, rows):
    def write(writer):
        for step in range(rows):
            add(writer, step)
            if step % 7 == 6:
                save(writer, step)

    with running_trial(location) as writer, ThreadPoolExecutor(1) as pool:
        writing, before = pool.submit(write, writer), []
        while not writing.done():
            now = steps_read(location)
            assert now == list(range(len(now)))
            assert len(now) >= len(before)
            before = now
        writing.result()
        assert steps_read(location) == list(range(rows))


def check_a_killed_run(location, tmp_path, forget_lease=lambda: None):
    """It has a checkpoint, and is killed when readers have seen rows that are past it."""
    settings = toy("Paced") | {
        "algorithm": "ppo",
        "steps": 6400,
        "seeds": 1,
        "num_envs": 2,
        "params": {"steps_per_round": 64, "minibatch_size": 32, "num_epochs": 1},
        "evaluation": {"every": 256, "episodes": 1, "final_episodes": 2},
        "recovery": {"checkpoint_every": "1h"},
    }
    file, store = write_experiment(tmp_path / "paced.yaml", **settings), Store(location)

    def progress():
        return progress_of(StoredSweep.open(store))

    def rows():
        results = rlsweep.load(location)
        frames = results.episodes, results.iterations, results.evaluations
        return [frame.drop(columns=[c for c in frame if c.endswith("_s")]) for frame in frames]

    def assert_begins(whole, part):
        for longer, shorter in zip(whole, part, strict=True):
            head = longer[: len(shorter)][shorter.columns]
            pd.testing.assert_frame_equal(head, shorter, check_dtype=False)

    command = [*RLSWEEP, "run", file, "--out", location, "--in-process"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        try:
            wait_for(
                lambda: store.find_sweep() and any(t.env_steps for t in progress().trials), "steps"
            )
        finally:
            run.terminate()
    saved = rows()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        try:
            wait_for(lambda: all(map(lambda a, b: len(a) > len(b), rows(), saved)), "live rows")
            seen, during, table = rows(), progress(), rlsweep.load(location).table()
        finally:
            run.kill()
    [trial] = during.trials
    assert during.running and trial.state == "running" and trial.steps == 6400
    assert store.manifest(trial.trial).checkpoint.env_steps < trial.env_steps < 6400
    assert during.seconds_left > 0 and trial.seconds_left > 0 and trial.recent_return < 0
    assert table["final_return"].isna().all()
    assert live_files(location)

    forget_lease()
    assert [len(frame) for frame in rows()] == [len(frame) for frame in saved]
    [trial], after = progress().trials, progress()
    assert (after.running, after.seconds_left, trial.state) == (False, None, "stopped")
    assert trial.env_steps == store.manifest(trial.trial).checkpoint.env_steps

    rlsweep.run(file, out=location, in_process=True)
    assert_begins(whole := rows(), seen)
    assert whole[0]["env_steps"].is_unique
    assert progress().trials[0].state == "finished"
    assert live_files(location) == []
