import dataclasses
from itertools import pairwise

import numpy as np
import pytest

from rlsweep.envs.request import EnvFacts
from rlsweep.errors import InputError
from rlsweep.planning import cpus
from rlsweep.planning.engines import choose_engine
from rlsweep.planning.report_schedule import evaluation_steps
from rlsweep.planning.trials import plan_variant, running_order, trials_of
from rlsweep.spec.reading import read_experiment
from rlsweep.spec.settings import Evaluation

FACTS = EnvFacts("Toy-v0", "abc", "discrete", "Discrete(2)", 4, False, 475.0)


def variants(**settings):
    return read_experiment(
        {"env": "Toy-v0", "algorithm": "ppo", "steps": 1000, **settings}
    ).variants()


def planned(facts=FACTS, **settings):
    return [plan_variant(variant, facts, "fast") for variant in variants(**settings)]


def test_the_three_groups_of_the_workers_question():
    groups = {
        "one": {"workers": 1, "batch_scaling": "per_worker"},
        "grown": {"workers": 12, "batch_scaling": "per_worker"},
        "held": {"workers": 12, "num_envs": 12},
    }
    params = {"steps_per_round": 132, "minibatch_size": 33, "num_epochs": 4}
    batches = [
        dataclasses.astuple(p.batch) for p in planned(num_envs=1, params=params, groups=groups)
    ]
    assert batches == [(1, 132, 33, 16), (12, 1584, 396, 16), (12, 132, 33, 16)]


def test_a_round_is_rounded_up_and_envs_are_shared_unevenly():
    [variant] = planned(num_envs=7, params={"steps_per_round": 100})
    assert (variant.batch.steps_per_round, variant.batch.minibatch_size) == (105, 100)
    assert variant.batch.split_by_worker(3) == [range(3), range(3, 5), range(5, 7)]
    assert variant.batch.split_by_worker(0) == [range(7)]


def test_dqns_updates_do_not_drift():
    [variant] = planned(algorithm="dqn", params={"updates_per_step": 0.1})
    assert [variant.batch.updates_due(n, 1000) for n in (500, 1009, 1010, 10**9 + 1000)] == [
        0,
        0,
        1,
        10**8,
    ]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"workers": 5, "num_envs": 4}, "Set num_envs to 5"),
        ({"params": {"steps_per_round": 64, "minibatch_size": 65}}, "more than the 64 steps"),
        ({"algorithm": "dqn", "params": {"buffer_size": 10}}, "buffer_size is 10"),
        (
            {"algorithm": "dqn", "facts": dataclasses.replace(FACTS, action_kind="box")},
            "DQN needs Discrete",
        ),
    ],
)
def test_what_cannot_train_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        planned(**settings)


def first_id(**settings):
    return trials_of(planned(**settings))[0].id


def test_an_id_follows_what_shapes_training_and_nothing_else():
    same = [{"steps": 5}, {"name": "x"}, {"target_return": 1}, {"evaluation": False}, {"seeds": 9}]
    same += [
        {"resources": {"memory": "1GB"}},
        {"groups": {"a": {}}},
        {"engine": "fast"},
        {"record_info": "k"},
    ]
    assert {first_id(**change) for change in same} == {first_id()}
    other = [
        {},
        {"workers": 2, "batch_scaling": "per_worker"},
        {"seeds": [1]},
        {"params.lr": 0.5},
        {"engine": "stock"},
        {"num_envs": 2},
    ]
    other += [
        {"env_config": {"n": 1}},
        {"max_episode_steps": 9},
        {"wrappers": "W"},
        {"algorithm": "dqn"},
    ]
    other += [{"facts": dataclasses.replace(FACTS, source_hash="abd")}]
    assert len({first_id(**change) for change in other}) == len(other)


def test_variants_that_train_alike_still_get_their_own_trials():
    assert len({trial.id for trial in trials_of(planned(sweep={"steps": [10, 20]}))}) == 6


def test_auto_picks_one_engine_for_all():
    def choose(facts=FACTS, began=None, **settings):
        return choose_engine([(variant, facts) for variant in variants(**settings)], began)

    pixels = dataclasses.replace(FACTS, has_images=True)
    assert choose()[0] == "fast"
    assert choose(began="stock")[0] == "stock"
    assert choose(pixels)[0] == "fast"
    assert choose(groups={"a": {}, "b": {"rllib": {"use_kl_loss": True}}})[0] == "stock"
    for arguments, words in [
        ({"rllib": {"kl_coeff": 1}, "engine": "fast"}, "Set engine to auto or stock"),
        ({"rllib": {"kl_coeff": 1}, "began": "fast"}, "began on the fast engine"),
        ({"rllib": {"kl_coef": 1}}, "Did you mean kl_coeff"),
        ({"rllib": {"use_gae": False}}, "Choose from use_kl_loss"),
        ({"rllib": {"num_env_runners": 1}}, "Did you mean workers"),
        ({"rllib": {"model": {}}}, "Did you mean params.hiddens"),
        ({"rllib": {"kl_coeff": "high"}}, "cannot be 'high'"),
    ]:
        with pytest.raises(InputError, match=words):
            choose(**arguments)


def test_evaluations_fall_on_round_ends_and_do_not_depend_on_steps():
    assert evaluation_steps(1000, 300, Evaluation(every=400)) == [600, 900, 1200]
    short, long = (evaluation_steps(steps, 64, Evaluation()) for steps in (100_000, 10**7))
    assert short[:-1] == long[: len(short) - 1]
    assert len(short) > 10 and len(long) < 50


@pytest.mark.parametrize("cores", [1, 2, 3, 8])
@pytest.mark.parametrize("workers", [0, 1, 2, 3, 7, 12, 200])
def test_a_local_trial_always_fits(cores, workers):
    [variant] = variants(workers=workers, num_envs=200)
    amounts = [bundle["CPU"] for bundle in cpus.bundles(variant.settings, cores)]
    assert len(amounts) == workers + 1
    assert min(amounts) > 0
    assert sum(amounts) == pytest.approx(min(cores, max(1, workers)), abs=1e-3)
    assert sum(amounts) <= cores + 1e-9
    assert cpus.is_oversubscribed(variant.settings, cores) == (workers > cores)


def test_trials_that_compare_workers_do_not_share_cores():
    assert cpus.fair_concurrency(planned(sweep={"workers": [0, 1]}), 2) == 1
    assert cpus.fair_concurrency(planned(sweep={"params.lr": [1, 2]}), 2) is None


def test_the_order_favours_no_worker_count():
    trials = trials_of(planned(seeds=4, sweep={"workers": [0, 1, 4], "params.lr": [1, 2]}))
    order = running_order(trials)
    assert sorted(t.id for t in order) == sorted(t.id for t in trials)
    places = {
        v: [n for n, t in enumerate(order) if t.variant.name == v]
        for v in {t.variant.name for t in trials}
    }
    assert {np.mean(found) for found in places.values()} == {11.5}
    counts = [trial.variant.settings.workers for trial in order]
    assert sum(a != b for a, b in pairwise(counts)) == 4
