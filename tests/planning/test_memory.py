"""The memory that is foreseen, and what is said and reserved because of it."""

import re
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from rlsweep import InputError, api, running
from rlsweep.envs.spaces import ObservationCodec
from rlsweep.planning.cpus import bundles
from rlsweep.planning.memory_estimate import trial_memory
from rlsweep.sweep import fit
from rlsweep.sweep.options import RunOptions, require_local_fit, run_notes

pytestmark = pytest.mark.slow

GB = 10**9
FLOATS, PIXELS = Box(-1, 1, (10_000,)), Box(0, 255, (84, 84, 4), np.uint8)
DQN = {"env": "CartPole-v1", "algorithm": "dqn", "steps": "1M"}


@pytest.fixture
def plan_for(tmp_path):
    def plan(space=FLOATS, overrides=None, **settings):
        found = running.prepare(DQN | settings, overrides, tmp_path)[0]
        codec = ObservationCodec.from_space(space)
        envs = {key: replace(env, observations=codec) for key, env in found.envs.items()}
        return replace(found, envs=envs)

    return plan


@pytest.fixture
def machine(monkeypatch):
    def has(total, free):
        monkeypatch.setattr(fit, "total_memory", lambda: total * GB)
        monkeypatch.setattr(fit, "free_memory", lambda: free * GB)
        monkeypatch.setattr(fit, "local_cores", lambda: 8)

    return has


def memory(plan):
    return fit.memory_of(plan, plan.variants[0])


@pytest.mark.parametrize(
    ("space", "settings", "size"),
    [
        (FLOATS, {}, 4e9),
        (FLOATS, {"steps": "50k"}, 2e9),
        (PIXELS, {}, 2.82e9),
        (Discrete(100_000), {}, 0.13e9),
        (Discrete(100_000), {"engine": "stock"}, 40e9),
    ],
)
def test_a_checkpoint_holds_the_rows_that_were_filled(plan_for, space, settings, size):
    assert memory(plan_for(space, **settings)).checkpoint == pytest.approx(size, rel=0.05)


def test_the_checkpoint_of_a_real_trial_is_foreseen(tmp_path):
    params = {"hiddens": [256, 256], "learning_starts": 3900}
    experiment = DQN | {"steps": 4000, "seeds": 1, "params": params}
    experiment["evaluation"] = {"every": 2000, "episodes": 1, "final_episodes": 1}
    plan, _ = running.prepare(experiment, None, tmp_path)
    api.run(experiment, out=tmp_path, in_process=True)
    [file] = tmp_path.glob("trials/*/checkpoint-*")
    assert memory(plan).checkpoint == pytest.approx(file.stat().st_size, rel=0.1)


def test_each_process_holds_its_share_of_the_envs(plan_for):
    plan = plan_for(Discrete(2), workers=4, evaluation=False)
    found = trial_memory(plan.variants[0], plan.resolved(plan.variants[0]), GB)
    assert (found.worker // GB, found.learner // GB, found.largest.setting) == (4, 0, "num_envs")


@pytest.mark.parametrize(
    ("settings", "setting"),
    [
        ({}, "params.buffer_size"),
        ({"algorithm": "ppo", "params": {"steps_per_round": "100k"}}, "params.steps_per_round"),
        ({"steps": 1000, "params": {"minibatch_size": "30k"}}, "params.minibatch_size"),
        ({"steps": 1000, "workers": 64, "num_envs": 64}, "workers"),
    ],
)
def test_a_refusal_gives_a_value_that_fits(plan_for, machine, settings, setting):
    machine(total=4, free=4)
    with pytest.raises(InputError, match=r"this machine allows 4\.0 GB") as refusal:
        require_local_fit(plan_for(**settings))
    [flag] = re.findall(rf"--set ({setting}=\d+)", refusal.value.remedy)
    assert fit.trials_in_memory(memory(plan_for(overrides=[flag], **settings))) == 1


def test_a_buffer_that_cannot_be_allocated_is_refused_however_little_is_filled(plan_for):
    with pytest.raises(InputError, match=r"--set params\.buffer_size=1000 "):
        require_local_fit(plan_for(steps=1000, params={"buffer_size": 10**13}))


@pytest.mark.parametrize(
    ("free", "said"), [(3, "it will run alone"), (11, "such trials run 2 at a time"), (60, None)]
)
def test_a_run_says_when_memory_holds_trials_back(plan_for, machine, free, said):
    machine(total=64, free=free)
    require_local_fit(plan := plan_for())
    notes = run_notes(plan, RunOptions())
    assert said in notes[0] if said else not notes


def test_stated_memory_replaces_the_estimate_unless_the_arrays_exceed_it(plan_for):
    assert memory(plan_for(resources={"memory": "9GB"})).total == 9 * GB
    assert memory(plan_for(resources={"memory": "1GB"})).total > 4 * GB


def test_a_cluster_reserves_large_memory_and_one_gpu(plan_for):
    def reserved(plan):
        return bundles(plan.variants[0].settings, None, memory(plan))

    assert reserved(plan_for(Discrete(2), workers=1)) == ({"CPU": 1}, {"CPU": 1})
    plan = plan_for(resources={"gpus": 2})
    assert reserved(plan) == ({"CPU": 1, "GPU": 1, "memory": memory(plan).total},)
    assert "only one is reserved" in run_notes(plan, RunOptions("head:6379"))[0]
