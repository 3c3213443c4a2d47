from types import SimpleNamespace

import pytest

from rlsweep.errors import InputError, RlsweepError
from rlsweep.planning.memory import TrialMemory, Use
from rlsweep.sweep.driver.admission import Capacity, ClusterAdmission, LocalAdmission


class Growth:
    """It refuses trials of more than ``most_cpus``, once it has been asked."""

    def __init__(self, may_grow=True, most_cpus=1e9):
        self.may_grow, self.most_cpus, self.asked = may_grow, most_cpus, []

    def ask(self, bundles):
        self.asked.append(bundles)

    def refuses(self, bundles):
        return bundles in self.asked and sum(each["CPU"] for each in bundles) > self.most_cpus


def job(name, workers=0, cpus=1, **extras):
    bundles = ({"CPU": 1, **extras}, *[{"CPU": cpus}] * workers)
    memory = TrialMemory((Use("replay", "params.buffer_size", extras.get("memory", 0)),))
    return SimpleNamespace(trial=name, variant=name, bundles=bundles, memory=memory)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def cluster(*nodes, growth=None):
    clock = Clock()
    admission = ClusterAdmission("head:6379", growth or Growth(may_grow=False), clock)
    admission.see(nodes)
    return admission, clock


@pytest.mark.parametrize(
    ("trial", "cause", "key"),
    [
        (job("t", 6), "needs 7 CPUs (1 for the learner and 1 for each of 6 workers)", "workers"),
        (job("t", 1, cpus=4), "the nodes cannot be split that way", "resources.cpus_per_worker"),
        (
            job("t", memory=9e9),
            "9.0 GB of memory on one node, and no node has more than 8.0",
            "params.buffer_size",
        ),
        (job("t", GPU=1), "1 GPU on one node", "resources.gpus"),
        (job("t", sim=3), "no node has more than 2 sim", "resources.custom.sim"),
        (job("t", sim=1, memory=5e9), "no node has all that", "resources"),
    ],
)
def test_a_trial_that_can_never_fit_is_refused(trial, cause, key):
    admission, _ = cluster({"CPU": 3, "memory": 8e9}, {"CPU": 3, "memory": 4e9, "sim": 2})
    admission.require_fit([job("fits", 5, sim=2), job("fractions", 50, cpus=0.1)])
    with pytest.raises(InputError) as refusal:
        admission.require_fit([trial])
    assert cause in refusal.value.cause
    assert key in refusal.value.remedy


def test_ray_is_asked_about_the_hardest_trial_that_does_not_fit_yet():
    admission, _ = cluster({"CPU": 2}, growth=(growth := Growth(most_cpus=8)))
    admission.require_fit([job("small", 1)])
    assert growth.asked == []
    admission.require_fit([job("wide", 7), on_gpu := job("gpu", 1, GPU=1)])
    assert growth.asked == [on_gpu.bundles]
    with pytest.raises(InputError) as refusal:
        admission.require_fit([job("wide", 7), job("huge", 8, memory=2e9)])
    assert refusal.value.cause == (
        "huge can never start: a trial needs 9 CPUs (1 for the learner and 1 for each of 8 "
        "workers) and 2.0 GB of memory, and Ray says that the cluster cannot grow to hold that."
    )
    assert "or params.buffer_size, or allow" in refusal.value.remedy
    assert "must state its `memory`" in refusal.value.remedy


def test_small_trials_do_not_overtake_a_large_one():
    admission, _ = cluster({"CPU": 4})
    large, small, running = job("large", 3), job("small"), job("running")
    assert admission.choose([large, small], [], [running]) is None
    assert admission.choose([large, small], [], []) is large


def test_one_that_waits_for_other_users_is_overtaken_only_for_a_while():
    admission, clock = cluster({"CPU": 8})
    large, small = job("large", 3), job("small")
    assert admission.choose([large], [], []) is large
    assert admission.choose([small], [large], []) is small
    clock.now += 61
    assert admission.choose([small], [large], []) is None
    assert admission.choose([small], [], [large]) is small


@pytest.mark.parametrize(
    "admission",
    [LocalAdmission(8, memory=10**10), cluster({"CPU": 8, "memory": 1e10})[0]],
    ids=["local", "cluster"],
)
def test_memory_limits_how_many_run(admission):
    a, b, c = (job(name, memory=4e9) for name in "abc")
    assert admission.choose([b], [], [a]) is b
    assert admission.choose([c], [b], [a]) is None
    assert admission.choose([c], [], [b]) is c


def test_a_local_trial_larger_than_the_free_memory_runs_alone():
    admission, large = LocalAdmission(8, memory=10**9), job("large", memory=4e9)
    assert admission.choose([large], [], [job("small")]) is None
    assert admission.choose([large], [], []) is large


def test_workers_need_their_memory_too():
    nodes, worker = Capacity([{"CPU": 8, "memory": 5e9}] * 2), {"CPU": 1, "memory": 2e9}
    learner = {"CPU": 1, "memory": 2e9}
    assert nodes.fits((learner, *[worker] * 3))
    assert not nodes.fits((learner, *[worker] * 4))
    assert "2.0 GB of memory for each of 4" in nodes.shortfall((learner, *[worker] * 4))[0]


def test_a_licence_limits_how_many_run():
    admission, _ = cluster({"CPU": 8, "sim": 2})
    a, b, c = (job(name, sim=1) for name in "abc")
    assert admission.choose([b], [], [a]) is b
    assert admission.choose([c], [], [a, b]) is None


def test_an_autoscaler_is_shown_demand_beyond_the_present_nodes():
    admission, clock = cluster({"CPU": 0}, growth=Growth())
    a, b, c = (job(name, 3) for name in "abc")
    assert admission.choose([a], [], []) is a
    clock.now += 600
    assert admission.choose([b], [a], []) is b
    # Once its nodes are there, a trial that has waited so long is not overtaken.
    admission.see([{"CPU": 0}, {"CPU": 4}])
    assert admission.choose([c], [a, b], []) is None
    assert admission.choose([c], [b], [a]) is c


def test_on_a_shrunken_cluster_what_fits_is_run_and_then_the_run_ends():
    admission, clock = cluster({"CPU": 2}, {"CPU": 2})
    large, small = job("large", 3), job("small")
    admission.see([{"CPU": 2}])
    assert admission.choose([large, small], [], []) is small
    clock.now += 1000
    assert admission.missing([large], [], [small]) == ""
    clock.now += 119
    assert admission.missing([large], [], []).startswith("a trial of large needs 4 CPUs")
    clock.now += 2
    with pytest.raises(RlsweepError, match=r"large needs 4 CPUs .* the cluster has 2"):
        admission.missing([large], [], [])


@pytest.mark.parametrize(("growth", "starting"), [(None, 1), (Growth(), 50)])
def test_a_busy_cluster_is_waited_for(growth, starting):
    admission, clock = cluster({"CPU": 4}, growth=growth)
    clock.now += 1e6
    assert admission.missing([], [job("large", 3)] * starting, []) == ""


def test_an_autoscaler_is_waited_for_while_it_delivers():
    admission, clock = cluster({"CPU": 0}, growth=Growth())
    admission.require_fit([large := job("large", 11)])
    clock.now += 1100
    admission.see([{"CPU": 0}, {"CPU": 4}])
    clock.now += 1100
    assert admission.missing([], [large], []).endswith("and the cluster has 4")
    clock.now += 101
    with pytest.raises(RlsweepError, match="No node has joined for 20 minutes"):
        admission.missing([], [large], [])


def test_the_wait_ends_as_soon_as_ray_can_say_never():
    admission, _ = cluster({"CPU": 0}, growth=(growth := Growth()))
    admission.require_fit([large := job("large", 11)])
    growth.most_cpus = 8
    with pytest.raises(InputError, match="cannot grow to hold that"):
        admission.missing([], [large], [])
