"""One trial: what it records, how it is scored, and how it goes on from a checkpoint."""

import dataclasses
import struct

import pandas as pd
import pytest
from jobs import episodes_of, make_job, policy_of, toy

from rlsweep.errors import EnvTimeoutError, StorageError, TrialError
from rlsweep.results.store import Store

pytestmark = pytest.mark.ray

SMALL = {"num_envs": 4, "steps": 2400, "evaluation": {"every": 600, "episodes": 3}}
PPO = {
    "algorithm": "ppo",
    "params": {"steps_per_round": 120, "minibatch_size": 40, "num_epochs": 2},
}
PPO["params"] |= {"lr": [[0, 1e-3], [2000, 1e-4]], "entropy_coeff": [[0, 0.1], [2000, 0]]}
DQN = {
    "algorithm": "dqn",
    "params": {"steps_per_round": 40, "learning_starts": 200, "buffer_size": 700},
}
DQN["params"] |= {"n_step": 3, "prioritized": True, "normalize_observations": True}
DQN["params"] |= {"updates_per_step": 0.07, "target_update_steps": 330}


def assert_same_trial(first, second):
    pd.testing.assert_frame_equal(episodes_of(first), episodes_of(second), check_exact=True)
    for kind in ("evaluations", "iterations"):
        frames = [Store(job.location).rows(job.trial, kind) for job in (first, second)]
        untimed = [frame.loc[:, ~frame.columns.str.endswith("_s")] for frame in frames]
        pd.testing.assert_frame_equal(*untimed, check_exact=True)
    assert policy_of(first) == policy_of(second)
    assert policy_of(first, "best") == policy_of(second, "best")


@pytest.mark.parametrize("autograd", [False, True])
@pytest.mark.parametrize("case", [PPO | toy(actions="box"), DQN | toy()], ids=["ppo", "dqn"])
def test_a_killed_trial_ends_as_an_unbroken_one(trainer, tmp_path, case, autograd):
    whole, broken = (make_job(tmp_path, SMALL | case, trial=t, autograd=autograd) for t in "ab")
    trainer.train(whole)
    for rounds in (2, 5, 9):
        run = trainer.open(broken)
        for _ in range(rounds):
            run.advance(0)
        run.save("running")
        for _ in range(3):  # This work is lost, as in a kill.
            run.advance(0)
    summary = trainer.train(broken).summary
    assert (summary.resumed, summary.exact) == (True, True)
    assert_same_trial(whole, broken)


@pytest.mark.parametrize("case", [PPO, DQN], ids=["ppo", "dqn"])
def test_more_steps_give_what_a_longer_run_would(trainer, tmp_path, case):
    whole = make_job(tmp_path, SMALL | case | toy(), trial="a")
    trainer.train(whole)
    trainer.train(make_job(tmp_path, SMALL | case | toy() | {"steps": 830}, trial="b"))
    longer = dataclasses.replace(whole, trial="b")
    trainer.train(longer)
    assert_same_trial(whole, longer)


def test_a_trial_can_move_between_the_tuned_update_and_autograd(trainer, tmp_path):
    job = make_job(tmp_path, SMALL | PPO | toy(), stop_at=600)
    assert trainer.train(job).status == "running"
    mean = trainer.algorithm.learner.tuned.adam.mean.copy()
    trainer.open(dataclasses.replace(job, autograd=True, stop_at=2400))
    learner = trainer.algorithm.learner
    state = learner.get_optimizer().state[learner.network.trained()[0]]
    assert state["step"] == 5 * 6
    assert (state["exp_avg"].numpy().T.ravel() == mean[: 5 * 64]).all()


@pytest.mark.parametrize(
    "case",
    [
        DQN | toy(obeys_seed=False),
        PPO | toy() | {"engine": "stock"},
        DQN | toy() | {"engine": "stock"},
    ],
    ids=["unseeded env", "stock ppo", "stock dqn"],
)
def test_where_a_resume_cannot_be_exact_the_trial_goes_on_and_says_so(trainer, tmp_path, case):
    job = make_job(tmp_path, SMALL | case | {"steps": 900}, stop_at=480)
    trainer.train(job)
    before = episodes_of(job)
    manifest = trainer.train(dataclasses.replace(job, stop_at=900))
    assert (manifest.status, manifest.summary.exact) == ("finished", False)
    pd.testing.assert_frame_equal(episodes_of(job)[: len(before)], before)
    if case["algorithm"] == "dqn" and job.engine == "stock":
        assert (
            trainer.algorithm.local_replay_buffer.get_added_timesteps()
            == manifest.summary.env_steps
        )


@pytest.mark.parametrize("engine", ["fast", "stock"])
def test_evaluating_never_changes_training(trainer, tmp_path, engine):
    settings = SMALL | PPO | toy() | {"engine": engine, "steps": 600}
    scored = make_job(tmp_path, settings | {"evaluation": {"every": 100}}, trial="a")
    unscored = make_job(tmp_path, settings | {"evaluation": False}, trial="b")
    assert trainer.train(scored).summary.final_return is not None
    assert trainer.train(unscored).summary.final_return is None
    pd.testing.assert_frame_equal(episodes_of(scored), episodes_of(unscored), check_exact=True)
    assert policy_of(scored) == policy_of(unscored)


@pytest.mark.parametrize("engine", ["fast", "stock"])
def test_every_raw_episode_is_recorded(trainer, tmp_path, engine):
    job = make_job(tmp_path, SMALL | PPO | {"engine": engine, "steps": 1200})
    summary = trainer.train(job).summary
    episodes, slots = episodes_of(job), trainer.algorithm.env_runner.slots
    # CartPole pays 1 a step, so a normalised reward or a miscounted chunk would show.
    assert (episodes["episode_return"] == episodes["episode_length"]).all()
    assert episodes["env_steps"].is_monotonic_increasing
    counts = episodes["env_index"].value_counts()
    unfinished = [s.episode_length for s in slots if s.episode_index == counts[s.env_index]]
    assert episodes["episode_length"].sum() + sum(unfinished) == summary.env_steps


def test_the_best_policy_is_the_one_that_evaluated_best(trainer, tmp_path):
    job = make_job(tmp_path, SMALL | DQN | toy() | {"evaluation": {"every": 200, "episodes": 3}})
    summary = trainer.train(job).summary
    rows = Store(job.location).rows(job.trial, "evaluations")
    means = rows.groupby(["kind", "env_steps"])["episode_return"].mean()
    assert list(means["periodic"].index) == list(range(200, 2401, 200))
    assert summary.best_env_steps == means["periodic"][::-1].idxmax()
    assert summary.best_return == pytest.approx(means["best"][summary.best_env_steps])
    assert summary.final_return == pytest.approx(means["final"][2400])


def test_tensorboard_files_hold_the_curve(trainer, tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    trainer.train(make_job(tmp_path, SMALL | PPO))
    data = b"".join(
        path.read_bytes() for path in sorted(tmp_path.glob("tensorboard/ppo/*/events*"))
    )
    steps = []
    while data:
        [size] = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        steps += [event.step for value in event.summary.value if value.tag == "return/training"]
    assert steps == [600, 1080, 1560, 2040, 2400]


@pytest.mark.parametrize("engine", ["fast", "stock"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"(?s)step \(env 0, episode \d+, step \d+\).*toys.py.*divided by zero"),
        ("reward", r"reward of nan \(env 0, episode \d+, step \d+\)"),
        ("observation", r"nan in .*2.* \(env 0, episode \d+, step \d+\)"),
        ("huge", r"loss became NaN or infinite at gradient step \d+"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_fault_names_the_step_and_the_cause(trainer, tmp_path, engine, fault, message):
    settings = SMALL | PPO | toy("Faulty", fault=fault, after=50) | {"engine": engine}
    run = trainer.open(make_job(tmp_path, settings | {"params.normalize_rewards": False}))
    with pytest.raises(TrialError, match=message) as caught:
        run.advance(60)
    run.fail(caught.value)
    manifest = Store(tmp_path).manifest("trial")
    assert manifest.status == "failed"
    assert manifest.error.startswith(f"After {manifest.summary.env_steps} env steps")
    assert len(episodes_of(run.job)) > 0


def test_a_hang_is_timed_out_and_slowness_is_not(trainer, tmp_path):
    settings = PPO | {"steps": 120, "evaluation": False, "recovery": {"env_timeout": 0.5}}
    slow = make_job(tmp_path, settings | toy("Faulty", pause_s=0.01), trial="slow")
    assert trainer.train(slow).summary.train_time_s > 1
    with pytest.raises(EnvTimeoutError, match=r"toys\.py"):
        trainer.train(make_job(tmp_path, settings | toy("Faulty", fault="hang", after=3)))


def test_a_cut_off_checkpoint_is_named(trainer, tmp_path):
    job = make_job(tmp_path, SMALL | PPO, stop_at=240)
    path = tmp_path / "trials" / "trial" / trainer.train(job).checkpoint.file
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(StorageError, match=r"(?s)checkpoint-240.*cut off.*Delete"):
        trainer.open(job)
