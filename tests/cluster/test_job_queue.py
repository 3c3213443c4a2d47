import queue
from types import SimpleNamespace

from growth import superlinear_lines
from jobs import alike_jobs, make_job
from ray.tune.search import Searcher

from rlsweep.sweep.driver import tuner
from rlsweep.sweep.driver.admission import ClusterAdmission
from rlsweep.sweep.driver.tuner import JobQueue
from rlsweep.sweep.messages import Aborted, Ended, Launch, Restarting, Work


def job_queue(folder, cpus, max_concurrent=None):
    fixed = SimpleNamespace(may_grow=False, ask=lambda bundles: None)
    sent, admission = [], ClusterAdmission("head:6379", fixed)
    admission.see([{"CPU": cpus}])
    channel = SimpleNamespace(inbox=queue.SimpleQueue(), send=sent.append)
    launch = Launch(str(folder), "", "", "head:6379", 1, max_concurrent, 4)
    return JobQueue(channel, launch, admission), channel, sent


def test_max_concurrent_holds_on_a_roomy_cluster(tmp_path):
    jobs, _, _ = job_queue(tmp_path, cpus=100, max_concurrent=2)
    jobs.add([make_job(tmp_path, {"algorithm": "ppo"}, trial=name) for name in "abc"])
    assert [jobs.suggest(name) is not None for name in "123"] == [True, True, False]
    jobs.on_trial_complete("1", {})
    assert jobs.suggest("3")["job"].trial == "c"


def test_later_work_that_can_never_fit_ends_the_run(tmp_path):
    jobs, channel, sent = job_queue(tmp_path, cpus=1)
    large = make_job(tmp_path, {"algorithm": "ppo"}, bundles=({"CPU": 1}, {"CPU": 1}))
    channel.inbox.put(Work([large]))
    assert jobs.suggest("1") == Searcher.FINISHED
    assert [type(message) for message in sent] == [Aborted]


def test_leaving_a_node_on_notice_uses_up_no_restart(tmp_path):
    jobs, _, sent = job_queue(tmp_path, cpus=1)
    jobs.add([make_job(tmp_path, {"algorithm": "ppo", "recovery": {"restarts": 0}})])
    for name, result in enumerate([{"moved": True}, {"moved": True}, {}]):
        assert jobs.suggest(str(name))
        jobs.on_trial_result(str(name), {"fault": "cause", **result})
        jobs.on_trial_complete(str(name), error=True)
    assert [type(message) for message in sent] == [Restarting, Restarting, Ended]


def test_a_report_costs_the_driver_the_same_however_many_trials_run(tmp_path, monkeypatch):
    monkeypatch.setattr(tuner, "time", SimpleNamespace(monotonic=lambda: 1.0))

    def prepare(size):
        jobs, _, _ = job_queue(tmp_path, cpus=size)
        jobs.add(alike_jobs(tmp_path, 2 * size))
        assert all(jobs.suggest(str(n)) for n in range(size))

        def report_once_each():
            for name in jobs.live:
                jobs.on_trial_result(name, {"env_steps": 1, "recent_return": None})
                assert jobs.suggest("next") is None

        return report_once_each

    assert superlinear_lines(prepare, 20) == {}


def test_a_full_cluster_takes_a_trial_once_one_ends_or_a_node_joins(tmp_path, monkeypatch):
    monkeypatch.setattr(tuner, "time", SimpleNamespace(monotonic=lambda: 1.0))
    jobs, _, _ = job_queue(tmp_path, cpus=1)
    jobs.add(alike_jobs(tmp_path, 3))
    assert jobs.suggest("a") and not jobs.suggest("b")
    jobs.on_trial_complete("a", {})
    assert jobs.suggest("b") and not jobs.suggest("c")
    jobs._admission.see([{"CPU": 2}])
    monkeypatch.setattr(tuner, "time", SimpleNamespace(monotonic=lambda: 2.0))
    assert jobs.suggest("c")
