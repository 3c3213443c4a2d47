"""The forecast of `check` and `plan`: its short trial, the cluster's file, and what is shown."""

import json
from pathlib import Path

import pytest
import ray
from commands import command_here, write_experiment
from trial_cases import game

import rlsweep
from rlsweep import InputError, running
from rlsweep.sweep.forecast.measuring import scaled
from rlsweep.sweep.forecast.nodes import NodeGroup, node_groups
from rlsweep.training.pace import Pace, pace_of, short_job

ROOT = Path(__file__).parents[2]
CARTPOLE = {"env": "CartPole-v1", "algorithm": "ppo", "steps": "100k", "seeds": 1}
RAY_CLUSTER = """
kind: Secret
---
kind: RayCluster
spec:
  enableInTreeAutoscaling: true
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template: {spec: {containers: [{resources: {limits: {cpu: 2}}}]}}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 1
      maxReplicas: 3
      rayStartParams: {resources: '"{\\"licence\\": 4}"'}
      template:
        spec: {containers: [{resources: {limits: {cpu: 6000m, memory: 1Ki, nvidia.com/gpu: 1}}}]}
"""
FAILS_IN_A_TRIAL = """
import sys
from gymnasium.envs.classic_control import CartPoleEnv

class Env(CartPoleEnv):
    def step(self, action):
        assert "torch" not in sys.modules, "no simulator beside torch"
        return super().step(action)
"""


def job_of(settings, folder):
    plan = running.prepare(CARTPOLE | settings, None, folder, in_process=True)[0].checked()
    [variant] = plan.variants
    return variant, short_job(variant, plan.check(variant), plan.evaluation_check(variant))


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "Blackjack-v1", "workers": 2},
        {"env": "Blackjack-v1", "algorithm": "dqn", "engine": "stock"},
        {"env": "Pendulum-v1", "algorithm": "sac", "overlap": True, "workers": 1},
        game("Nim"),
        game("Nim") | {"algorithm": "dqn"},
        game("Quiz"),
    ],
)
@pytest.mark.slow
def test_a_short_trial_needs_no_ray_and_stores_nothing(tmp_path, monkeypatch, settings):
    monkeypatch.chdir(tmp_path)
    had_ray = ray.is_initialized()
    assert min(pace_of(job_of(settings, tmp_path / "out")[1], 0.1, 30, busy_cores=1)) > 0
    assert ray.is_initialized() == had_ray and not list(tmp_path.iterdir())


def test_a_huge_round_is_timed_small_and_scaled(tmp_path):
    params = {"steps_per_round": "10M", "minibatch_size": 51_200, "hiddens": [5120]}
    variant, job = job_of({"num_envs": 1000, "params": params}, tmp_path)
    assert job.batch.num_envs <= 64 and job.batch.steps_per_round <= 512
    # The network is ten times as large, and half of a step is the env's.
    assert scaled(Pace(2, 1, 2), job, variant, 1, 1) == pytest.approx((11, 1000, 11), rel=0.01)


def test_the_nodes_of_a_clusters_file(tmp_path):
    assert node_groups(None, None, ROOT / "cluster.yaml")[0][1:] == (8, "spot")
    [pods] = node_groups(None, None, ROOT / "kuberay.yaml")
    assert pods.size == 8 and pods.resources.keys() == {"CPU", "memory"}
    (file := tmp_path / "kuberay.yaml").write_text(RAY_CLUSTER)
    resources = {"CPU": 6, "GPU": 1, "memory": 1024, "licence": 4}
    assert node_groups(None, None, file) == [NodeGroup(resources, 3, "gpu")]
    assert node_groups(20, None, file) == [NodeGroup(resources, 20, "gpu")]
    file.write_text(RAY_CLUSTER.replace("Autoscaling: true", "Autoscaling: false"))
    assert node_groups(None, None, file)[0].size == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("env: CartPole-v1", "no Ray nodes"),
        ("- 1", "no Ray nodes"),
        ("a: [hunter2", "not valid YAML"),
        ("kind: RayCluster", "'spec' is missing"),
        ("head_node_type: a\navailable_node_types: {a: {}}", "a does not say how many CPUs"),
        (RAY_CLUSTER.replace("6000m", "many"), "cannot be read"),
    ],
)
def test_a_file_that_gives_no_nodes_is_refused(tmp_path, text, cause):
    (file := tmp_path / "cluster.yaml").write_text(text)
    with pytest.raises(InputError, match=cause) as raised:
        node_groups(None, None, file)
    assert raised.value.place.startswith(str(file)) and "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--nodes=2"], "--cpus-per-node: "),
        (["--cpus-per-node=2", "--cluster=cluster.yaml"], "already says"),
        (["--nodes=2", "--cpus-per-node=2", "--no-forecast"], "only for the forecast"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags, words):
    with pytest.raises(InputError, match=words):
        command_here("plan", "unread.yaml", *flags)


@pytest.mark.slow
def test_plan_compares_sizes_of_a_cluster(tmp_path):
    file = write_experiment(tmp_path / "e.yaml", **CARTPOLE | {"seeds": 8, "steps": "100M"})
    done = command_here("plan", file, "--nodes=3", "--cpus-per-node=2", "--format=json")
    here, *sizes = json.loads(done.stdout)
    assert here["where"] == "this machine"
    assert [row["nodes"] for row in sizes if row["given"]] == [3]
    assert [row["nodes"] for row in sizes if row["enough"]] == [4, 8]
    assert sizes[0]["time_s"] / sizes[-1]["time_s"] == pytest.approx(4, rel=0.1)
    assert sizes[-1]["node_hours"] == pytest.approx(8 * sizes[-1]["time_s"] / 3600)
    assert "More than 4 nodes would save under 10%: the sweep has only 8 trials" in done.stderr
    assert "no real cluster has checked" in done.stderr


@pytest.mark.slow
def test_a_short_trial_that_fails_spoils_only_the_forecast(tmp_path):
    (tmp_path / "shy.py").write_text(FAILS_IN_A_TRIAL)
    file = write_experiment(tmp_path / "e.yaml", **CARTPOLE | {"env": "shy.py:Env"})
    done, plain = command_here("plan", file), command_here("plan", file, "--no-forecast")
    assert done.stdout == plain.stdout and "forecast" not in plain.stderr.lower()
    assert "There is no forecast: " in done.stderr and "beside torch" in done.stderr
    with pytest.raises(rlsweep.RlsweepError, match="beside torch"):
        rlsweep.forecast(file)
