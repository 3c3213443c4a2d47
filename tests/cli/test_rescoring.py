import json

import pytest
from markets import first_trial, trained
from typer.testing import CliRunner

from rlsweep.cli.main import app


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("scored"), seeds=2, sweep={"env_config.price": [1, 2]})


def evaluate(store, *flags):
    return CliRunner().invoke(app, ["evaluate", store.folder.location, "--format=json", *flags])


@pytest.mark.slow
def test_every_trial_is_scored_on_the_changed_env(store):
    result = evaluate(store, "--all", "--set=env_config.price=0", "--set=env_config.bonus=7")
    assert [(r["final_return"], r["seeds"]) for r in json.loads(result.stdout)] == [(35, 2)] * 2
    assert "best policy" in result.stderr


def test_sampling_varies_what_greedy_actions_repeat(store):
    trial = f"--trial={first_trial(store)}"
    [greedy], [sampled] = (
        json.loads(evaluate(store, trial, *f).stdout) for f in ([], ["--sample"])
    )
    assert greedy["std_return"] == 0 < sampled["std_return"]
    assert greedy["recorded_return"] == greedy["mean_return"] and not sampled["recorded_return"]


@pytest.mark.parametrize(
    ("flag", "words"),
    [("env_config.size=2", "shape (2,) with --set"), ("params.lr=1", "cannot change params")],
)
def test_a_change_that_cannot_be_scored_is_refused(store, flag, words):
    assert words in str(evaluate(store, "--all", f"--set={flag}").exception)
