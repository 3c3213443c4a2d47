"""One run names every mistake in a file, each once."""

import pickle

import pytest

import rlsweep
from rlsweep.errors import InputError
from rlsweep.spec.reading import read_experiment

BASE = "env: CartPole-v1\nsteps: 100k\n"


@pytest.fixture
def errors(tmp_path):
    def of(text):
        (path := tmp_path / "e.yaml").write_text(text)
        with pytest.raises(InputError) as caught:
            read_experiment(path).variants()
        found = [caught.value, *caught.value.others]
        assert all(error.remedy in str(caught.value) for error in found)
        return [(error.place.partition("e.yaml:")[2], error.cause.split()[0]) for error in found]

    return of


def test_each_line_that_is_marked_wrong_is_named_once_and_in_order(errors):
    text = BASE + (
        "algorithm: ppo\n"
        "workerz: 2  # wrong\n"
        "num_envs: many  # wrong\n"
        "num_envs: 4  # wrong\n"
        "env_config: {fast: no}  # wrong\n"
        "params:\n"
        "  learning_rate: 0.1  # wrong\n"
        "  gamma: 1.5  # wrong\n"
        "  lr: [0,001]  # wrong\n"
        "evaluation:\n"
        "  episodes: -1  # wrong\n"
        "seeds: {min: few}  # wrong\n"
        "sweep:\n"
        "  max_episode_steps: []  # wrong\n"
        "  params.grad_clp:\n"
        "    - 1  # wrong\n"
        "    - 2\n"
        "  workers:\n"
        "    - 1\n"
        "    - two  # wrong\n"
        "groups:\n"
        "  a: {params.minibatch_size: 0}  # wrong\n"
        "  b: {algorithm: dqn}\n"
        "  c: {algorithm: a2c, params.rms_eps: 1}  # wrong\n"
        "  d: 5  # wrong\n"
    )
    wrong = [str(n) for n, line in enumerate(text.splitlines(), 1) if "wrong" in line]
    assert [line for line, _ in errors(text)] == wrong


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seeds: 0\n", [("1", "seeds"), ("", "env"), ("", "steps")]),
        ("env: x\ntotal_timesteps: 5\n", [("2", "total_timesteps")]),
        ("env: x\nzzz: 5\n", [("2", "zzz"), ("", "steps")]),
        ("steps: 5\nsweep: {env: []}\n", [("2", "env")]),
        (BASE + "params: {gama: 1, lr: x}\n", [("3", "params.lr"), ("3", "params.gama")]),
        (BASE + "params.hiddens: [64, x]\n", [("3", "params.hiddens")]),
        (BASE + "search:\n  spaec: {params.lr: [1, 2]}\n", [("4", "search.spaec")]),
        (BASE + "name:\xa0a\nseeds:\xa02\n", [("3", "this"), ("4", "this")]),
    ],
)
def test_an_error_that_follows_from_another_is_left_out(errors, text, expected):
    assert errors(text) == expected


def test_the_errors_of_a_search_come_with_the_rest(errors):
    text = BASE + (
        "workers: -1\nsearch:\n  method: best\n  space:\n    params.lr: {log_uniform: [0, 1]}\n"
        "    params.gama: {uniform: [0.9, 1]}\n    params.num_epochs: {int: [1, 9]}\n"
    )
    assert [line for line, _ in errors(text)] == ["3", "5", "7", "8"]


def test_a_long_list_of_errors_is_counted_and_survives_pickling():
    with pytest.raises(InputError) as caught:
        rlsweep.plan({"env": "CartPole-v1", "steps": 1} | {f"z{n}": 1 for n in range(30)})
    assert str(caught.value).endswith("There are 30 errors, of which these are the first 20.")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_bare_list_in_a_search_is_a_choice():
    def space(value):
        search = {"space": {"params": {"hiddens": value}}}
        return read_experiment({"env": "x", "steps": 1, "search": search}).search.space

    assert space([[8], [8, 8]]) == space({"choice": [[8], [8, 8]]})
