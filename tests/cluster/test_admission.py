from types import SimpleNamespace

import pytest

from rlsweep.errors import InputError, RlsweepError
from rlsweep.planning.memory import TrialMemory, Use
from rlsweep.sweep.driver.admission import Autoscaling, Capacity, ClusterAdmission, LocalAdmission

NO_GROWTH = Autoscaling()


def job(name, workers=0, cpus=1, **extras):
    bundles = ({"CPU": 1, **extras}, *[{"CPU": cpus}] * workers)
    memory = TrialMemory((Use("replay", "params.buffer_size", extras.get("memory", 0)),))
    return SimpleNamespace(trial=name, variant=name, bundles=bundles, memory=memory)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def cluster(head, *others, autoscaling=NO_GROWTH):
    clock = Clock()
    admission = ClusterAdmission("head:6379", autoscaling, clock)
    admission.see(head, others)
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


def test_growth_obeys_the_limit_of_each_type_and_the_overall_one():
    grown = Capacity(
        [{"CPU": 0}], Autoscaling([({"CPU": 8}, 2), ({"CPU": 2, "GPU": 1}, 5)], max_workers=3)
    )
    assert grown.fits(job("t", 17).bundles)
    assert not grown.fits(job("t", 18).bundles)
    # The learner's GPU node takes one of the two places.
    tight = Capacity([{"CPU": 0}], Autoscaling(grown.autoscaling.types, max_workers=2))
    assert tight.fits(job("t", 9, GPU=1).bundles)
    assert not tight.fits(job("t", 10, GPU=1).bundles)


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
    admission, _ = cluster({"CPU": 0}, autoscaling=Autoscaling([({"CPU": 4}, 2)], max_workers=2))
    a, b, c = (job(name, 3) for name in "abc")
    assert admission.choose([a], [], []) is a
    assert admission.choose([b], [a], []) is b
    assert admission.choose([c], [a, b], []) is None


def test_on_a_shrunken_cluster_what_fits_is_run_and_then_the_run_ends():
    admission, clock = cluster({"CPU": 2}, {"CPU": 2})
    large, small = job("large", 3), job("small")
    admission.see({"CPU": 2}, [])
    assert admission.choose([large, small], [], []) is small
    clock.now += 1000
    admission.require_progress([large], [], [small])
    clock.now += 119
    admission.require_progress([large], [], [])
    clock.now += 2
    with pytest.raises(RlsweepError, match=r"large needs 4 CPUs .* the cluster has 2"):
        admission.require_progress([large], [], [])


def test_a_busy_cluster_is_waited_for():
    admission, clock = cluster({"CPU": 4})
    clock.now += 1e6
    admission.require_progress([], [job("large", 3)], [])


def test_an_autoscaler_is_waited_for_while_it_delivers():
    admission, clock = cluster(
        {"CPU": 0}, autoscaling=Autoscaling([({"CPU": 4}, 3)], max_workers=3)
    )
    large = job("large", 11)
    clock.now += 1100
    admission.see({"CPU": 0}, [{"CPU": 4}])
    clock.now += 1100
    admission.require_progress([], [large], [])
    clock.now += 101
    with pytest.raises(RlsweepError, match="No node has joined for 20 minutes"):
        admission.require_progress([], [large], [])
