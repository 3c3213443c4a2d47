"""What a run does for each report and each trial does not grow with the other trials."""

import io
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from growth import superlinear_lines
from jobs import Trainer, alike_jobs, make_job
from rich.console import Console
from s3_requests import counting, kinds

from rlsweep.cli import live as terminal
from rlsweep.results import live
from rlsweep.results.records import Manifest
from rlsweep.results.store import Store
from rlsweep.sweep.driver.launch import driver_environment, scratch_folder
from rlsweep.sweep.in_process import InProcessSession
from rlsweep.sweep.messages import Progress


def test_a_report_costs_the_command_the_same_however_many_trials_run(tmp_path, monkeypatch):
    monkeypatch.setattr(terminal, "time", SimpleNamespace(monotonic=lambda: 1.0))

    def prepare(size):
        display, jobs = (
            terminal.LiveDisplay(Console(file=io.StringIO())),
            alike_jobs(tmp_path, size),
        )

        def report_once_each():
            with InProcessSession(Store(tmp_path), display, None) as session:
                display.expect(jobs, {job.trial: 0 for job in jobs})
                for job in jobs:
                    session.report(Progress(job.trial, 1, None))
            display.close()

        return report_once_each

    assert superlinear_lines(prepare, 20) == {}


@pytest.mark.slow
@pytest.mark.parametrize("script", ["forgetful_tune.py", "slow_second_actor.py"])
def test_our_changes_to_tunes_loop(script):
    with scratch_folder() as scratch:
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name(script), scratch],
            env=driver_environment(Path(scratch), local=True),
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr


@pytest.fixture
def counter(bucket, starting_s3, monkeypatch):
    with counting(starting_s3.variables["AWS_ENDPOINT_URL"]) as counter:
        monkeypatch.setenv("AWS_ENDPOINT_URL", counter.endpoint)
        yield counter


@pytest.mark.slow
def test_the_requests_of_a_short_trial(bucket, counter, monkeypatch):
    monkeypatch.setattr(live, "DELAY_S", 3600)
    settings = {"algorithm": "ppo", "steps": 512, "recovery": {"checkpoint_every": 3600}}
    trainer = Trainer(in_process=True)
    run = trainer.open(make_job(bucket, settings, generation=(1, 1)))
    while not run.advance(60):
        pass
    trainer.close()
    assert kinds(counter.take()) == {"PUT": 19, "LIST": 11, "HEAD": 6, "GET": 2, "DELETE": 2}


@pytest.mark.slow
def test_reading_a_trial_takes_three_requests_and_one_that_has_not_begun_none(bucket, counter):
    store, trials = Store(bucket, generation=(1,)), [str(n) for n in range(100)]
    for trial in trials[:10]:
        store.write_manifest(trial, Manifest(status="finished"))
    counter.take()
    found = store.manifests(trials)
    assert [found[trial].status for trial in trials] == 10 * ["finished"] + 90 * ["pending"]
    assert kinds(counter.take()) == {"LIST": 1 + 10, "HEAD": 10, "GET": 10}
    # Nobody else may change a finished trial while a run lasts.
    assert store.manifests(trials) == found
    assert kinds(counter.take()) == {"LIST": 1}
