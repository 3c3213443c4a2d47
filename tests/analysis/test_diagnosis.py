"""Each rule on a real, tiny training run. The page on rewards has the other two."""

import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from ruamel.yaml import YAML

import rlsweep
from rlsweep import running
from rlsweep.analysis import remedies
from rlsweep.analysis.briefs import brief
from rlsweep.analysis.diagnosis import problems
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults
from rlsweep.results.records import VariantRecord
from rlsweep.results.versions import open_sweeps

pytestmark = pytest.mark.slow

GOALS = Path(__file__).parents[1] / "data" / "goal_envs.py"
LOCK = f"{Path(__file__).parents[2] / 'envs' / 'lock.py'}:Lock"
MISLEADING = Path(__file__).parents[1] / "data" / "misleading.py"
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
        findings = problems(Table.of(stored))
        found = {f.kind: str(f) for f in findings}
        assert all(len(brief(f, named=False)) < 79 for f in findings)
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


@pytest.mark.parametrize(
    ("algorithm", "kind"), [("ppo", "flat_curve"), ("dqn", "no_better_than_random")]
)
def test_a_tiny_learning_rate_is_named(diagnose, algorithm, kind):
    """With PPO the untrained network's greedy actions beat random play."""
    found = diagnose(
        env="CartPole-v1", algorithm=algorithm, params={"lr": 1e-6}, steps=4000, seeds=3
    )
    assert list(found) == [kind] and ". Try a higher learning rate" in found[kind]


@pytest.mark.parametrize("limit", [{}, {"max_episode_steps": 60}])
def test_a_greedy_policy_that_loops(diagnose, limit):
    scoring = {"greedy": True, **limit}
    found = diagnose(env=f"{MISLEADING}:Corridor", max_episode_steps=40, evaluation=scoring)
    assert list(found) == ["loops"] and "`evaluation.greedy: auto`" in found["loops"]


def test_a_good_policy_under_a_shorter_time_limit_does_not_loop(diagnose):
    short = {"greedy": True, "max_episode_steps": 30}
    assert "loops" not in diagnose(env="CartPole-v1", params={}, steps=4000, evaluation=short)


@pytest.mark.parametrize(
    ("held_out", "kind"),
    [
        ({"evaluation": {"env_config": {"first": 8, "count": 99}}}, "no_transfer"),
        ({"evaluation": {"env_config": {"count": 16}, "final_episodes": 100}}, "overfitting"),
        ({"test": {"env_config": {"first": 8}}}, "test_gap"),
    ],
)
@pytest.mark.parametrize("seeds", [1, 3])
def test_answers_learned_by_heart_are_overfitting(diagnose, held_out, kind, seeds):
    found = diagnose(env=f"{MISLEADING}:Cards", seeds=seeds, **held_out)
    assert list(found) == [kind] and "overfitting" in found[kind]


def test_no_reward_on_an_env_without_options_gets_the_help_that_fits(diagnose):
    class Silent(Pedals):
        def step(self, action):
            return np.ones(1, np.float32), 0.0, False, False, {}

    found = diagnose(env=Silent, max_episode_steps=10, steps=256, params={"entropy_coeff": 0.05})
    assert "`params.entropy_coeff: 0.1`" in found["no_reward"]
    assert "goal" not in found["no_reward"]


@pytest.mark.parametrize(
    ("algorithm", "key", "now"),
    [
        ("ppo", "entropy_coeff", 0.05),
        ("ppo", "entropy_coeff", [[0, 0.2], [1000, 0]]),
        ("dqn", "epsilon", 0.5),
        ("dqn", "epsilon", [[0, 1], [900, 0.9], [1000, 0.05]]),
        ("dqn", "epsilon", [[0, 1], [1000, 0.1]]),
        ("dqn", "epsilon", [[0, 1], [5000, 0.05]]),
        ("sac", "noise_correlation", 0.95),
    ],
)
def test_more_exploration_is_at_no_step_less(algorithm, key, now):
    def levels(value):
        points = value if isinstance(value, list) else [[0, value]]
        return np.interp(range(1001), *zip(*points, strict=True))

    settings = {"params": {key: now}}
    record = VariantRecord.model_construct(settings=settings, algorithm=algorithm, steps=1000)
    [text] = re.findall("`(.+?)`", remedies.explore(VariantResults(record, [])))
    rise = levels(YAML(typ="safe").load(text)[f"params.{key}"]) - levels(now)
    assert rise.min() >= 0 and rise.max() > 0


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
        return running.prepare(experiment, overrides, tmp_path)[0].variants[0].settings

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
        for text in re.findall("`(.+?)`", str(hint(result))):
            assert settings(YAML(typ="safe").load(text)) != before
