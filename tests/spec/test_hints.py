"""A hint must be safe to follow: none may lead to a setting that does something else."""

import pytest

from rlsweep.errors import InputError
from rlsweep.spec.reading import read_experiment
from rlsweep.spelling import misspelling_of

BASE = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000}


def remedy(settings, algorithm="ppo"):
    with pytest.raises(InputError) as caught:
        read_experiment(BASE | settings | {"algorithm": algorithm}).variants()
    return caught.value.remedy


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("gama", "gamma"),
        ("Clip-Param", "clip_param"),
        ("clipparam", "clip_param"),
        ("train_dataset_paht", "train_dataset_path"),
        ("vf_clip_param", None),
        ("test_dataset_path", None),
        ("min_speed", None),
    ],
)
def test_only_a_slip_counts_as_a_misspelling(typed, meant):
    known = ["gamma", "clip_param", "train_dataset_path", "max_speed"]
    assert misspelling_of(typed, known) == meant


@pytest.mark.parametrize(
    "settings",
    [
        {"params.activation": "gelu"},
        {"params.activation": "leaky_relu"},
        {"params.vf_clip_param": 10},
        {"params.clip_range_vf": 10},
        {"seeds": {"by": "mean_return"}},
    ],
    ids=str,
)
def test_a_lookalike_gets_the_choices_and_no_guess(settings):
    assert remedy(settings).startswith(("Choose from", "The keys here are"))


@pytest.mark.parametrize(
    "key",
    [
        "evaluation.env_kwargs",
        "test.env_kwargs",
        "test_env_config",
        "env_config_eval",
        "val_env_kwargs",
    ],
)
def test_held_out_data_is_never_sent_to_training(key):
    section = "test" if key.startswith("test") else "evaluation"
    assert remedy({key: {"split": "test"}}) == f"Did you mean {section}.env_config?"


@pytest.mark.parametrize(
    ("algorithm", "key", "words"),
    [
        ("ppo", "seed", "seeds? It is a count. For the one seed 42, write `seeds: [42]`"),
        ("ppo", "params.num_minibatches", "params.minibatch_size? It is the size of one"),
        ("ppo", "params.num_steps", "params.steps_per_round? It is a total"),
        ("ppo", "params.log_std_init", "not its log"),
        ("ppo", "evaluation.explore", "evaluation.greedy? It is the opposite"),
        ("dqn", "params.gradient_steps", "per env step"),
        ("dqn", "params.exploration_fraction", "the whole schedule"),
        ("td3", "params.polyak", "write 0.005 for 0.995"),
    ],
)
def test_a_name_whose_value_does_not_carry_over_says_how_it_differs(algorithm, key, words):
    assert words in remedy({key: 4}, algorithm)


def test_n_steps_is_the_n_step_return_where_there_is_a_replay_buffer():
    assert remedy({"params.n_steps": 3}, "sac") == "Did you mean params.n_step?"


def test_a_setting_of_other_algorithms_names_them_all():
    assert "params.tau is a setting of SAC, TD3, DDPG" in remedy({"params.tau": 0.01})


def test_the_rl_zoos_linear_decay_is_given_as_a_schedule_that_reads_back():
    assert remedy({"params.lr": "lin_3e-4"}) == "Write [[0, 3e-4], [100%, 0]]."
    [variant] = read_experiment(BASE, ["params.lr=[[0, 3e-4], [100%, 0]]"]).variants()
    assert variant.settings.params.lr == ((0, 3e-4), (1000, 0))
