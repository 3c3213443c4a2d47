"""What the page, the figures and the terminal show of a real run, and what they leave alone."""

import shutil
from pathlib import Path

import pytest
from synthetic import Variant, write_sweep
from typer.testing import CliRunner

import rlsweep
from rlsweep.cli.main import app

pytestmark = pytest.mark.slow

SECRETS = ("hunter-one", "hunter-two", "swordfish", "letmein")
ENV = """\
import gymnasium as gym, numpy as np

class Shop(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, token, db, password, max_tokens):
        if password == "refused-one":
            raise ValueError(f"{password} is wrong")
        self.token, self.steps = token, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.full(1, 2, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action), True, False, {}
"""
EXPERIMENT = """\
env: shop.py:Shop
algorithm: ppo
steps: 64
seeds: 2
num_envs: 2
params: {steps_per_round: 32, minibatch_size: 32, num_epochs: 1, hiddens: [2]}
evaluation: {episodes: 1, final_episodes: 2}
env_config:
  db: postgres://me:swordfish@localhost/shop
  max_tokens: 512
sweep:
  env_config.token: [hunter-one, hunter-two]
"""


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "shop.py").write_text(ENV)
    (file := folder / "e.yaml").write_text(EXPERIMENT)
    out = folder / "out"
    said = command("run", file, "--out", out, "--in-process", "--set=env_config.password=letmein")
    return out, said


def test_no_secret_is_shown(shop, tmp_path):
    out, said = shop
    command("plot", out, "-o", figure := tmp_path / "curves.svg")
    views = [[], ["--trials"], ["--format=json"], ["--trials", "--format=csv"]]
    page, results = (out / "report.html").read_text(encoding="utf-8"), rlsweep.load(out)
    shown = [said, page, figure.read_text(encoding="utf-8"), results.trials.to_csv()]
    shown += [command("table", out, *view) for view in views]
    assert [secret for secret in SECRETS for text in shown if secret in text] == []
    assert "max_tokens: 512" in page and "postgres://me:***@localhost/shop" in page
    assert results.table()["seeds"].tolist() == [2, 2]


def test_an_error_that_quotes_a_secret_is_masked(shop):
    overrides = {"env_config.password": "refused-one"}
    with pytest.raises(rlsweep.RlsweepError, match=r"\*\*\* is wrong") as caught:
        rlsweep.run(shop[0].parent / "e.yaml", out=shop[0].parent / "other", overrides=overrides)
    assert "refused-one" not in str(caught.value)


def test_an_older_folders_names_lose_their_secrets_and_stay_apart(tmp_path):
    variants = [Variant(f"token={s}", swept={"env_config.token": s}) for s in SECRETS[:2]]
    write_sweep(tmp_path, variants, records=False)
    table = rlsweep.load(tmp_path).table()
    assert sorted(table["variant"]) == ["token=***", "token=*** (2)"]
    assert "hunter" not in table.to_csv() and table["seeds"].tolist() == [5, 5]


def test_the_checks_warnings_reach_the_page(shop):
    out, said = shop
    warning = next(line for line in said.splitlines() if line.startswith("Warning: "))
    assert "observation[0] is 2" in warning
    assert "observation[0] is 2" in (out / "report.html").read_text(encoding="utf-8")


def test_a_report_of_the_users_own_stays_and_an_older_one_of_ours_does_not(shop, tmp_path):
    out = shutil.copytree(shop[0], tmp_path / "out")
    page = out / "report.html"
    older = page.read_bytes().rpartition(b"\n<!--")[0]
    page.write_text("<!doctype html><p>Mine</p>")
    assert "rlsweep report" in Path(rlsweep.load(out).report()).read_text(encoding="utf-8")
    assert page.read_text() == "<!doctype html><p>Mine</p>"
    page.write_bytes(older)
    assert rlsweep.load(out).report() == str(page) and page.read_bytes() != older
