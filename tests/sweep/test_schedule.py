"""The forecast's simulation, on schedules that are worked out by hand."""

import math
from dataclasses import replace

import pytest
from markets import BASE, trained

from rlsweep import InputError, running
from rlsweep.sweep.forecast import durations
from rlsweep.sweep.forecast.measuring import Cost, Machine
from rlsweep.sweep.forecast.nodes import NodeGroup
from rlsweep.sweep.forecast.schedule import Booking, makespan_s, trials_at_once
from rlsweep.sweep.forecast.simulation import Simulation
from rlsweep.sweep.forecast.work import work_of
from rlsweep.text.checks import workers_advice
from rlsweep.training.pace import Pace

CARTPOLE = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000, "seeds": 1}
CARTPOLE |= {"evaluation": False, "num_envs": 4}
CARTPOLE |= {"params": {"steps_per_round": 100, "minibatch_size": 100}}
EIGHT_CPUS = NodeGroup({"CPU": 8}, 3)


def pairs(*seconds):
    return [Booking(each, at_once=2) for each in seconds]


@pytest.mark.parametrize(
    ("waves", "options", "seconds"),
    [
        ([], {}, 0),
        ([pairs(1, 1, 4)], {}, 5),
        ([pairs(4, 1, 1)], {}, 4),
        ([pairs(4), pairs(1, 1)], {}, 5),
        ([pairs(4, 1, 1)], {"most": 1}, 6),
        # The last may not overtake the one that waits for the whole machine.
        ([[*pairs(4), Booking(2, at_once=1), *pairs(1)]], {}, 7),
        # Only the first two start a process, even across waves.
        ([pairs(1, 1, 1, 1), pairs(1, 1)], {"process_s": 10}, 13),
        ([[Booking(1, 1, shape) for shape in "aaba"]], {"process_s": 10}, 34),
        ([[Booking(3, math.inf)] * 5], {"gap_s": 0.5}, 5),
    ],
)
def test_the_makespan(waves, options, seconds):
    assert makespan_s(waves, **options) == seconds


@pytest.mark.parametrize(
    ("learner", "workers", "node", "nodes", "trials"),
    [
        ({}, [], {}, 3, 24),
        ({}, [{"CPU": 1}] * 4, {}, 3, 4),
        ({}, [{"CPU": 1}] * 11, {}, 1, 0),
        ({}, [{"CPU": 5}] * 2, {}, 3, 1),
        ({"memory": 6}, [], {"memory": 16}, 3, 6),
        ({"memory": 6}, [], {}, 3, 24),
        ({"GPU": 0.25}, [], {"GPU": 1}, 3, 12),
        ({"GPU": 0.25}, [], {}, 3, 0),
    ],
)
def test_the_trials_that_nodes_hold(learner, workers, node, nodes, trials):
    assert trials_at_once(({"CPU": 1} | learner, *workers), {"CPU": 8} | node, nodes) == trials


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    plan = running.prepare(CARTPOLE, None, tmp_path_factory.mktemp("out"))[0].checked()
    return replace(plan.check(plan.variants[0]), build_s=0, check_s=0, env_bytes=0)


@pytest.fixture
def prepared(tmp_path, report):
    """By default a trial takes 100 s, all of it in the env, and nothing else takes any time."""

    def prepare(cores=2, step_s=0.1, waits=True, update_s=0, start_s=0, memory=1e12, **settings):
        plan = running.prepare(CARTPOLE | settings, None, tmp_path)[0]
        work, env = work_of(plan, None), replace(report, step_cost_s=step_s, step_waits=waits)
        cost = Cost(Pace(step_s, update_s, step_s), env, env, env)
        return plan, work, Machine(cores, memory, start_s, {v.name: cost for v in work.variants})

    return prepare


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ({"seeds": 4}, 200),
        ({"seeds": 3}, 200),
        ({"seeds": 4, "cores": 8}, 100),
        ({"seeds": 4, "memory": 1}, 400),
        ({"seeds": 4, "resources": {"custom": {"licence": 1}}}, 400),
        # Trials that compare worker counts run alone.
        ({"seeds": 2, "sweep": {"workers": [0, 1]}}, 400),
        # Four workers wait side by side, but compute on two cores.
        ({"workers": 4}, 25),
        ({"workers": 4, "waits": False}, 50),
    ],
)
def test_a_sweep_on_this_machine(prepared, settings, seconds):
    assert Simulation(*prepared(**settings)).here() == pytest.approx([seconds] * 3)


def test_baselines_and_the_test_env_count(prepared):
    def longest_s(**settings):
        found = prepared(cores=1, seeds=2, evaluation={"final_episodes": 10}, **settings)
        return Simulation(*found).here().most_s

    # The rule and random play on two envs, and the trials on one.
    both = longest_s(baselines={"left": lambda observation: 0}, test=True)
    assert both - longest_s() == pytest.approx(5 * 2 * 10 * 500 * 0.1)


def test_auto_seeds_take_from_the_first_wave_to_all_of_them(prepared):
    found = prepared(cores=4, seeds={"min": 4, "max": 9}, sweep={"params.lr": [1e-3, 1e-4]})
    # Waves of 8, 4 and 6 trials.
    assert Simulation(*found).here() == pytest.approx((200, None, 500))


def test_a_search_takes_from_thinning_at_each_rung_to_none(prepared):
    space = {"params.lr": {"log_uniform": [1e-4, 1e-2]}}
    search = {"candidates": 9, "space": space, "confirm": {"top": 1, "seeds": 2}}
    found = prepared(cores=1, steps=900, search=search | {"objective": "train_return"})
    thinned, whole, confirmation = 9 * 10 + 3 * 20 + 60, 9 * 90, 4 * 90
    expected = thinned + confirmation, None, whole + confirmation
    assert Simulation(*found).here() == pytest.approx(expected)


def test_nodes_stop_helping_once_every_trial_has_room(prepared):
    simulation = Simulation(*prepared(seeds=20))
    times_s = [simulation.on(EIGHT_CPUS, nodes).likely_s for nodes in (1, 2, 3, 30)]
    assert times_s == pytest.approx([300, 200, 100, 100])
    assert simulation.useful_sizes(EIGHT_CPUS) == (1, 3)
    assert Simulation(*prepared(seeds=20), max_concurrent=7).useful_sizes(EIGHT_CPUS) == (1, 1)


def test_a_trial_may_span_nodes_and_its_learner_has_a_cpu(prepared):
    simulation = Simulation(*prepared(seeds=2, workers=4))
    assert simulation.useful_sizes(NodeGroup({"CPU": 2}, 1)) == (3, 5)
    assert Simulation(*prepared(workers=4)).useful_sizes(NodeGroup({"CPU": 1}, 1)) == (5, 5)
    with pytest.raises(InputError, match=r"could never start.*needs 5 CPUs.*has 4"):
        simulation.best([NodeGroup({"CPU": 2}, 2)])


def test_the_nodes_that_count_are_those_that_hold_most_trials(prepared):
    gpu = NodeGroup({"CPU": 4, "GPU": 1}, 1, "gpu")
    assert Simulation(*prepared()).best([gpu, EIGHT_CPUS]) == EIGHT_CPUS
    assert Simulation(*prepared(resources={"gpus": 0.5})).best([EIGHT_CPUS, gpu]) == gpu


def test_starting_trials_one_by_one_limits_a_large_sweep(prepared):
    limit = Simulation(*prepared(seeds=1000, step_s=1e-6, start_s=1)).limit()
    assert limit.longest_s < 1 < limit.launch_s == pytest.approx(1000 * durations.LAUNCH_STARTS)
    assert limit.time.likely_s > limit.launch_s


@pytest.mark.slow
def test_only_what_a_folder_lacks_is_work(tmp_path):
    trained(tmp_path)

    def left(**settings):
        [wave] = work_of(*running.prepare(BASE | settings, None, tmp_path)).most
        return [task.steps for task in wave]

    assert left() == []
    assert left(seeds=2, steps=120) == [range(80, 120), range(120)]


@pytest.mark.parametrize(
    ("step_s", "waits", "settings", "trials", "cores", "advice"),
    [
        (2e-6, False, {}, 1, 2, "not needed"),
        (1e-3, False, {}, 1, 4, "worth adding: 4 should"),
        (1e-3, False, {}, 4, 4, "4 should make a trial about"),
        (1e-3, False, {}, 1, 1, "no speed-up on this machine's one core"),
        (5e-3, True, {}, 4, 1, "worth adding: 4 should"),
        (5e-3, True, {"num_envs": 1}, 1, 4, "no speed-up with num_envs: 1"),
    ],
)
def test_the_advice_on_workers(prepared, step_s, waits, settings, trials, cores, advice):
    plan, _, machine = prepared(cores, step_s, waits, update_s=3e-4, **settings)
    assert workers_advice(plan.variants[0], trials, machine).startswith(advice)
