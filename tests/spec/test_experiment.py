"""Experiment files as people write them."""

import pytest

from rlsweep.errors import InputError
from rlsweep.spec.reading import read_experiment
from rlsweep.values import count, seconds, size_in_bytes, value_at

BASE = "env: CartPole-v1\nalgorithm: ppo\nsteps: 100k\n"


@pytest.fixture
def read(tmp_path):
    def variants(text, *sets):
        path = tmp_path / "my run.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_experiment(path, list(sets)).variants()

    return variants


CLEAN = "env: CartPole-v1\nalgorithm: ppo\nsteps: 100000\nimports: [é.py]\n"
CLEAN += "params: {lr: 0.0003, hiddens: [64]}\nevaluation: false\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(
            ("100000", n)
            for n in ["1e5", "100k", "100K", "100_000", "0.1M", "100,000", "100 000", "'1e5'"]
        ),
        *(("0.0003", lr) for lr in ["3e-4", "3.0E-4", "'3e-4'", ".0003"]),
        *(("false", no) for no in ["False", "no", "off"]),
        ("ppo", "PPO"),
        ("\n", "\r\n"),
        ("\n", "  \n\n"),
        ("env: C", "\ufeffenv: C"),
        ("env: C", "---\n# Größe\nenv: C"),
        ("[é.py]", "é.py"),
        ("[64]", "64"),
        ("params: {lr: 0.0003, hiddens: [64]}", "params.lr: 0.0003\nparams.hiddens: [64]"),
        ("evaluation", "env_config:\nsweep:\ngroups:\nevaluation"),
        ("{lr: 0.0003, hiddens", "{<<: &shared {lr: 0.0003, hiddens: 1}, hiddens"),
    ],
)
def test_a_file_as_typed_reads_like_a_clean_one(read, old, new):
    [typed], [clean] = read(CLEAN.replace(old, new)), read(CLEAN)
    assert typed.settings == clean.settings
    assert (clean.settings.steps, clean.settings.params.lr) == (100_000, 0.0003)


@pytest.mark.parametrize(
    ("lines", "line", "words"),
    [
        (
            "params:\n  learning_rate: 1",
            5,
            "params.learning_rate is not a PPO setting.\n  Did you mean params.lr?",
        ),
        ("params: {n_steps: 8}", 4, "Did you mean params.steps_per_round? It is a total"),
        ("params: {train_batch_size: 8}", 4, "Did you mean params.steps_per_round?"),
        ("params: {double_q: true}", 4, "params.double_q is a setting of DQN. Remove it"),
        ("params: {gama: 1}", 4, "Did you mean params.gamma?"),
        ("num_rollout_workers: 2", 4, "Did you mean workers?"),
        ("gamma: 0.9", 4, "Did you mean params.gamma?"),
        ("Workers: 2", 4, "Did you mean workers?"),
        ("evaluation: {eval_freq: 5}", 4, "Did you mean evaluation.every?"),
        ("zzz: 1", 4, "The keys here are env, "),
        ("seeds: 2\nsteps: 5", 5, "steps is set twice; it is also on line 3"),
        ("params: {lr: 1}\nparams.lr: 2", 5, "params.lr is set twice"),
        ("params: {lr: [0,001]}", 4, "write 0.001"),
        ("sweep:\n  params.lr: [0,001, 0,01]", 5, "write 0.001"),
        ("sweep: {num_envs: [1,000]}", 4, "write 1000"),
        ("params:\n  lr: 0,001", 5, "Write 0.001"),
        ("target_return: 1,500", 4, "Write 1500, or 1.5 if"),
        ("params: {lr: [1e-3, 1e-4]}", 4, "list them under sweep"),
        ("params: {lr: [[9, 1], [2, 1]]}", 4, "steps that do not rise"),
        ("params: {lr: .nan}", 4, "must be a number"),
        ("params: {lr: 0}", 4, "nothing would be learned"),
        ("params: {gamma: 1.5}", 4, "params.gamma must be at most 1"),
        ("params: 5", 4, "params must be a mapping"),
        ("num_envs: 2.000", 4, "could mean 2 or 2000"),
        ("num_envs: 2.5", 4, "whole number"),
        ("workers: true", 4, "whole number"),
        ("workers: [1, 2]", 4, "list them under sweep"),
        ("workers: -1", 4, "at least 0"),
        ("seeds: 0", 4, "write [0]"),
        ("seeds: [1, 1]", 4, "different seeds"),
        ("env_config: {fast: no}", 4, "Write false"),
        ("record_info: trial", 4, "rlsweep records itself"),
        ("wrappers: [[a]]", 4, "not a wrapper"),
        ("resources: {memory: 4}", 4, "like 500MB"),
        ("recovery: {env_timeout: soon}", 4, "like 90s"),
        ("params:\n\xa0\xa0lr: 1", 5, "non-breaking space"),
        ("seeds:\xa02", 4, "non-breaking space"),
        ("```", 4, "Markdown fence"),
        ("params:\n\tlr: 1", 5, "Indent with spaces"),
        ("params: {lr: 1\nseeds: 2", 5, "begins on line 4"),
        ("name: !!python/object/apply:os.getcwd []", 4, "nothing here is run as code"),
        ("sweep: {workers: []}", 4, "no values"),
        ("sweep: {seeds: [1, 2]}", 4, "seeds are not swept"),
        ("sweep:\n  workers:\n    - 1\n    - x", 7, "whole number"),
        ("sweep: {params.hiddens: [64, 64]}", 4, "its own brackets"),
        ("sweep: {params.learning_rate: [1]}", 4, "Did you mean params.lr?"),
        ("sweep: [workers]", 4, "sweep must be a mapping"),
        ("sweep: {workers: [1]}\ngroups:\n  a: {workers: 2}", 6, "the group a sets workers, but"),
        ("groups:\n  a: {name: b}", 5, "top level"),
    ],
)
def test_an_error_names_the_line_the_cause_and_the_remedy(read, lines, line, words):
    with pytest.raises(InputError) as caught:
        read(f"{BASE}{lines}\n")
    assert caught.value.place.endswith(f"my run.yaml:{line}")
    assert words in str(caught.value)
    assert caught.value.remedy


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "does not hold"),
        ("- a\n", "does not hold"),
        ("env: x\nalgorithm: ppo\n", "steps is missing"),
        ("env: x\nalgorithm: ppo\ntotal_timesteps: 5\n", "Did you mean steps?"),
        (BASE.replace("ppo", "a2c"), "Choose from auto, ppo, dqn"),
        (BASE.encode("utf-16"), "Save it as UTF-8"),
        ((BASE + "name: é").encode("latin-1"), "yaml:4: this is not UTF-8"),
        (BASE + "---\n" + BASE, "not valid YAML"),
        (BASE + "#" * 1_000_000, "1 MB at most"),
        (BASE + "a: " + "[" * 600 + "]" * 600, "nested too deeply"),
        (BASE + "a: &a [*a]", "Use fewer aliases"),
        (BASE + "a: &a {<<: {<<: *a}}", "Use fewer aliases"),
        (
            BASE
            + "k0: &k0 [1]\n"
            + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(20)),
            "Use fewer aliases",
        ),
        (BASE + "seeds: 1e9", "count from 1 to 100,000"),
        (
            BASE
            + "seeds: 11\n"
            + f"sweep: {{workers: {list(range(100))}, num_envs: {list(range(100))}}}",
            "110,000 trials",
        ),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
@pytest.mark.slow
def test_a_file_that_cannot_be_used_is_refused(read, text, words):
    with pytest.raises(InputError) as caught:
        read(text)
    assert words in str(caught.value)


def test_groups_are_crossed_with_the_grid_and_later_layers_win(read):
    text = BASE + (
        "params: {gamma: 0.5, hiddens: [8, 8]}\nsweep: {workers: [1, 2]}\ngroups:\n"
        "  a: {params: {hiddens: [4]}, sweep: {params: {lr: [1e-4, 3e-4]}}}\n"
        "  b: {algorithm: dqn}\n"
    )
    variants = read(text)
    assert [v.name for v in variants] == [
        *(f"a workers={w} lr={lr}" for w in (1, 2) for lr in (0.0001, 0.0003)),
        "b workers=1",
        "b workers=2",
    ]
    assert [(v.settings.params.gamma, v.settings.params.hiddens) for v in variants[3:5]] == [
        (0.5, (4,)),
        (0.5, (8, 8)),
    ]
    collapsed = read(text, "workers=3", "params.lr=0.1", "params.hiddens=[2]")
    assert [v.name for v in collapsed] == ["a", "b"]
    assert {(v.settings.workers, v.settings.params.hiddens) for v in collapsed} == {(3, (2,))}
    assert len(read(text, "sweep.workers=[1, 2, 3]")) == 9


@pytest.mark.parametrize(
    "flag", ["workers", "workers=", "=1", "workers=x", "params.lrr=1", "seeds=[1"]
)
def test_a_bad_flag_is_named(read, flag):
    with pytest.raises(InputError) as caught:
        read(BASE, flag)
    assert caught.value.place == f"--set {flag}"


def test_no_default_depends_on_workers_or_steps(read):
    [small], [large] = read(BASE), read(BASE, "workers=12", "steps=9M")
    assert large.settings.model_copy(update={"workers": 0, "steps": 100_000}) == small.settings


def test_settings_read_back_from_how_they_are_written(read):
    extras = "wrappers: [A, B: {k: 1}]\nresources: {memory: 1GiB}\nparams: {lr: [[0, 1], [5, 0]]}\n"
    [variant] = read(BASE + extras)
    assert read_experiment(variant.settings.as_written()).variants()[0].settings == variant.settings


def test_values():
    assert count("1.1k") == 1100
    assert [seconds(text) for text in (90, "90s", "1h30m", "1.5 min")] == [90, 90, 5400, 90]
    assert [size_in_bytes(text) for text in ("500MB", "2 GiB")] == [500_000_000, 2**31]
    points = ((10, 1.0), (20, 0.0), (40, 2.0))
    assert [value_at(points, step) for step in (0, 10, 15, 20, 30, 99)] == [1, 1, 0.5, 0, 1, 2]
