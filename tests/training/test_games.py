"""Self-play, and an Agent for each role."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from jobs import TOYS, assert_same_trial, episodes_of, make_job, policy_of
from trial_cases import GAMES, game, ppo

from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.networks.policy_file import read_policy, read_training_arrays, write_policy
from rlsweep.planning.start import StartPolicy
from rlsweep.results.store import Store

PPO = {"steps_per_round": 256, "minibatch_size": 64, "num_epochs": 4, "lr": 3e-3}
DQN = {"learning_starts": 200, "epsilon": 0.3, "lr": 3e-3, "target_update_steps": 200}
DQN |= {"hiddens": [32], "updates_per_step": 0.25, "minibatch_size": 32}


def job_for(folder, env, algorithm, steps, seed=0, **settings):
    params = {"ppo": PPO, "dqn": DQN}[algorithm] | settings.pop("params", {})
    settings |= {"algorithm": algorithm, "steps": steps, "num_envs": 4, "evaluation": False}
    return make_job(folder, env | settings | {"params": params}, seed=seed)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_self_play_finds_every_winning_move_of_nim(trainer, tmp_path, algorithm):
    pool = {"snapshot_every": 1000}
    trainer.train(job := job_for(tmp_path, game("Nim"), algorithm, 10_000, self_play=pool))
    policy = LoadedPolicy(read_policy(policy_of(job)))
    for heap in (heap for heap in range(1, 12) if heap % 4):
        seen = {"observation": heap, "action_mask": np.arange(3) < heap}
        assert policy(seen, sample=False) + 1 == heap % 4
    games = episodes_of(job)
    assert set(zip(games["side"], games["opponent"], strict=True)) == {
        (side, opponent) for side in ("first", "second") for opponent in ("latest", "past")
    }
    own = np.where(games["side"] == "first", games["return.first"], games["return.second"])
    assert (games["episode_return"] == own).all()
    assert (games["outcome"] == np.where(own > 0, "win", "loss")).all()


@pytest.mark.parametrize(("share", "rows_a_game"), [(1, 2), (0, 1)])
def test_a_past_policys_moves_are_not_learned_from(trainer, tmp_path, share, rows_a_game):
    env, pool = game("RockPaperScissors"), {"latest_share": share}
    trainer.train(job := job_for(tmp_path, env, "ppo", 512, self_play=pool))
    assert len(episodes_of(job)) == 512 // rows_a_game


@pytest.mark.parametrize(("algorithm", "rivals"), [("ppo", False), ("ppo", True), ("dqn", False)])
def test_each_role_learns_its_own_task(trainer, tmp_path, algorithm, rivals):
    env = game("Quiz", rivals=rivals, continuous=algorithm == "ppo")
    steps = 16_000 if rivals else 8000  # Half of the games are against past policies.
    trainer.train(job := job_for(tmp_path, env, algorithm, steps, params={"gamma": 0}))
    policy = read_policy(policy_of(job))
    namer, pointer = (LoadedPolicy(policy.for_agent(name)) for name in ("namer_1", "pointer_0"))
    assert [namer(colour, sample=False) for colour in range(4)] == [0, 1, 2, 3]
    targets = np.float32([[0.6, -0.6], [-0.6, 0.6]])
    wanted = targets if algorithm == "ppo" else [0, 1]
    np.testing.assert_allclose(pointer(targets, sample=False), wanted, atol=0.3)
    last = Store(job.location).rows(job.trial, "iterations").iloc[-1]
    each = [last[f"grad_norm.{role}"] for role in policy.policies]
    assert last["grad_norm"] == pytest.approx(np.mean(each)) != each[0]


def test_each_role_starts_from_its_own_stored_policy(trainer, tmp_path):
    trainer.train(source := job_for(tmp_path, game("Quiz"), "ppo", 256))
    stored = policy_of(source)
    run = trainer.open(replace(source, trial="next", seed=1, start=StartPolicy(stored, 0)))
    assert {"0/normalizer.mean", "1/log_std"} <= read_training_arrays(stored).keys()
    assert run._policy_file() == stored


def test_a_users_network_plays_each_role_and_resumes_exactly(trainer, tmp_path):
    network = {"network": f"{Path(__file__).with_name('user_modules.py')}:Flat", "steps": 420}
    for name, env in {"turns": game("Nim"), "roles": game("Quiz", rivals=True)}.items():
        case = GAMES["self-play"] | ppo(env, normalize_observations=False) | network
        case["record_info"] = []
        whole, broken = (make_job(tmp_path, case, trial=name + trial) for trial in "ab")
        trainer.train(whole)
        trainer.train(replace(broken, stop_at=140))
        trainer.train(broken)
        assert_same_trial(whole, broken)


@pytest.mark.parametrize(("share", "favourites"), [(1, [0, 1, 2]), (0, [0])])
def test_the_latest_policy_alone_leads_in_a_circle_and_a_past_one_does_not(
    trainer, tmp_path, share, favourites
):
    """Rock is the best reply to the first policy, paper to rock, and scissors to paper."""
    pool = {"latest_share": share, "snapshot_every": 10**6}
    params = {"hiddens": [], "lr": 0.03, "entropy_coeff": 0.1}
    env = game("RockPaperScissors")
    engine = trainer.build(job_for(tmp_path, env, "ppo", 10**6, self_play=pool, params=params))
    engine.start(None)
    chosen = []
    for _ in range(40):
        engine.run_round()
        chosen.append(LoadedPolicy(engine.policy())(0, sample=False))
    assert list(dict.fromkeys(chosen[2:])) == favourites


def test_the_pool_holds_the_latest_snapshots_in_the_learner_and_the_worker(trainer, tmp_path):
    pool = {"pool_size": 2, "snapshot_every": 500}
    engine = trainer.build(job_for(tmp_path, game("Nim"), "ppo", 10**6, self_play=pool))
    engine.start(None)
    files = {}
    for _ in range(6):
        files[engine.env_steps] = write_policy(engine.policy())
        engine.run_round()
    assert engine.checkpoint_state()["opponents"] == (1500, [files[512], files[1024]])
    assert engine.pool.worker._opponents.files == [files[512], files[1024]]


def test_a_game_is_recorded_even_if_one_side_never_moved(trainer, tmp_path):
    turns = [["a", {"a": 1, "b": -1}, "ab"]]
    env = {"env": f"{TOYS.with_name('games.py')}:Script", "env_config": {"turns": turns}}
    settings = {"sides": "separate", "roles": "shared", "self_play": {"latest_share": 0}}
    trainer.train(job := job_for(tmp_path, env, "ppo", 256, **settings))
    outcomes = episodes_of(job)["outcome"].value_counts()
    assert outcomes["win"] == 256
    assert 200 < outcomes["loss"] < 312
