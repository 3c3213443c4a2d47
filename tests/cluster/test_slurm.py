"""The commands against real Slurm daemons. A start is slow, so one sweep meets many events."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
import requests
from clusters import until
from pandas.testing import assert_frame_equal
from slurm_cluster import real_slurm, why_not

import rlsweep
from rlsweep.cluster.slurm_job import SlurmJob
from rlsweep.results.lease import lease
from rlsweep.results.store import Store

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.slow,
    pytest.mark.skipif(bool(why_not()), reason=str(why_not())),
]

EPISODE = ["env_steps", "env_index", "episode_return", "episode_length", "terminated"]


@pytest.fixture(scope="module")
def daemons():
    with real_slurm() as slurm:
        yield slurm


@pytest.fixture
def slurm(daemons, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", daemons.variables["SLURM_CONF"])
    monkeypatch.setattr(SlurmJob, "poll_s", 0.3)
    yield daemons
    daemons.cancel_all()


def command(*arguments):
    line = [sys.executable, "-m", "rlsweep", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600)


def shown(slurm, job, field):
    return re.search(rf"\b{field}=(\S+)", slurm.run("scontrol", "show", "job", job.id))[1]


def manifest(job):
    sweep = (store := Store(job)).find_sweep()
    return store.manifest(sweep.trials[0].id) if sweep and sweep.trials else None


def saved_at(job):
    found = manifest(job)
    return found.checkpoint.env_steps if found and found.checkpoint else 0


def saves_again(job):
    before = saved_at(job)
    until(lambda: saved_at(job) > before or job.state not in ("pending", "running"), "a checkpoint")
    assert job.state == "running", job.logs()


def command_lines(job):
    """Of the processes that run in the job's folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(os.fspath(job)):
                found.append(" ".join(process.cmdline()))
    return found


def test_a_sweep_outlives_the_time_limit_preemption_and_a_stop(slurm, experiment, tmp_path):
    brake, out = tmp_path / "brake", tmp_path / 'it\'s $HOME "é"'
    # A trial saves between rounds, and the brake makes those slow.
    plain = {"workers": 0, "params.steps_per_round": 16, "params.minibatch_size": 16}
    sets = plain | {"env_config.brake": str(brake)}
    flags = [f"--set={key}={value}" for key, value in sets.items()]
    flags += "--slurm", "--out", out, "--no-wait", "--cpus-per-node=1"
    sent = command("submit", experiment, *flags, "--sbatch=hold", "--sbatch=time=30")
    assert sent.returncode == 0, sent.stderr
    job = rlsweep.find_job(out)
    assert "pending. Waiting in Slurm's queue (JobHeld" in job.status()

    # Edits while the job waits do not reach it.
    tuning = experiment.with_name("tuning.py")
    source = tuning.read_text()
    tuning.write_text("raise RuntimeError('edited')")
    brake.touch()
    slurm.run("scontrol", "release", job.id)
    saves_again(job)
    assert Store(job).sweep().runs[0].hardware["cores"] == 1
    tuning.write_text(source)

    # The partition starts nothing until the job has its whole time back.
    slurm.run("scontrol", "update", "PartitionName=main", "State=DOWN")
    slurm.run("scontrol", "update", f"JobId={job.id}", "EndTime=now+140")
    local = rlsweep.run(experiment, out=tmp_path / "local", overrides=plain, in_process=True)
    until(lambda: job.state != "running", "Slurm's warning")
    slurm.run("scontrol", "update", f"JobId={job.id}", "TimeLimit=30")
    slurm.run("scontrol", "update", "PartitionName=main", "State=UP")
    assert shown(slurm, job, "Restarts") == "1", job.logs()
    assert manifest(job).status == "interrupted"
    saves_again(job)

    urgent = "--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null"
    slurm.run("sbatch", *urgent, "--wrap=true")
    until(lambda: job.logs().count("1 continued") == 2, "a start after preemption")
    saves_again(job)

    # A round now takes 8 s, which a run at a terminal would not wait for.
    (hard := tmp_path / "brake-hard").touch()
    saves_again(job)
    before = saved_at(job)
    assert command("stop", out).returncode == 0
    hard.unlink()
    assert manifest(job).status == "interrupted" and saved_at(job) > before
    assert "took over" not in job.logs()
    assert (job.state, shown(slurm, job, "Restarts")) == ("stopped", "2")

    # The learner and its worker need a CPU each, and so both nodes.
    brake.unlink()
    size = {"nodes": 2, "cpus_per_node": 1, "sbatch": {"hold": True}}
    job = rlsweep.submit(experiment, slurm=True, out=out, overrides=sets | {"workers": 1}, **size)
    brake.touch()
    slurm.run("scontrol", "release", job.id)
    saves_again(job)
    lines = command_lines(job)
    raylets = [line for line in lines if "--raylet_socket_name" in line]
    assert len(raylets) == 2 and all("CPU,1," in line + "," for line in raylets)
    assert not [line for line in lines if "dashboard.py" in line or "--monitor-ip" in line]
    brake.unlink()
    there = job.wait()
    assert job.state == "succeeded"
    until(lambda: not command_lines(job), "the job's processes to end")
    assert_frame_equal(there.episodes[EPISODE], local.episodes[EPISODE])
    assert there.episodes["shipped"].all()
    assert len(list(out.glob(".rlsweep-*"))) == 1
    assert len(rlsweep.fetch(out, out=tmp_path / "copy").episodes) == len(local.episodes)


@pytest.fixture
def stuck(slurm, experiment, tmp_path):
    """A held job, whose first round would take half an hour."""
    sets = {"workers": 0, "steps": "100k", "params.steps_per_round": 100_000}
    sets["env_config.brake"] = str(brake := tmp_path / "brake")
    out, held = tmp_path / "out", {"hold": True}
    job = rlsweep.submit(experiment, slurm=True, out=out, overrides=sets, sbatch=held)
    brake.touch()
    return job


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [([], 130, "CANCELLED"), (["--batch", "--signal=USR1"], 1, "got no further")],
    ids=["scancel", "no progress"],
)
def test_a_job_is_not_queued_again_after(slurm, stuck, flags, status, said):
    slurm.run("scontrol", "release", stuck.id)
    until(lambda: "logs/run-" in str(Store(stuck).folder.files("logs")), "Ray's start")
    slurm.run("scancel", *flags, stuck.id)
    until(lambda: stuck.state != "running", "the job's end")
    assert shown(slurm, stuck, "Restarts") == "0"
    assert stuck.follow() == status and said in stuck.logs()


def test_a_failed_job_is_not_queued_again(slurm, stuck):
    with lease(Store(stuck).folder):
        slurm.run("scontrol", "release", stuck.id)
        assert stuck.follow() == 2
    assert "another run is using" in stuck.logs() and shown(slurm, stuck, "Restarts") == "0"


def test_a_waiting_job_holds_its_folder_until_it_is_stopped(slurm, stuck, experiment):
    with pytest.raises(rlsweep.InputError, match="another run is using"):
        rlsweep.submit(experiment, slurm=True, out=stuck)
    with rlsweep.watch(stuck, port=0) as watching, requests.Session() as session:
        session.trust_env = False
        assert f"Job {stuck.id}: pending." in session.get(f"{watching.url}progress").text
    stuck.stop()
    assert (stuck.state, shown(slurm, stuck, "JobState")) == ("stopped", "CANCELLED")


def test_a_job_with_the_same_number_and_another_name_is_left_alone(slurm, stuck):
    other = SlurmJob(Store(stuck).folder, "rlsweep-of-last-year", int(stuck.id))
    other.stop()
    assert "no longer lists it" in other.state().failure
    assert stuck.state == "pending"


def test_a_refusal_gives_slurms_reason_and_leaves_no_job(slurm, experiment, tmp_path):
    with pytest.raises(rlsweep.InputError, match=r"(?s)invalid partition.*1 node with 2 CPUs"):
        rlsweep.submit(experiment, slurm=True, out=tmp_path / "out", sbatch={"partition": "no"})
    assert Store(tmp_path / "out").folder.files() == []
