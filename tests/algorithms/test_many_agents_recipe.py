"""The defaults that are derived for cooperation and for games."""

from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
from jobs import make_job

from rlsweep.algorithms.base import TaskFacts
from rlsweep.algorithms.ppo.recipe import derive
from rlsweep.envs.loading.random_play import random_play
from rlsweep.envs.request import RandomPlay
from rlsweep.envs.seeds import Stream
from rlsweep.sampling.rollout import EpisodeEnd, Rollout
from rlsweep.values import value_at

TEAMS = Path(__file__).parents[1] / "data" / "teams.py"
MEET, DUEL = f"{TEAMS}:Meet", f"{TEAMS}:Duel"
TIC_TAC_TOE = f"{Path(__file__).parents[2]}/envs/tic_tac_toe.py:TicTacToe"


def job_for(folder, env, seed=0, **settings):
    settings = {"env": env, "algorithm": "ppo", "steps": 100_000} | settings
    return make_job(folder, settings, seed=seed, derive=True)


def test_random_play_tells_a_time_out_however_many_agents_it_ends(tmp_path):
    job = job_for(tmp_path, MEET)
    play = random_play(job.resolved, 24, None)
    assert (play.episodes, play.episode_length, play.terminated) == (6, 12, 0)
    assert job.settings.params.gamma == 0.95


def test_random_play_sees_the_rewards_and_ends_of_a_zero_sum_game(tmp_path):
    play = random_play(job_for(tmp_path, DUEL).resolved, 300, None)
    assert (play.steps, play.terminated, play.episode_length) == (600, 600, 1)
    assert play.reward_density == pytest.approx(2 / 3, abs=0.1)


def test_a_team_gets_no_games_defaults(tmp_path):
    params = job_for(tmp_path, MEET).settings.params
    assert (params.entropy_coeff, params.magnet, params.num_epochs) == (0, 0, 10)


def test_a_board_game_explores_throughout_with_a_larger_network(tmp_path):
    params = job_for(tmp_path, TIC_TAC_TOE).settings.params
    assert (params.entropy_coeff, params.magnet) == (0.3, 0)
    assert (params.hiddens, params.activation) == ((128, 128), "relu")


def test_with_hidden_moves_the_bonus_and_the_steps_shrink(tmp_path):
    params = job_for(tmp_path, DUEL).settings.params
    for schedule in params.entropy_coeff, params.lr:
        assert value_at(schedule, 0) > 2 * value_at(schedule, 100_000) > 0


def test_the_entropy_bonus_is_less_in_a_long_game_and_absent_for_box_actions():
    def bonus(moves, continuous=0):
        play, actions = RandomPlay(1000, 1, moves, 1), SimpleNamespace(continuous=continuous)
        task = TaskFacts(10**6, None, actions, "many_agents", None, lambda: play, None, True, True)
        found = derive(task).get("params.entropy_coeff")
        return found and found.value

    assert [bonus(3), bonus(10), bonus(40), bonus(None)] == [0.3, 0.3, 0.15, 0.042]
    assert bonus(3, continuous=1) is None


def throws(agent, env_steps, payoffs):
    """A round of a one-move game against itself, which is quicker than stepping its env."""
    policy, batch = agent.policy(env_steps), agent.task.batch
    steps, envs = batch.steps_per_env, batch.num_envs
    seen = policy.observations.encode(0)
    noise = policy.noise(agent.action_rng, steps * envs)
    actions, outputs, _ = policy.act(np.tile(seen, (len(noise), 1)), noise)
    actions = actions.reshape(steps, envs)
    endings = [EpisodeEnd(t, env, True, seen, None) for t, env in np.ndindex(steps, envs)]
    rewards = payoffs[actions, actions[:, ::-1]].astype(float)
    log_probs = policy.log_probs([outputs], actions).reshape(steps, envs)
    return Rollout(endings, np.tile(seen, (steps + 1, envs, 1)), actions, rewards, log_probs)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("rock", "equilibrium"), [(1, [1 / 3] * 3), (3, [0.2, 0.6, 0.2])])
def test_rock_paper_scissors_settles_on_defaults(trainer, tmp_path, rock, equilibrium, seed):
    agent = trainer.build(job := job_for(tmp_path, DUEL, seed)).agent
    payoffs = np.array([[0, -1, rock], [1, 0, -1], [-rock, 1, 0]])
    for env_steps in range(0, job.settings.steps, job.batch.steps_per_round):
        agent.learn(rollout := throws(agent, env_steps, payoffs), env_steps)
    shares = np.bincount(rollout.actions.ravel(), minlength=3) / rollout.actions.size
    assert shares == pytest.approx(equilibrium, abs=0.1)


@pytest.mark.slow
def test_a_team_learns_on_defaults(trainer, tmp_path):
    engine = trainer.build(job_for(tmp_path, MEET, steps=12_000))
    engine.start(None)
    while engine.env_steps < 12_000:
        engine.run_round()
    rows = engine.score(engine.policy(), Stream.FINAL, range(30))
    # Standing still gets -12, and random play less.
    assert fmean(row["episode_return"] for row in rows) > -5
