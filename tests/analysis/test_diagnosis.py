"""Each rule on a real, tiny training run. The page on rewards has the other two."""

import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from ruamel.yaml import YAML

import rlsweep
from rlsweep import api
from rlsweep.analysis import remedies
from rlsweep.analysis.diagnosis import problems
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults
from rlsweep.results.records import VariantRecord
from rlsweep.results.versions import open_sweeps

pytestmark = pytest.mark.slow

GOALS = Path(__file__).parents[1] / "data" / "goal_envs.py"
LOCK = f"{Path(__file__).parents[2] / 'envs' / 'lock.py'}:Lock"
SAC = {"algorithm": "sac", "params": {}}


class Quiz(gym.Env):
    """One step, which pays for naming the question. With `luck`, the answer does not matter."""

    def __init__(self, questions=6, answers=6, luck=False):
        self.observation_space = gym.spaces.Box(0, 1, (questions,), np.float32)
        self.action_space, self.luck = gym.spaces.Discrete(answers), luck
        self.cards = np.eye(questions, dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.question = self.np_random.integers(len(self.cards))
        return self.cards[self.question].copy(), {}

    def step(self, action):
        right = bool(self.np_random.random() < 0.5 if self.luck else action == self.question)
        return self.cards[self.question].copy(), float(right), True, False, {"is_success": right}


class Pedals(gym.Env):
    """Pays for pressing two of the pedals in turn, but does not show which came last."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.last = None
        return np.ones(1, np.float32), {}

    def step(self, action):
        reward, self.last = float({self.last, int(action)} == {0, 1}), int(action)
        return np.ones(1, np.float32), reward, False, False, {}


@pytest.fixture
def diagnose(tmp_path, monkeypatch):
    monkeypatch.setattr("rlsweep.report.page.write_report", lambda stored: "")

    def run(lr=0.01, **settings):
        params = {"steps_per_round": 128, "num_epochs": 4, "hiddens": [16], "lr": lr}
        experiment = {"env": Quiz, "algorithm": "ppo", "steps": 2560, "seeds": 1, "num_envs": 4}
        experiment["params"] = params | {"normalize_observations": False}
        rlsweep.run(experiment | settings, out=tmp_path, in_process=True)
        stored = open_sweeps([tmp_path])
        found = {f.kind: str(f) for f in problems(Table.of(stored))}
        # Format 1 stored no trends, so there they are worked out from the episodes.
        for trial, manifest in stored.manifests.items():
            assert manifest.summary.trends
            summary = manifest.summary.model_copy(update={"trends": None})
            stored.manifests[trial] = manifest.model_copy(update={"summary": summary})
        assert {f.kind: str(f) for f in problems(Table.of(stored))} == found
        return found

    return run


def test_a_run_that_learns_has_no_problem(diagnose):
    assert diagnose() == {}


def test_no_better_than_random(diagnose):
    assert list(diagnose(env_config={"luck": True}, lr=1e-4)) == ["no_better_than_random"]


def test_a_taxi_that_delivers_nobody_is_no_better_than_random(diagnose):
    [taxi] = [name for name in gym.registry if name.startswith("Taxi-")]
    found = diagnose(env=taxi, steps=8000, evaluation={"episodes": 1, "final_episodes": 5})
    assert "no better than a random policy" in found["no_better_than_random"]


def test_only_some_seeds_reach_the_target_on_identical_episodes(diagnose):
    one_question = {"questions": 1, "answers": 2}
    greedy = {"evaluation": {"greedy": True}, "target_return": 1}
    found = diagnose(env_config=one_question, lr=1e-9, steps=128, seeds=8, **greedy)
    assert re.search(r"target return, 1, in only [1-7] of 8 seeds", found["some_reached"])
    assert "identical_episodes" in found


@pytest.mark.parametrize(
    ("env", "size", "settings", "kind", "advice"),
    [
        ("Reach", 8, {}, "no_reward", "hindsight replay, with `algorithm: sac`"),
        ("Reach", 2, {"lr": 1e-9}, "no_better_than_random", "with `algorithm: sac`"),
        ("Reach", 8, SAC | {"params": {"hindsight": False}}, "no_reward", "hindsight: true`"),
        ("Stateful", 8, SAC, "no_reward", "which is off since compute_reward"),
    ],
)
def test_a_goal_env_is_pointed_to_hindsight(diagnose, env, size, settings, kind, advice):
    found = diagnose(env=f"{GOALS}:{env}", env_config={"size": size}, steps=640, **settings)
    assert advice in found[kind] and "make it a goal env" not in found[kind]


def test_a_schedule_that_outran_the_policy(diagnose):
    found = diagnose(env=LOCK, steps=640, curriculum={"digits": [[0, 1], [128, 10]]})
    assert "`curriculum.lessons`" in found["no_better_than_random"]


def test_collapse(diagnose):
    found = diagnose(lr=[[0, 0.01], [2560, 0.01], [2561, 30]], steps=5120, seeds=2)
    assert "`params.lr: [[0, 0.0033], [2560, 0.0033], [2561, 10.0]]`" in found["collapsed"]


def test_still_improving(diagnose):
    many = {"questions": 40, "answers": 20}
    assert "`steps: 10240`" in diagnose(env_config=many, lr=0.006, steps=5120)["still_improving"]


def test_greedy_far_below_training(diagnose):
    found = diagnose(env=Pedals, max_episode_steps=10, evaluation={"greedy": True})
    assert "evaluation.greedy: auto" in found["greedy_gap"]
    assert "no_better_than_random" not in found


def test_a_policy_that_was_scored_sampling_has_no_greedy_gap(diagnose):
    assert "greedy_gap" not in diagnose(env=Pedals, max_episode_steps=10)


def test_training_that_does_not_carry_over_to_the_evaluation_env(diagnose):
    found = diagnose(evaluation={"env_config": {"luck": True}})
    assert list(found) == ["no_transfer"] and "does not carry over" in found["no_transfer"]


def test_nothing_learned_is_not_blamed_on_the_evaluation_env(diagnose):
    luck = {"luck": True}
    found = diagnose(env_config=luck, lr=1e-4, evaluation={"max_episode_steps": 5})
    assert list(found) == ["no_better_than_random"]
    assert "Try `params.normalize_observations: true`;" in found["no_better_than_random"]


@pytest.mark.parametrize("lr", [1, 5])
def test_huge_updates_collapse_the_entropy(diagnose, lr):
    found = diagnose(lr=lr, env_config={"questions": 20, "answers": 20}, seeds=2, steps=5120)
    assert "entropy_coeff: 0.01" in found["entropy_collapsed"]
    assert "approx_kl" in found["large_updates"]


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "sac", "td3", "ddpg"])
def test_each_hint_is_a_setting_that_the_algorithm_takes(algorithm, tmp_path):
    env = "CartPole-v1" if algorithm == "dqn" else "Pendulum-v1"
    experiment = {"env": env, "algorithm": algorithm, "steps": 5000, "evaluation": {"greedy": True}}

    def settings(overrides):
        return api.prepare(experiment, overrides, tmp_path)[0].variants[0].settings

    before = settings({})
    record = VariantRecord.model_construct(
        settings=before.as_written(), algorithm=algorithm, steps=before.steps
    )
    result = VariantResults(record, [])
    for hint in (
        remedies.explore,
        remedies.smaller_updates,
        remedies.more_steps,
        remedies.greedy_gap,
        remedies.nothing_learned,
    ):
        for text in re.findall("`(.+?)`", hint(result)):
            assert settings(YAML(typ="safe").load(text)) != before
