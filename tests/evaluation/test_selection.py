"""Whether to sample actions, and whether an earlier policy beats the last."""

import json

import gymnasium as gym
import numpy as np
import pytest
from markets import first_trial, trained
from typer.testing import CliRunner

import rlsweep
from rlsweep.cli.main import app
from rlsweep.errors import InputError
from rlsweep.evaluation.selection import episode_key, wins

pytestmark = pytest.mark.slow


class Alternate(gym.Env):
    """It shows nothing, and pays for each change of action: only a random policy scores."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, pays_for_change=True):
        self.pays_for_change = pays_for_change

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.last = 0, None
        return np.zeros(1, np.float32), {}

    def step(self, action):
        changed = self.t > 0 and action != self.last
        self.t, self.last = self.t + 1, action
        return (
            np.zeros(1, np.float32),
            float(changed == self.pays_for_change),
            self.t == 20,
            False,
            {},
        )


class Backtest(gym.Env):
    """Prices are a random walk, so no policy has an edge. The test split is one episode."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (3,)), gym.spaces.Discrete(2)

    def __init__(self, split="train"):
        self.split = split

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = self.np_random if self.split == "train" else np.random.default_rng(7)
        self.moves, self.t = rng.normal(size=24).astype(np.float32), 3
        return self.moves[:3], {}

    def step(self, action):
        reward, self.t = (2 * action - 1) * self.moves[self.t], self.t + 1
        return self.moves[self.t - 3 : self.t], float(reward), self.t == 24, False, {}


def player(returns, trajectories=None):
    keys = range(len(returns)) if trajectories is None else trajectories
    rows = [{"episode_return": r, "trajectory": t} for r, t in zip(returns, keys, strict=True)]
    return lambda episodes: [rows[n] for n in episodes]


@pytest.mark.parametrize(("gain", "least", "most"), [(0, 0.01, 0.06), (1, 0.9, 1)])
def test_luck_seldom_wins_and_a_real_gain_does(gain, least, most):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(1000, 2, 30))
    won = [wins(player(ours + gain), player(theirs), 10, 30) for ours, theirs in draws]
    assert least <= np.mean(won) <= most


def test_a_repeated_episode_is_evidence_only_on_the_training_env():
    ours, theirs = player([2.0] * 30, [0] * 30), player([1.0] * 30, [0] * 30)
    assert wins(ours, theirs, 10, 30)
    assert not wins(ours, theirs, 10, 30, held_out=True)


def test_held_out_episodes_that_chose_a_policy_do_not_confirm_it():
    ours, theirs = player([2.0, 2.1, 2.2] * 10, [0, 1, 2] * 10), player([1.0] * 30, [0, 1, 2] * 10)
    assert wins(ours, theirs, 10, 30, held_out=True)
    assert not wins(ours, theirs, 10, 30, True, [episode_key(row) for row in ours(range(3))])


@pytest.mark.parametrize("must_be_random", [True, False])
def test_a_policy_is_scored_and_loaded_as_it_plays_best(tmp_path, must_be_random):
    config = {"pays_for_change": must_be_random}
    more = {"evaluation__episodes": 5, "evaluation__final_episodes": 10}
    store = trained(tmp_path, env=f"{__file__}:Alternate", env_config=config, **more)
    [row] = rlsweep.load(tmp_path).trials.to_dict("records")
    assert row["greedy"] is not must_be_random
    assert row["final_return"] > 6 if must_be_random else row["final_return"] == 20
    curve = store.rows(first_trial(store), "evaluations").query("kind == 'periodic'")
    assert curve[curve["env_steps"] == 80]["episode_return"].mean() > 6

    act = rlsweep.load_policy(tmp_path)
    act.reset(seed=0)
    assert len({int(act(np.zeros(1))) for _ in range(30)}) == 1 + must_be_random
    assert len({int(act(np.zeros(1), sample=False)) for _ in range(30)}) == 1
    result = CliRunner().invoke(app, ["evaluate", str(tmp_path), "--format=json"])
    assert json.loads(result.stdout)[0]["mean_return"] > 6
    assert ("sampled actions" in result.stderr) is must_be_random


@pytest.mark.parametrize("held_out", [True, False])
def test_a_lucky_evaluation_does_not_replace_the_last_policy(tmp_path, held_out):
    more = {"evaluation__env_config": {"split": "test"}} if held_out else {}
    more |= {"evaluation__episodes": 1, "params__lr": 0.05}
    trained(tmp_path, env=f"{__file__}:Backtest", seeds=3, steps=200, **more)
    results = rlsweep.load(tmp_path)
    periodic = results.evaluations.query("kind == 'periodic'").groupby("trial")["episode_return"]
    assert (periodic.max() > periodic.last()).any()
    assert results.trials["best_env_steps"].tolist() == [200] * 3
    assert results.trials["best_return"].equals(results.trials["final_return"])


def test_an_earlier_policy_is_the_best_if_training_has_made_it_worse(tmp_path):
    """Training pays for action 1 and evaluation charges for it."""
    evaluation = {"evaluation__env_config": {"price": -1}, "evaluation__final_episodes": 20}
    more = {"env_config": {"choices": 0, "noisy": True}, "evaluation__greedy": True}
    trained(tmp_path, steps=200, params__lr=0.01, **evaluation, **more)
    [row] = rlsweep.load(tmp_path).trials.to_dict("records")
    assert row["best_env_steps"] < 200 and row["best_return"] > row["final_return"]
    said = [
        CliRunner().invoke(app, ["evaluate", str(tmp_path), *flags]).output
        for flags in ([], ["--all"], ["--checkpoint=last"])
    ]
    assert ["not held out" in " ".join(text.split()) for text in said] == [True, True, False]


def test_a_billion_episodes_are_refused(tmp_path):
    with pytest.raises(InputError, match="final_episodes must be at most 100,000"):
        trained(tmp_path, evaluation__final_episodes=1e9)
