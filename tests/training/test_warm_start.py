import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from jobs import assert_same_trial, make_job, policy_of, toy
from markets import planned, trained

from rlsweep import api, running
from rlsweep.errors import InputError
from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.networks.policy_file import read_policy, read_training_arrays
from rlsweep.planning.start import StartPolicy
from rlsweep.planning.trials import trials_of
from rlsweep.results.store import Store

OLD = Path(__file__).parents[1] / "data" / "format-1-engines"
PARAMS = {"steps_per_round": 20, "minibatch_size": 10, "hiddens": [8]}
REPLAY = {"learning_starts": 20, "buffer_size": 100, "updates_per_step": 0.1}


def job_for(folder, algorithm, env, engine="fast", **params):
    params |= PARAMS | ({"num_epochs": 1} if algorithm == "ppo" else REPLAY)
    settings = {"algorithm": algorithm, "steps": 60, "num_envs": 2, "engine": engine}
    settings |= {"params": params | {"normalize_observations": True}, "evaluation": False}
    return make_job(folder, env | settings)


@pytest.mark.parametrize(
    ("algorithm", "env", "options"),
    [
        ("ppo", toy(actions="box"), {}),
        ("ppo", toy("Watched", vector=True), {"lstm_size": 4}),
        ("dqn", toy(), {}),
        ("sac", toy(actions="box"), {}),
        ("td3", toy(actions="box"), {}),
        pytest.param("ppo", toy(), {"engine": "stock"}, marks=pytest.mark.ray),
    ],
)
def test_all_that_was_learned_is_there_at_the_start(tmp_path, trainer, algorithm, env, options):
    source = job_for(tmp_path, algorithm, env, **options)
    trainer.train(source)
    seen = trainer.engine.agent.normalizer.count
    learned = trainer.engine.agent.learner.network.get_state()
    learned = {name: array.copy() for name, array in learned.items()}
    job = replace(source, trial="next", seed=1, start=StartPolicy(policy_of(source), 0))
    run = trainer.open(job)
    agent = run.engine.agent
    for name, array in agent.learner.network.get_state().items():
        if name not in ("mean", "scale") or job.engine == "stock":
            online = name.replace("target.", "online." if algorithm == "dqn" else "")
            np.testing.assert_array_equal(array, learned[online], err_msg=name)
    policy, stored = run.engine.policy(), read_policy(policy_of(source))
    np.testing.assert_array_equal(policy.network.scale, stored.network.scale)
    np.testing.assert_array_equal(policy.network.layers[0].weight, stored.network.layers[0].weight)
    assert not getattr(policy.head, "warming_up", False)
    assert run.advance(60)
    assert agent.normalizer.count == seen + run.engine.env_steps


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "sac", "td3"])
def test_a_saved_policy_gives_its_algorithm_and_all_that_acts(tmp_path, trainer, algorithm):
    env = toy() if algorithm == "dqn" else toy(actions="box")
    trainer.train(source := job_for(tmp_path, algorithm, env))
    saved = LoadedPolicy(read_policy(policy_of(source))).save(tmp_path / "policy.zip")
    settings = env | {"steps": 60, "params": {"hiddens": [8]}, "start_from": str(saved)}
    settings |= {"algorithm": "auto", "seeds": 1}
    [trial] = trials_of(running.prepare(settings, None, tmp_path / "next")[0].variants)
    assert trial.variant.settings.algorithm == algorithm
    begun = trainer.open(replace(source, trial="next", seed=1, start=start_of(trial))).engine
    policy, stored = begun.policy(), read_policy(policy_of(source))
    rows = np.random.default_rng(0).normal(size=stored.observations.empty(3).shape).astype("f")
    np.testing.assert_array_equal(policy.network(rows)[0], stored.network(rows)[0])
    if algorithm == "ppo":
        np.testing.assert_array_equal(policy.head.log_std, stored.head.log_std)


def test_a_resume_does_not_start_again(tmp_path, trainer):
    source = job_for(tmp_path, "sac", toy(actions="box"))
    trainer.train(source)
    whole = replace(source, trial="whole", start=StartPolicy(policy_of(source), 0))
    broken = replace(whole, trial="broken")
    for job in (whole, replace(broken, stop_at=40), broken):
        trainer.train(job)
    assert_same_trial(whole, broken)


def test_policies_of_format_1_score_at_the_start_as_they_did(tmp_path, trainer):
    store = Store(OLD)
    for old in store.sweep().all_trials():
        settings = {**old.variant.settings, "engine": "fast", "start_from": f"{OLD}:{old.id}"}
        [trial] = trials_of(running.prepare(settings, None, tmp_path)[0].variants)
        job = make_job(tmp_path, settings, trial=old.id, start=start_of(trial))
        engine, stored = trainer.open(job).engine, read_policy(store.policy(old.id, "best")[1])
        rows = stored.observations.empty(3)
        rows[:] = np.arange(3)[:, None]
        outputs = stored.network(rows)[0]
        np.testing.assert_allclose(
            engine.policy().network(rows)[0][:, : outputs.shape[1]], outputs, atol=1e-6
        )
        assert engine.agent.normalizer.count == store.manifest(old.id).summary.env_steps
        assert read_training_arrays(start_of(trial).data) == {}


@pytest.fixture(scope="module")
def easy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages") / "easy"
    trained(folder, seeds=2, env_config={"choices": 0})
    return folder


def start_of(trial):
    return trial.variant.start.for_seed(trial.seed)


def stage(folder, source, **overrides):
    overrides = {"env_config": {"choices": 0}, "start_from": source, "seeds": 3} | overrides
    return trials_of(planned(folder, **overrides).variants)


@pytest.mark.slow
def test_each_seed_starts_from_its_own_and_counts_it_by_content(easy, tmp_path):
    store, trials = Store(easy), stage(tmp_path, easy)
    stored = [store.policy(trial.id, "best")[1] for trial in store.sweep().trials]
    top = store.policy(api.stored_policy(store, None, "best")[0], "best")[1]
    assert [start_of(trial).data for trial in trials] == [*stored, top]
    moved = shutil.copytree(easy, tmp_path / "moved")
    assert [t.id for t in stage(tmp_path, moved)] == [t.id for t in trials]
    named = stage(tmp_path, f"{easy}:{store.sweep().trials[0].id}")
    assert named[0].id == trials[0].id and named[1].id != trials[1].id


@pytest.mark.slow
def test_a_source_that_has_changed_makes_new_trials(easy, tmp_path):
    for source in Store(easy).sweep().trials:
        store = trained(tmp_path, env_config={"choices": 0}, start_from=f"{easy}:{source.id}")
    [current], [earlier] = store.sweep().trials, store.sweep().earlier
    assert store.policy(current.id, "last")[1] != store.policy(earlier.id, "last")[1]
    assert store.rows(current.id, "evaluations")["env_steps"].iloc[0] == 0


def test_a_new_init_std_replaces_the_learned_spread(easy, tmp_path):
    assert start_of(stage(tmp_path, easy)[0]).afresh == ()
    assert start_of(stage(tmp_path, easy, params__init_std=0.3)[0]).afresh == ("log_std",)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"env_config": {"choices": 0, "size": 2}}, r"\(1,\) there, but a Box of shape \(2,\)"),
        ({"env_config": {}}, r"Box\(\[-1\], \[1\], \(1,\)\) there, but Discrete\(2\) here"),
        ({"params__hiddens": [9]}, r"Set `params.hiddens: \[8\]`"),
        ({"params__lstm_size": 4}, "lstm_size is null there, but 4 here"),
        ({"params__normalize_observations": False}, "is true there, but false here"),
        ({"algorithm": "sac"}, "algorithm is ppo there, but sac here"),
        ({"start_from": "nowhere"}, "there are no results in"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_difference(easy, tmp_path, change, words):
    with pytest.raises(InputError, match=words):
        stage(tmp_path, easy, **change)


def test_a_folder_cannot_start_from_itself(easy):
    with pytest.raises(InputError, match="Give another --out"):
        stage(easy, easy)


@pytest.mark.slow
def test_normalisation_that_is_not_written_is_the_sources(tmp_path):
    dqn = {"algorithm": "dqn", "params": PARAMS | REPLAY, "steps": 60, "num_envs": 2}
    raw = {"normalize_observations": False, "normalize_rewards": False, "observation_epsilon": 1e-8}
    trained(tmp_path / "raw", **dqn | {"params": dqn["params"] | raw})
    store = trained(tmp_path / "next", start_from=tmp_path / "raw", **dqn)
    assert raw.items() <= store.sweep().variants[0].settings["params"].items()
