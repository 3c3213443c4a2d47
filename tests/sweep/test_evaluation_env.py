import pytest
from markets import MARKET, first_trial, planned, trained

from rlsweep.errors import InputError

pytestmark = pytest.mark.slow

# Every policy scores 5 steps of this bonus, and no training episode does.
HELD_OUT = {"price": 0, "bonus": 7}


def test_variants_that_train_on_other_envs_share_the_one_that_scores_them(tmp_path):
    store = trained(
        tmp_path,
        check=True,
        sweep={"env_config.price": [1, 2]},
        wrappers=[f"{MARKET}:Shaped"],
        evaluation__wrappers=[],
        evaluation__env_config=HELD_OUT,
        evaluation__max_episode_steps=4,
    )
    sweep = store.sweep()
    first, second = sweep.variants
    assert first.env_key != second.env_key and first.scoring_key == second.scoring_key
    assert sweep.envs[first.scoring_env_key].random_return == 28
    assert sweep.envs[first.env_key].random_return > 500
    for trial in sweep.trials:
        assert store.rows(trial.id, "episodes")["episode_return"].min() >= 500
        assert set(store.rows(trial.id, "evaluations")["episode_return"]) == {28}


def test_another_evaluation_env_leaves_no_old_score_and_the_old_one_brings_them_back(tmp_path):
    store = trained(tmp_path, env_config={"bonus": 50})
    before = store.manifest(first := first_trial(store))
    store = trained(tmp_path, env_config={"bonus": 50}, evaluation__env_config=HELD_OUT)
    after, [earlier] = store.manifest(trial := first_trial(store)), store.sweep().earlier
    assert earlier.id == first != trial
    assert after.summary.fingerprint == before.summary.fingerprint
    assert (after.summary.final_return, after.summary.best_return) == (35, 35)
    # On the old env's scale the old best would never have been beaten.
    assert after.summary.best_env_steps == 80
    assert set(store.rows(trial, "evaluations")["episode_return"]) == {35}
    assert store.manifest(earlier.id).summary == before.summary
    store = trained(tmp_path, env_config={"bonus": 50})
    assert store.manifest(first_trial(store)).summary == before.summary


def test_sampled_actions_vary_where_greedy_ones_cannot(tmp_path):
    returns, keys = [], set()
    for greedy in (True, False):
        store = trained(tmp_path, evaluation__greedy=greedy, evaluation__final_episodes=9)
        rows = store.rows(first_trial(store), "evaluations").query("kind == 'final'")
        returns.append(rows["episode_return"].nunique())
        keys.add(store.sweep().variants[0].scoring_key)
    assert returns[0] == 1 < returns[1] and len(keys) == 2


@pytest.mark.parametrize(
    ("config", "difference"),
    [
        ({"size": 3}, r"shape \(1,\) in training, but a Box of shape \(3,\) in evaluation"),
        ({"choices": 3}, r"Discrete\(2\) in training, but Discrete\(3\) in evaluation"),
    ],
)
def test_other_spaces_are_refused(tmp_path, config, difference):
    with pytest.raises(InputError, match=difference):
        planned(tmp_path, evaluation__env_config=config)


@pytest.mark.parametrize(
    ("key", "remedy"),
    [
        *((f"evaluation.{key}", "The keys here") for key in ("env", "seeds", "steps", "lr")),
        ("evaluation.env_kwargs", "Did you mean evaluation.env_config"),
        ("evaluation.wrapper", "Did you mean evaluation.wrappers"),
        ("evaluation.deterministic", "Did you mean evaluation.greedy"),
        ("eval_env_config", "Did you mean evaluation.env_config"),
    ],
)
def test_a_misplaced_evaluation_key_is_not_sent_to_training(tmp_path, key, remedy):
    with pytest.raises(InputError, match=remedy):
        planned(tmp_path, **{key: 1})
