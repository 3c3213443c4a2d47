"""Beginning with a clone of demonstrations, and keeping it."""

import numpy as np
import pytest
from jobs import episodes_of, make_job
from trial_cases import DEMONSTRATORS

from rlsweep.algorithms.imitation import discounted_returns
from rlsweep.algorithms.rehearsal import episode_returns
from rlsweep.results.store import Store
from rlsweep.sampling.rollout import EpisodeEnd, Rollout


def rewarded(rewards, *endings):
    endings = [EpisodeEnd(*ending, None, None) for ending in endings]
    return Rollout(endings, None, None, np.array(rewards, float))


def test_a_truncated_episode_is_taken_to_go_on_paying():
    rollout = rewarded([[0], [4], [3], [1]], (1, 0, True), (3, 0, False))
    returns = discounted_returns(rollout, rollout.rewards[:, 0], gamma=0.5)
    assert returns.tolist() == [2, 4, 4, 2]


def test_an_episodes_return_spans_rounds():
    rollout = rewarded([[1, 10], [2, 20], [3, 30]], (0, 0, True), (1, 0, False))
    ended, going = episode_returns(rollout, np.array([5.0, 100.0]))
    assert (ended, going.tolist()) == ([6, 2], [3, 160])


@pytest.mark.parametrize(
    ("algorithm", "choices", "rule"),
    [
        *((name, 9, "side") for name in ("ppo", "dqn")),
        *((name, None, "lean") for name in ("ppo", "sac", "td3", "ddpg")),
    ],
)
def test_a_tightrope_is_crossed_only_with_demonstrations(
    trainer, tmp_path, algorithm, choices, rule
):
    settings = {"env": f"{DEMONSTRATORS}:Tightrope", "env_config": {"choices": choices}}
    settings |= {"algorithm": algorithm, "steps": 2500, "evaluation": {"every": 2500}}
    alone = make_job(tmp_path, settings, trial="alone")
    assert trainer.train(alone).summary.final_return == 0
    assert episodes_of(alone)["episode_return"].max() == 0
    helped = make_job(tmp_path, settings | {"demonstrations": f"{DEMONSTRATORS}:{rule}"})
    summary = trainer.train(helped).summary
    assert summary.gradient_steps > 0
    assert min(summary.clone_return, summary.final_return) > 0.9
    assert Store(tmp_path).rows("trial", "evaluations")["env_steps"].min() == 0


def test_cloning_ends_only_while_training_is_ahead_of_the_demonstrations(trainer, tmp_path):
    settings = {"env": f"{DEMONSTRATORS}:Tightrope", "env_config": {"choices": 2}, "num_envs": 1}
    settings |= {"algorithm": "dqn", "demonstrations": f"{DEMONSTRATORS}:side"}
    trainer.open(make_job(tmp_path, settings))
    agent = trainer.engine.agent

    def changes_weights(episode_return):
        before = agent.learner.save_arrays()["weights"]
        agent.gradient_steps += 8
        agent.rehearsal.clone(rewarded([[episode_return]] * 20, *((t, 0, True) for t in range(20))))
        after = agent.learner.save_arrays()["weights"]
        return any((before[name] != after[name]).any() for name in before)

    agent.learner.begin_round(0, 0)
    assert changes_weights(2)
    agent.gradient_steps = 10_000
    changes_weights(2)
    assert [changes_weights(score) for score in (2, 0, 2)] == [False, True, False]
