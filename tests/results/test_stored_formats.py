"""What a release stored opens, whole, in every later one. Never regenerate these folders."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import rlsweep
from rlsweep import api, running
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.seeds import Stream
from rlsweep.evaluation.scoring import score
from rlsweep.planning.trials import trials_of
from rlsweep.results.migrations.checkpoint import _Unpickler
from rlsweep.results.records import FORMAT_VERSION
from rlsweep.sweep.missing import find_stored
from rlsweep.training.job import Job

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    return shutil.copytree(DATA / f"format-{request.param}", tmp_path / "results")


def test_every_record_opens(folder):
    results = rlsweep.load(folder)
    trials = results.trials.set_index("trial")
    assert list(trials["status"]) == ["finished"] * 4
    assert results.episodes.groupby("trial").size().to_dict() == trials["episodes"].to_dict()
    assert (
        results.iterations.groupby("trial")["env_steps"].max().to_dict()
        == trials["env_steps"].to_dict()
    )
    final = results.evaluations.query("kind == 'final'").groupby("trial")["episode_return"].mean()
    assert final.to_dict() == pytest.approx(trials["final_return"].to_dict())
    rows = results.table().to_dict("records")
    assert {row["variant"] for row in rows if not row.get("baseline")} == {"ppo", "dqn"}
    assert Path(results.report()).exists()


def test_its_trials_are_still_recognised_and_its_policies_score_as_recorded(folder):
    plan, store = running.prepare(folder / "experiment.yaml", None, folder)
    found = find_stored(store, trials_of(plan.variants))
    assert [standing.state for standing in found] == ["kept"] * 4
    for standing in found:
        trial = standing.trial
        slot = SeededEnv(plan.resolved(trial.variant), trial.seed, Stream.FINAL, 0)
        rows = score(api.stored_policy(store, trial.id, "last")[1], slot, range(3))
        slot.close()
        mean = sum(row["episode_return"] for row in rows) / 3
        assert mean == pytest.approx(standing.manifest.summary.final_return)


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("format-1", "fast"),
        ("format-2", "fast"),
        ("format-3", "fast"),
        ("format-4", "fast"),
        ("format-1-engines", "fast"),
        pytest.param("format-1-engines", "stock", marks=pytest.mark.ray),
    ],
)
def test_its_trials_go_on_from_their_checkpoints(trainer, tmp_path, name, engine):
    folder = shutil.copytree(DATA / name, tmp_path / "results")
    plan, store = running.prepare(folder / "experiment.yaml", None, folder)
    trials = [trial for trial in trials_of(plan.variants) if trial.variant.engine == engine]
    assert {trial.variant.settings.algorithm for trial in trials} == {"ppo", "dqn"}
    for trial in trials:
        planned, before = trial.variant, store.manifest(trial.id).summary
        episodes, stored = (
            store.rows(trial.id, "episodes"),
            api.stored_policy(store, trial.id, "last")[1],
        )
        parts = planned.settings, planned.batch, engine, plan.resolved(planned)
        job = Job(str(folder), trial.id, planned.name, trial.seed, *parts, 2 * before.env_steps)

        run = trainer.open(job)
        agent, policy = run.engine.agent, run.engine.policy()
        for ours, theirs in zip(policy.network.layers, stored.network.layers, strict=True):
            np.testing.assert_array_equal(ours.weight[: len(theirs.weight)], theirs.weight)
        np.testing.assert_equal(policy.network.scale, stored.network.scale)
        moments = agent.learner.save_arrays()["adam"].values()
        assert {moment["steps"] for moment in moments} == {before.gradient_steps}
        # Adam's mean gradient is bounded by its root mean square, unless the two were mixed up.
        assert all((m["mean"] ** 2 <= 100 * m["square"] + 1e-20).all() for m in moments)

        while not run.advance(60):
            pass
        after = store.manifest(trial.id)
        assert after.summary.env_steps >= job.stop_at
        assert (after.summary.resumed, after.summary.exact) == (True, engine == "fast")
        assert store.rows(trial.id, "episodes")[: len(episodes)].equals(episodes)
        with tarfile.open(folder / "trials" / trial.id / after.checkpoint.file) as archive:
            assert {Path(name).suffix for name in archive.getnames()} == {".json", ".npy"}
            assert b"rlsweep" not in archive.extractfile("state.json").read()


def test_baselines_and_test_scores_open():
    table = rlsweep.load(DATA / "format-4").table().set_index("variant")
    assert table.loc["lean", "final_return"] == pytest.approx(43, abs=0.5)
    assert table.loc[["ppo", "lean"], "test_return"].tolist() == [20, 20]


def test_a_game_opens_with_its_roles_matches_and_clips(tmp_path):
    results = rlsweep.load(shutil.copytree(DATA / "format-4-game", tmp_path / "results"))
    assert results.table()["match_return"].tolist() == [1, 1]
    assert set(results.matches["side"]) == {"striker", "keeper"}
    assert " of 5" in Path(results.report()).read_text()
    for agent, actions in ("striker", 3), ("keeper", 2):
        policy = rlsweep.load_policy(results, agent=agent)
        assert {policy(np.zeros(1), sample=True) for _ in range(200)} == set(range(actions))


@pytest.mark.slow
def test_a_game_goes_on_with_its_pool(trainer, tmp_path):
    folder = shutil.copytree(DATA / "format-4-game", tmp_path / "results")
    plan, store = running.prepare(folder / "experiment.yaml", None, folder)
    found = find_stored(store, trials_of(plan.variants))
    assert [standing.state for standing in found] == ["kept"] * 2
    trial, planned = found[0].trial, found[0].trial.variant
    episodes = store.rows(trial.id, "episodes")
    parts = planned.settings, planned.batch, "fast", plan.resolved(planned)
    job = Job(str(folder), trial.id, planned.name, trial.seed, *parts, 1200)
    after = trainer.train(job).summary
    assert (after.env_steps, after.resumed, after.exact) == (1200, True, True)
    assert store.rows(trial.id, "episodes")[: len(episodes)].equals(episodes)


def test_a_pickled_replay_buffer_gives_the_transitions_that_it_held(trainer, tmp_path):
    folder = shutil.copytree(DATA / "format-1-engines", tmp_path / "results")
    plan, store = running.prepare(folder / "experiment.yaml", None, folder)
    [trial] = [t for t in trials_of(plan.variants) if t.variant.name == "dqn engine=fast"]
    planned = trial.variant
    parts = planned.settings, planned.batch, "fast", plan.resolved(planned)
    replay = trainer.open(Job(str(folder), trial.id, "", 0, *parts, 400)).engine.agent.replay
    replay._n_step = 1
    rows, batch = replay.sample(np.random.default_rng(0), 5000)

    with (folder / "trials" / trial.id / store.manifest(trial.id).checkpoint.file).open(
        "rb"
    ) as file:
        held = _Unpickler(file).load()["algorithm"]["replay"]["arrays"]
    alive = batch.alive == 1
    assert len(set(rows)) > 50 and (~held["_goes_on"][rows] & alive).any()
    assert (batch.observations[:, 0] == held["_observations"][rows].argmax(1)).all()
    assert (batch.next_observations[:, 0] == held["_next_observations"][rows].argmax(1))[
        alive
    ].all()
