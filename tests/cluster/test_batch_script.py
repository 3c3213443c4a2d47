"""What is asked of Slurm, and what is made of its answers. No daemon runs here."""

import json
import os
import re
from unittest import mock

import pytest

import rlsweep
from rlsweep import InputError
from rlsweep.cluster import slurm
from rlsweep.cluster.slurm_job import JobRecord, SlurmJob
from rlsweep.planning import machine
from rlsweep.results.folder import Folder

WIDE = {"seeds": 1, "workers": 1, "resources.cpus_per_worker": 4}


def options(experiment, **keywords):
    script = rlsweep.slurm_script(experiment, out=experiment.with_name("out"), **keywords)
    assert not experiment.with_name("out").exists()
    return dict(re.findall(r"^#SBATCH --([\w-]+)=?(.*)", script, re.MULTILINE))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keywords", "asked"),
    [
        ({"overrides": {"seeds": 3}}, {"nodes": "1", "cpus-per-task": "6"}),
        ({"overrides": {"seeds": 30}}, {"cpus-per-task": "16"}),
        ({"overrides": {"seeds": 30}, "max_concurrent": 2, "nodes": 2}, {"cpus-per-task": "3"}),
        ({"overrides": WIDE, "nodes": 2}, {"cpus-per-task": "4"}),
        ({"overrides": {"resources.gpus": 0.5}}, {"gres": "gpu:1"}),
        (
            {"memory_per_node": "64G", "sbatch": {"mail_type": "END", "exclusive": True}},
            {"mem": "65536M", "mail-type": "END", "exclusive": ""},
        ),
    ],
)
def test_the_script_asks_for_what_the_sweep_can_use(experiment, keywords, asked):
    assert asked.items() <= options(experiment, **keywords).items()


@pytest.mark.slow
def test_the_memory_holds_the_trials_that_run_at_once(experiment):
    sets = {"seeds": 3, "resources.memory": "10GiB"}
    assert 30 < int(options(experiment, overrides=sets)["mem"].removesuffix("M")) / 1024 < 60


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"slurm": False}, "one Ray cluster or to Slurm"),
        ({"jobs_url": "http://127.0.0.1:1"}, "one Ray cluster or to Slurm"),
        ({"slurm": False, "jobs_url": "http://127.0.0.1:1", "nodes": 2}, "nodes: .* Slurm only"),
        ({"nodes": 0}, "nodes: this cannot be 0"),
        ({"memory_per_node": 64}, "memory_per_node: this must be a size"),
        ({"memory_per_node": "1G"}, "memory_per_node: a trial of ppo and Ray need"),
        ({"nodes": 2, "cpus_per_node": 1}, "needs 3 CPUs .* has 2"),
        ({"nodes": 4, "cpus_per_node": 2, "overrides": WIDE}, "cannot be split that way"),
        ({"sbatch": {"mem": "4G"}}, "Give `memory_per_node` instead"),
        ({"sbatch": {"out": "a.log"}}, "output would undo"),
        ({"sbatch": {"comment": "a\nreboot"}}, "is not NAME=VALUE"),
        ({"out": "100%"}, "would read the %"),
    ],
)
def test_bad_input_is_refused_before_slurm_is_asked(experiment, monkeypatch, keywords, said):
    monkeypatch.chdir(experiment.parent)
    monkeypatch.setattr(slurm, "run", None)
    with pytest.raises(InputError, match=said):
        rlsweep.submit(experiment, **{"slurm": True, **keywords})


def test_a_machine_without_slurm_says_where_to_go(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="login node"):
        slurm.find(1, "rlsweep-1")


@pytest.mark.parametrize(
    ("state", "recorded", "name", "status", "said"),
    [
        ("PENDING", 130, "pending", None, None),
        ("SIGNALING", None, "running", None, None),
        (None, 0, "succeeded", 0, None),
        (None, 130, "stopped", 130, None),
        (None, None, "failed", 1, "no longer lists"),
        ("FAILED", None, "failed", 2, "wrote no log"),
        ("TIMEOUT", 130, "failed", 1, "time limit"),
        ("OUT_OF_MEMORY", 1, "failed", 1, "--memory-per-node"),
    ],
)
def test_the_state_comes_from_slurm_and_then_from_the_folder(
    tmp_path, monkeypatch, state, recorded, name, status, said
):
    monkeypatch.setattr(slurm, "run", lambda *_: f"7|0|{state}|None\n" if state else "")
    JobRecord(exit_status=recorded).write(Folder(tmp_path), "rlsweep-1")
    found = SlurmJob(Folder(tmp_path), "rlsweep-1", 7).state()
    assert (found.name, found.exit_status) == (name, status)
    assert said in found.failure if said else found.failure is None


def test_a_folder_from_someone_else_stops_no_job(tmp_path, monkeypatch):
    answer = f"7|{os.getuid() + 1}|RUNNING|None\n"
    monkeypatch.setattr(slurm, "run", run := mock.Mock(return_value=answer))
    (tmp_path / "job.json").write_text(json.dumps({"job": tmp_path.name, "slurm_id": 7}))
    with pytest.raises(InputError, match="you did not submit that job"):
        rlsweep.find_job(tmp_path)
    with pytest.raises(InputError, match="has no dashboard"):
        rlsweep.find_job(tmp_path, jobs_url="http://127.0.0.1:1")
    assert rlsweep.trust(tmp_path) == ["Slurm's job 7, which `stop` ends"]
    with pytest.raises(InputError, match="belongs to another user"):
        rlsweep.find_job(tmp_path).stop()
    assert {call.args[0] for call in run.call_args_list} == {"squeue"}


def test_a_run_keeps_to_its_slurm_job(monkeypatch):
    whole = machine.total_memory()
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert machine.total_memory() == whole
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    assert (machine.local_cores(), machine.total_memory()) == (1, 100 * 2**20)
