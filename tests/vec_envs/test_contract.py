"""The same toy env through every adapter must give the same rollouts, scores and faults."""

import sys
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from rlsweep.envs.adapters.choice import block_sizes, vec_envs
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Sampler
from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.importer import unload
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream
from rlsweep.errors import InputError, TrialError
from rlsweep.evaluation.scoring import score
from rlsweep.networks.description import Dense, Network
from rlsweep.networks.policy import EpsilonGreedy, NumpyPolicy
from rlsweep.sampling.normalizers import RewardScaler
from rlsweep.training.worker import Assignment, RolloutWorker

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"
ADAPTERS = {
    "copies": ("single", {}),
    "next-step": ("vector", {"mode": "NextStep"}),
    "same-step": ("vector", {"mode": "SameStep"}),
    "no-autoreset": ("vector", {"mode": "Disabled"}),
    "list-infos": ("vector", {"mode": "SameStep", "listed": True}),
    "undeclared-next-step": ("undeclared", {"mode": "NextStep"}),
    "undeclared-same-step": ("undeclared", {"mode": "SameStep"}),
    "agents": ("agents", {}),
    "agents-in-turns": ("Turns", {}),
    "agents-of-rllib": ("Dicts", {}),
    "python": ("single", {}),
    "agents-in-python": ("agents", {}),
    "agents-in-turns-in-python": ("Turns", {}),
}
STEPS, ROUNDS, ENVS = 6, 8, 2


def request(factory, **settings):
    return EnvRequest(f"stairs.py:{factory}", DATA, **settings)


@pytest.fixture(autouse=True, scope="module")
def forget_envs():
    yield
    unload()


def resolved(adapter, **config):
    env = loaded(adapter)
    return replace(env, factory=replace(env.factory, config=env.factory.config | config))


@cache
def loaded(adapter):
    factory, own = ADAPTERS[adapter]
    recorded = {"record_info": ("paid", "height"), "info_reductions": {"paid": "sum"}}
    python = {"env_python": sys.executable} if "python" in adapter else {}
    return resolve(request(factory, config=own, **recorded, **python))


def highest_legal(env):
    layer = Dense(np.zeros((3, env.observations.size), np.float32), np.float32([0, 1, 2]))
    return NumpyPolicy(Network(env.observations, (layer,), "tanh"), EpsilonGreedy(env.actions))


def rollouts(env, rounds=ROUNDS, resume_at=None):
    worker, found = RolloutWorker(), []

    def start(saved):
        assert worker.start(Assignment(env, env, 0, 30, 0, range(ENVS), 0, saved)) == []

    try:
        start(None)
        for number in range(rounds):
            if number == resume_at:
                start(worker.save_episodes())
            found.append(worker.sample(highest_legal(env), np.ones((STEPS, ENVS))))
    finally:
        worker.close_envs()
    return found


def transitions(rollout, last_masks):
    next_obs, (terminated, done) = rollout.observations[1:].copy(), rollout.flags()
    records = {}
    for end in rollout.endings:
        next_obs[end.t, end.env_index] = end.observation
        next_obs[end.t, end.env_index, -3:] *= last_masks or not end.record
        records |= {(end.t, end.env_index): end.record} if end.record else {}
    arrays = rollout.observations[:-1], rollout.actions, rollout.rewards, next_obs, terminated
    return [array.tolist() for array in arrays], records, done


@pytest.mark.parametrize("limit", [3, 20], ids=["truncated", "terminated"])
@pytest.mark.parametrize("adapter", ADAPTERS)
def test_rollouts_and_scores_are_those_of_copies(adapter, limit):
    env, copies = resolved(adapter, limit=limit), resolved("copies", limit=limit)
    # An env that has been reset already cannot be asked for its last observation's mask.
    last_masks = ADAPTERS[adapter][1].get("mode") != "SameStep"
    for ours, theirs in zip(rollouts(env, resume_at=3), rollouts(copies), strict=True):
        *found, done = transitions(ours, last_masks)
        *expected, expected_done = transitions(theirs, last_masks)
        assert found == expected
        # Agents take turns in a column, so there a trajectory is also closed where sampling paused.
        assert (
            (done >= expected_done).all() if "agents" in adapter else (done == expected_done).all()
        )
    with closing(SeededEnv(env, 0, Stream.FINAL, 0)) as opened:
        [row] = score(highest_legal(env), opened, [0])
    del row["trajectory"]
    length, height, total = (3, 5, 2 + 3 + 5) if limit == 3 else (5, 8, 2 + 3 + 5 + 6 + 8)
    assert row == {
        "episode_return": total,
        "episode_length": length,
        "paid": length,
        "height": height,
    }


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_a_policy_can_see_each_row_as_the_env_gave_it(adapter):
    env = resolved(adapter, limit=3)
    [block] = block_sizes(env, range(1)).values()
    with closing(SeededEnv(env, 0, Stream.TRAIN, 0, block=block)) as opened:
        [rows], seen = vec_envs([opened]), []
        for step in Sampler(rows).run(lambda step: np.zeros(len(step.ids), int)):
            seen += [rows.raw(row).obs["t"].item() for row in np.flatnonzero(step.acts)]
            if len(seen) == 7:
                break
    assert seen == [0, 1, 2, 0, 1, 2, 0]


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", "step.* raised ZeroDivisionError"), ("nan", "the reward .*is nan")],
)
@pytest.mark.parametrize("adapter", ["copies", "next-step", "agents", "agents-of-rllib", "python"])
def test_a_fault_is_named(adapter, fault, message):
    with pytest.raises(TrialError, match=rf"(?s){message}.*env 0, episode 0, step 2"):
        rollouts(resolved(adapter, fault=fault))


@pytest.mark.parametrize("adapter", ["next-step", "same-step"])
def test_rewards_are_scaled_as_those_of_copies(adapter):
    def divisor(env):
        scaler = RewardScaler(ENVS, 0.99)
        for rollout in rollouts(env):
            scaler.observe(rollout.rewards.T.tolist(), rollout.flags()[1].T.tolist())
        return scaler.divisor

    assert divisor(resolved(adapter)) == divisor(resolved("copies"))


@pytest.mark.parametrize("pays", [True, False], ids=["paid", "unpaid"])
@pytest.mark.parametrize("start", ["fixed", "random"])
def test_an_env_that_resets_at_once_without_a_word_keeps_its_first_steps(pays, start):
    env = resolve(request("Silent", config={"pays": pays, "random_start": start == "random"}))
    [rollout] = rollouts(env, 1)
    records = [
        (end.record["episode_length"], end.record["episode_return"]) for end in rollout.endings
    ]
    assert records == [(3, 2.0 * pays)] * 4
    # It gives no last observation, so the one before stands in, and never the next episode's first.
    assert [end.observation[0] for end in rollout.endings] == [2] * 4


def test_an_env_with_longer_episodes_does_not_fall_ever_further_behind():
    worker, env = RolloutWorker(), resolve(request("uneven"))
    worker.start(Assignment(env, env, 0, 30, 0, range(ENVS), 0, None))
    for _ in range(20):
        worker.sample(highest_legal(env), np.ones((50, ENVS)))
    queued = worker.save_episodes()[0]["log"][0]["rows"]
    worker.close_envs()
    assert len(queued) < 50


def test_a_vector_wrappers_mask_is_obeyed():
    [rollout] = rollouts(resolve(request("masked_outside")), 1)
    assert not rollout.actions.any()


def test_an_agent_that_comes_back_counts_once():
    assert check_env(request("Respawn")).random_return == (-6 - 15) / 2


def test_an_agents_wrong_observation_is_named_with_its_line():
    with pytest.raises(
        InputError, match=r"for agent 'a', observation is .* holds numbers"
    ) as caught:
        check_env(request("Mislabelled"))
    assert "stairs.py:" in caught.value.place and caught.value.remedy


@pytest.mark.parametrize(
    ("how", "message"),
    [("drops", "Meddler steps the env on its own"), ("resets", "Meddler resets"), ("sums", None)],
)
def test_a_wrapper_that_loses_agents_steps_is_named(how, message):
    warnings = check_env(request("meddled", config={"how": how})).warnings
    assert [message in warning for warning in warnings] == [True] * bool(message)


def test_a_wrapper_that_makes_each_life_an_episode_is_named():
    stack = "gymnasium.wrappers:FrameStackObservation", {"stack_size": 2}
    [warning] = check_env(request("Stairs", wrappers=(("stairs.py:PerLife", {}), stack))).warnings
    assert "PerLife ends" in warning and "per life" in warning and "FrameStack" not in warning
