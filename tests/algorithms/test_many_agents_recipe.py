"""The defaults that are derived for cooperation and for games."""

from pathlib import Path
from statistics import fmean

import pytest
from jobs import make_job

from rlsweep.envs.loading.random_play import random_play
from rlsweep.envs.seeds import Stream

TEAMS = Path(__file__).parents[1] / "data" / "teams.py"
MEET, DUEL = f"{TEAMS}:Meet", f"{TEAMS}:Duel"


def job_for(folder, env, **settings):
    settings = {"env": env, "algorithm": "ppo", "steps": 100_000} | settings
    return make_job(folder, settings, derive=True)


def test_random_play_tells_a_time_out_however_many_agents_it_ends(tmp_path):
    job = job_for(tmp_path, MEET)
    play = random_play(job.resolved, 24, None)
    assert (play.episodes, play.episode_length, play.terminated) == (6, 12, 0)
    assert job.settings.params.gamma == 0.95


def test_random_play_sees_the_rewards_and_ends_of_a_zero_sum_game(tmp_path):
    play = random_play(job_for(tmp_path, DUEL).resolved, 10, None)
    assert (play.steps, play.terminated, play.reward_std, play.reward_density) == (20, 20, 1, 0.5)


@pytest.mark.slow
def test_a_team_learns_on_defaults(trainer, tmp_path):
    engine = trainer.build(job_for(tmp_path, MEET, steps=12_000))
    engine.start(None)
    while engine.env_steps < 12_000:
        engine.run_round()
    rows = engine.score(engine.policy(), Stream.FINAL, range(30))
    # Standing still gets -12, and random play less.
    assert fmean(row["episode_return"] for row in rows) > -5
