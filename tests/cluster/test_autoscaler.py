"""`submit` to a head with no CPUs, whose nodes Ray's own autoscaler starts and ends."""

import pytest
from autoscaling import autoscaling
from clusters import finished, until
from pandas.testing import assert_frame_equal

import rlsweep
from rlsweep.results.store import Store

pytestmark = [pytest.mark.ray, pytest.mark.autoscaler]

EPISODE = ["env_steps", "env_index", "episode_return", "episode_length", "terminated"]
LEARNER, WORKER = "ray::TrialTrainable", "ray::RolloutWorker"
# A worker fills a node, so a trial lies on two. No checkpoint falls due.
SETTINGS = "workers=1", "resources={cpus_per_worker: 16}", "recovery.checkpoint_every=1h"


@pytest.fixture
def experiment(experiment):
    text = experiment.read_text()
    experiment.write_text(text.replace("resources: {custom: {licence: 1}}\n", ""))
    return experiment


def submit(cluster, experiment, out, *settings):
    flags = [f"--set={setting}" for setting in settings]
    return cluster.launch("submit", experiment, "--jobs-url", cluster.url, "--out", out, *flags)


def manifest(store):
    return store.manifest(store.find_sweep().trials[0].id)


def saved_at(store):
    return checkpoint.env_steps if (checkpoint := manifest(store).checkpoint) else 0


def trains_past(out, env_steps):
    def has_rows():
        if Store(out).find_sweep() and manifest(Store(out)).status == "running":
            return (rlsweep.load(out).episodes["env_steps"] > env_steps).any()

    until(has_rows, f"episodes past {env_steps} steps")


def test_nodes_come_are_lost_with_notice_and_without_and_go(experiment, tmp_path):
    out, brake = tmp_path / "out", tmp_path / "brake"
    store = Store(out)
    with autoscaling() as cluster:
        # Eight nodes have 128 CPUs.
        large = finished(submit(cluster, experiment, out, *SETTINGS[1:], "workers=8", "num_envs=8"))
        assert large.returncode == 2, large.stderr
        assert "needs 129 CPUs" in large.stderr and "Ray says that the cluster" in large.stderr
        assert len(cluster.nodes()) == 1

        job = submit(cluster, experiment, out, *SETTINGS, f"env_config.brake={brake}")
        until(cluster.workers, "a node")
        brake.touch()
        trains_past(out, 0)
        [learner], [worker] = cluster.hosts(LEARNER), cluster.hosts(WORKER)
        assert learner != worker and saved_at(store) == 0

        cluster.give_notice(worker, seconds=600)
        until(lambda: worker not in cluster.workers(), "the node to empty and end itself")
        on_notice = saved_at(store)
        assert on_notice > 0
        trains_past(out, on_notice)

        cluster.take_away(*cluster.hosts(LEARNER))

        # A notice that is too short to save in.
        [learner] = until(lambda: cluster.hosts(f"{LEARNER}.train"), "the next attempt")
        for process in cluster.on(learner, LEARNER):
            process.suspend()
        cluster.give_notice(learner, seconds=1)
        cluster.take_away(learner)
        assert saved_at(store) == on_notice
        brake.unlink()
        local = cluster.launch(
            "run", experiment, "--out", tmp_path / "local", "--in-process", "--set=workers=0"
        )
        done = finished(job)
        assert done.returncode == 0, done.stderr
        assert done.stderr.count("restarts from its checkpoint") == 3
        assert done.stderr.count("its node is being taken away, so it saved first") == 1
        assert finished(local).returncode == 0
        until(lambda: not cluster.workers(), "the nodes to go")

    there, here = rlsweep.load(out), rlsweep.load(tmp_path / "local")
    assert_frame_equal(there.episodes[EPISODE], here.episodes[EPISODE])
    assert there.trials["fingerprint"][0] == here.trials["fingerprint"][0]
    assert there.episodes["shipped"].all()


def test_an_autoscaler_that_cannot_say_how_far_it_grows_is_waited_for(experiment, tmp_path):
    with autoscaling(version=1) as cluster:
        done = finished(submit(cluster, experiment, tmp_path / "out", "workers=0", "steps=256"))
    assert done.returncode == 0, done.stderr
    assert "Waiting for nodes: a trial of ppo needs 1 CPU, and the cluster has 0." in done.stderr
