"""One trial: what it records, how it is scored, and how it goes on from a checkpoint."""

import copy
import dataclasses
import struct

import numpy as np
import pandas as pd
import pytest
from jobs import assert_same_trial, episodes_of, make_job, policy_of, toy
from trial_cases import ALL_CASES, dqn, ppo

from rlsweep.errors import EnvTimeoutError, StorageError, TrialError
from rlsweep.results.store import Store

ENGINES = ["fast", pytest.param("stock", marks=pytest.mark.ray)]


@pytest.mark.parametrize(
    ("name", "autograd"),
    [*((name, False) for name in ALL_CASES), *((name, True) for name in ("ppo box", "dqn", "td3"))],
)
def test_a_killed_trial_ends_as_an_unbroken_one(trainer, tmp_path, name, autograd):
    whole, broken = (make_job(tmp_path, ALL_CASES[name], trial=t, autograd=autograd) for t in "ab")
    trainer.train(whole)
    share = whole.settings.steps // whole.batch.steps_per_round // 10
    for rounds in (share, 4 * share):
        run = trainer.open(broken)
        for _ in range(rounds):
            run.advance(0)
        run.save("running")
        for _ in range(2):  # This work is lost, as in a kill.
            run.advance(0)
    summary = trainer.train(broken).summary
    assert (summary.resumed, summary.exact) == (True, True)
    assert_same_trial(whole, broken)


@pytest.mark.parametrize("case", [ppo(), dqn()], ids=["ppo", "dqn"])
def test_more_steps_give_what_a_longer_run_would(trainer, tmp_path, case):
    whole = make_job(tmp_path, case, trial="a")
    trainer.train(whole)
    trainer.train(make_job(tmp_path, case | {"steps": 830}, trial="b"))
    longer = dataclasses.replace(whole, trial="b")
    trainer.train(longer)
    assert_same_trial(whole, longer)


def test_a_trial_can_move_between_the_numpy_update_and_autograd(trainer, tmp_path):
    job = make_job(tmp_path, ppo(), stop_at=700)
    assert trainer.train(job).status == "running"
    before = trainer.engine.agent.learner.save_arrays()
    trainer.open(dataclasses.replace(job, autograd=True, stop_at=1400))
    learner = trainer.engine.agent.learner
    assert learner.get_optimizer().state[learner.network.policy[0].weight]["step"] == 5 * 6
    np.testing.assert_equal(learner.save_arrays(), before)


@pytest.mark.parametrize(
    "case",
    [
        dqn(toy(obeys_seed=False)),
        pytest.param(ppo() | {"engine": "stock"}, marks=pytest.mark.ray),
        pytest.param(dqn() | {"engine": "stock"}, marks=pytest.mark.ray),
    ],
    ids=["unseeded env", "stock ppo", "stock dqn"],
)
def test_where_a_resume_cannot_be_exact_the_trial_goes_on_and_says_so(trainer, tmp_path, case):
    job = make_job(tmp_path, case | {"steps": 900}, stop_at=480)
    trainer.train(job)
    before = episodes_of(job)
    manifest = trainer.train(dataclasses.replace(job, stop_at=900))
    assert (manifest.status, manifest.summary.exact) == ("finished", False)
    pd.testing.assert_frame_equal(episodes_of(job)[: len(before)], before)
    if case["algorithm"] == "dqn" and job.engine == "stock":
        assert (
            trainer.engine.local_replay_buffer.get_added_timesteps() == manifest.summary.env_steps
        )


@pytest.mark.parametrize("engine", ENGINES)
def test_evaluating_never_changes_training(trainer, tmp_path, engine):
    settings = ppo() | {"engine": engine, "steps": 600}
    scored = make_job(tmp_path, settings | {"evaluation": {"every": 100}}, trial="a")
    unscored = make_job(tmp_path, settings | {"evaluation": False}, trial="b")
    assert trainer.train(scored).summary.final_return is not None
    assert trainer.train(unscored).summary.final_return is None
    pd.testing.assert_frame_equal(episodes_of(scored), episodes_of(unscored), check_exact=True)
    assert policy_of(scored) == policy_of(unscored)


@pytest.mark.parametrize("engine", ENGINES)
def test_every_raw_episode_is_recorded(trainer, tmp_path, engine):
    job = make_job(tmp_path, ppo({"env": "CartPole-v1", "record_info": []}) | {"engine": engine})
    run = trainer.open(job)
    envs = trainer.engine.pool.worker.envs
    while not run.advance(60):
        pass
    episodes, summary = episodes_of(job), run.manifest.summary
    # CartPole pays 1 a step, so a normalised reward or a miscounted chunk would show.
    assert (episodes["episode_return"] == episodes["episode_length"]).all()
    assert episodes["env_steps"].is_monotonic_increasing
    counts = episodes["env_index"].value_counts()
    unfinished = [s.episode_length for s in envs if s.episode_index == counts[s.env_index]]
    assert episodes["episode_length"].sum() + sum(unfinished) == summary.env_steps


def test_the_best_policy_is_the_last_or_the_one_that_evaluated_best(trainer, tmp_path):
    job = make_job(tmp_path, dqn() | {"evaluation": {"every": 140, "episodes": 3}})
    summary = trainer.train(job).summary
    rows = Store(job.location).rows(job.trial, "evaluations")
    means = rows.groupby(["kind", "env_steps"])["episode_return"].mean()
    assert list(means["periodic"].index) == list(range(140, 1401, 140))
    assert summary.best_env_steps in (1400, means["periodic"][::-1].idxmax())
    assert summary.best_return == pytest.approx(means["best"][summary.best_env_steps])
    assert summary.final_return == pytest.approx(means["final"][1400])


def test_tensorboard_files_hold_the_curve(trainer, tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    trainer.train(make_job(tmp_path, ppo()))
    data = b"".join(
        path.read_bytes() for path in sorted(tmp_path.glob("tensorboard/ppo/*/events*"))
    )
    steps = []
    while data:
        [size] = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        steps += [event.step for value in event.summary.value if value.tag == "return/training"]
    assert steps == [560, 1120, 1400]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"(?s)(?=.*divided by zero)(?=.*toys.py).*\(env \d, episode \d+, step \d+\)"),
        ("reward", r"reward .*nan \(env \d, episode \d+, step \d+\)"),
        ("observation", r"observation\[2\] is nan \(env \d, episode \d+, step \d+\)"),
        ("huge", r"loss became NaN or infinite at gradient step \d+"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_fault_names_the_step_and_the_cause(trainer, tmp_path, engine, fault, message):
    settings = ppo(toy("Faulty", fault=fault, after=50)) | {"engine": engine}
    run = trainer.open(make_job(tmp_path, settings | {"params.normalize_rewards": False}))
    with pytest.raises(TrialError, match=message) as caught:
        run.advance(60)
    run.fail(caught.value)
    manifest = Store(tmp_path).manifest("trial")
    assert manifest.status == "failed"
    assert manifest.error.startswith(f"After {manifest.summary.env_steps} env steps")
    assert len(episodes_of(run.job)) > 0


def test_a_hang_is_timed_out_and_slowness_is_not(trainer, tmp_path):
    settings = ppo() | {"steps": 140, "evaluation": False, "recovery": {"env_timeout": 0.5}}
    slow = make_job(tmp_path, settings | toy("Faulty", pause_s=0.01), trial="slow")
    assert trainer.train(slow).summary.train_time_s > 1
    (flag := tmp_path / "flag").write_text("0")
    hangs = settings | {"steps": 1400} | toy("Faulty", fault="hang", after=50, flag=str(flag))
    run = trainer.open(make_job(tmp_path, hangs))
    flag.write_text("1")  # Only now, or loading the env would meet the hang.
    with pytest.raises(EnvTimeoutError, match=r"toys\.py"):
        run.advance(60)


def test_a_cut_off_checkpoint_is_named(trainer, tmp_path):
    job = make_job(tmp_path, ppo(), stop_at=280)
    path = tmp_path / "trials" / "trial" / trainer.train(job).checkpoint.file
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(StorageError, match=r"(?s)checkpoint-280.*cut off.*Delete"):
        trainer.open(job)


@pytest.mark.parametrize(("overlap", "lag"), [(False, 0), (True, 1)])
def test_the_policy_that_acts_is_exactly_as_old_as_overlap_says(trainer, tmp_path, overlap, lag):
    engine = trainer.build(make_job(tmp_path, ppo(lr=0.01) | {"overlap": overlap}))
    engine.start(None)
    policies, rollouts, learn = [], [], engine.agent.learn
    engine.agent.learn = lambda rollout, at: (rollouts.append(rollout), learn(rollout, at))
    for _ in range(4):
        policies.append(copy.deepcopy(engine.policy()))
        engine.run_round()
    for number, rollout in enumerate(rollouts):
        acted = []
        for policy in policies:
            outputs = [policy.act(rows).outputs for rows in rollout.observations[:-1]]
            acted.append(
                (policy.head.log_probs(outputs, rollout.actions) == rollout.log_probs).all()
            )
        assert acted == [n == max(0, number - lag) for n in range(4)]


def test_a_lost_episode_is_cut_in_the_rollout_that_was_sampled_ahead(trainer, tmp_path):
    job = make_job(tmp_path, dqn(toy(obeys_seed=False)) | {"overlap": True}, stop_at=140)
    trainer.train(job)
    engine = trainer.open(dataclasses.replace(job, stop_at=280)).engine
    assert not engine.exact
    assert engine.checkpoint_state()["ahead"].flags()[1][-1].all()


def test_a_trial_whose_env_changed_on_the_way_begins_again(trainer, tmp_path, monkeypatch):
    (tmp_path / "paid.py").write_text(
        "import os, gymnasium as gym\n"
        "def make():\n"
        "    pay = lambda reward: float(os.environ['PAY'])\n"
        "    return gym.wrappers.TransformReward(gym.make('CartPole-v1'), pay)\n"
    )
    monkeypatch.setenv("PAY", "1")
    job = make_job(tmp_path / "out", ppo({"env": f"{tmp_path}/paid.py:make"}) | {"record_info": []})
    run = trainer.open(job)
    run.advance(0)
    monkeypatch.setenv("PAY", "2")
    with pytest.raises(TrialError, match="results would be mixed") as raised:
        run.advance(60)
    run.fail(raised.value)
    with pytest.raises(TrialError, match="results would be mixed"):
        trainer.open(job)
    monkeypatch.setenv("PAY", "1")
    assert not trainer.train(job).summary.resumed
    episodes = episodes_of(job)
    assert (episodes["episode_return"] == episodes["episode_length"]).all()
