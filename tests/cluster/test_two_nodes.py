"""The commands against a real head and a second node. A trial's start is slow, so each test
follows one sweep through several events."""

import json

import psutil
import pytest
import requests
from clusters import HEAD, SECOND, descendants, finished, kill_tree, two_nodes, until
from pandas.testing import assert_frame_equal
from recordings import recordings
from ruamel.yaml import YAML

import rlsweep
from rlsweep.results.lease import in_use
from rlsweep.results.store import Store
from rlsweep.results.versions import open_sweeps

pytestmark = pytest.mark.ray

EPISODE = ["env_steps", "env_index", "episode_return", "episode_length", "terminated"]


@pytest.fixture(scope="module")
def cluster(starting_s3):
    with two_nodes(starting_s3.variables if starting_s3 else {}) as cluster:
        yield cluster


@pytest.fixture
def shared(starting_s3, tmp_path, request):
    """On S3 where there is a server, and else in a folder."""
    return request.getfixturevalue("bucket") if starting_s3 else str(tmp_path / "shared")


def manifest(store):
    sweep = store.find_sweep()
    return store.manifest(sweep.trials[0].id) if sweep else None


def saved_at(store):
    found = manifest(store)
    return found.checkpoint.env_steps if found and found.checkpoint else 0


def saves_again(store):
    before = saved_at(store)
    until(lambda: saved_at(store) > before, "another checkpoint")


def trial_processes(cluster):
    return [*cluster.processes("ray::TrialTrainable"), *cluster.processes("ray::RolloutWorker")]


def test_a_trial_on_two_nodes_outlives_a_node_a_kill_and_a_stop(
    cluster, experiment, shared, tmp_path
):
    brake, store = tmp_path / "brake", Store(shared)
    local = cluster.launch("run", experiment, "--out", tmp_path / "local", "--set", "workers=0")
    flags = experiment, "--out", shared, "--set", f"env_config.brake={brake}"
    submit = "submit", *flags, "--jobs-url", cluster.url

    run = cluster.launch("run", *flags, "--address", cluster.address)
    until(store.find_sweep, "the env's check")
    brake.touch()
    saves_again(store)
    assert sorted(manifest(store).hosts[1:]) == [HEAD, SECOND]
    assert rlsweep.load(shared).trials["status"].tolist() == ["running"]

    kill_tree(cluster.second)
    cluster.start_second()
    until(lambda: manifest(store).summary.resumed, "the trial's restart")
    saves_again(store)

    [driver] = descendants(run, "rlsweep.sweep.driver")
    run.kill()
    assert "restarts from its checkpoint" in finished(run).stderr
    until(lambda: not driver.is_running() or driver.status() == psutil.STATUS_ZOMBIE, "the driver")
    until(lambda: not trial_processes(cluster), "the trial's processes to end")
    assert manifest(store).status == "interrupted"
    assert not in_use(store.folder)

    brake.unlink()
    assert cluster.rlsweep(*submit, "--no-wait").returncode == 0
    brake.touch()
    second = cluster.rlsweep(*submit)
    assert (second.returncode, "another run is using" in second.stderr) == (2, True)
    follower = cluster.launch("logs", shared, "--follow")
    saves_again(store)
    status, fetch = (
        cluster.launch("status", shared),
        cluster.launch("fetch", shared, "--out", tmp_path / "copy"),
    )
    with rlsweep.watch(shared) as watching, requests.Session() as session:
        session.trust_env = False
        assert "Trials: 1 running" in session.get(f"{watching.url}progress").text
    assert ": running.\nTrials: 1 running." in finished(status).stdout
    assert finished(fetch).returncode == 0
    assert saved_at(Store(tmp_path / "copy")) > 0

    assert cluster.rlsweep("stop", shared).returncode == 0
    assert manifest(store).status == "interrupted"
    assert not cluster.processes("rlsweep.")
    until(lambda: not trial_processes(cluster), "the trial's processes to end")
    followed = finished(follower)
    assert (followed.returncode, "again to resume" in followed.stdout) == (130, True)

    brake.unlink()
    last = cluster.rlsweep(*submit, "--format", "json")
    assert last.returncode == 0, last.stderr
    assert "1 continued" in last.stderr
    assert [row["variant"] for row in json.loads(last.stdout)] == ["ppo"]

    assert finished(local).returncode == 0
    there, here = rlsweep.load(shared), rlsweep.load(tmp_path / "local")
    assert_frame_equal(there.episodes[EPISODE], here.episodes[EPISODE])
    assert (there.episodes["episode_return"] == there.episodes["episode_length"] / 2).all()
    assert there.episodes["shipped"].all()
    assert not here.episodes["shipped"].any()
    assert recordings(shared)[0].clips["leader"].repeated
    assert_no_secrets(cluster, store, last.stderr)


def assert_no_secrets(cluster, store, output):
    headers = {"Authorization": f"Bearer {cluster.token}"}
    with requests.Session() as session:
        session.trust_env = False
        jobs = session.get(f"{cluster.url}/api/jobs/", headers=headers, timeout=30).text
    assert "RAY_JOB_STOP_SIGNAL" in jobs
    names = ["RAY_AUTH_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    assert not [name for name in names if name in jobs]
    texts = [output.encode(), jobs.encode(), *map(store.folder.read, store.folder.files())]
    for secret in filter(None, map(cluster.environment.get, names)):
        assert not any(secret.encode() in text for text in texts)


def test_a_search_is_submitted_and_its_winner_fetched(cluster, experiment, tmp_path):
    space = "{candidates: 2, method: random, early_stopping: false, confirm: {top: 1, seeds: 1}, "
    space += "space: {params.lr: {log_uniform: [1e-4, 1e-2]}}}"
    sets = [f"--set={each}" for each in (f"search={space}", "steps=256", "workers=0")]
    sets += ["--set=baselines.lean=rules.py:lean", "--set=test.max_episode_steps=4"]
    sets += ["--set=network=nets:net", "--set=network_config.width=5"]
    # The user's config folder, which the head does not share.
    out, own = tmp_path / "out", {"XDG_CONFIG_HOME": str(tmp_path / "config")}
    submit = "submit", experiment, "--jobs-url", cluster.url, "--out", out
    done = cluster.rlsweep(*submit, *sets, **own)
    assert done.returncode == 0, done.stderr

    assert cluster.rlsweep("fetch", out, cwd=tmp_path).returncode == 0
    best = YAML(typ="safe").load(tmp_path / "results/pole/best.yaml")
    assert best["env"] == f"{experiment.parent.resolve()}/pole.py:Pole"
    assert best["baselines"] == {"lean": f"{experiment.parent.resolve()}/rules.py:lean"}
    assert best["network"] == f"{experiment.parent.resolve()}/nets.py:net"
    tested = open_sweeps([tmp_path / "results/pole"]).scores.query("split == 'test'")
    assert list(tested["episode_return"]) == [2] * 8 and tested["shipped"].all()
    assert recordings(tmp_path / "results/pole")[0].clips["leader"].repeated
    assert_frame_equal(rlsweep.load(tmp_path / "results/pole").trials, rlsweep.load(out).trials)
    played = cluster.rlsweep("evaluate", tmp_path / "results/pole", "--episodes=1", **own)
    assert played.returncode == 0, played.stderr


def test_what_cannot_work_is_refused_before_training(cluster, experiment, tmp_path):
    submit = "submit", experiment, "--jobs-url", cluster.url, "--out"
    join = "run", experiment, "--address", cluster.address, "--out"
    wrong = {"RAY_AUTH_TOKEN": "not-the-token"}
    # The same path, but a different folder for each process that has its own working directory.
    unshared = "/proc/self/cwd/unshared"
    commands = [
        ("token is missing or wrong", cluster.launch(*submit, tmp_path / "a", **wrong)),
        ("token is missing or wrong", cluster.launch(*join, tmp_path / "b", **wrong)),
        ("head does not see the results folder", cluster.launch(*submit, f"{unshared}-1")),
        ("does not see the results folder", cluster.launch(*join, f"{unshared}-2")),
        (
            "can never start: a trial needs 9 CPUs (1 for the learner and 1 for each of 8 "
            "workers), and the cluster has 3",
            cluster.launch(*submit, tmp_path / "c", "--set=workers=8", "--set=num_envs=8"),
        ),
    ]
    results = [(cause, finished(command)) for cause, command in commands]
    for cause, result in results:
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
        assert "not-the-token" not in result.stderr
    assert not [*tmp_path.glob("*/trials"), *cluster.folder.glob("unshared-*/trials")]
