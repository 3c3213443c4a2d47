"""The first thing that a new user runs, in full but for its waiting, which changes no result."""

from pathlib import Path

import pytest
from commands import command_here

import rlsweep
from rlsweep.analysis.diagnosis import problems
from rlsweep.analysis.table import Table
from rlsweep.results.versions import open_sweeps

ROOT = Path(__file__).parents[2]
DEMO = "experiments/quickstart.yaml"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The results folder, and what the run printed."""
    top = tmp_path_factory.mktemp("demo")
    command_here("init", top)
    options = ["--in-process", "--set=env_config.wait_ms=0", "--out", top / "results"]
    return top / "results", command_here("run", top / DEMO, *options).output


def test_it_warns_of_nothing(demo):
    folder, printed = demo
    assert "warning" not in printed.lower()
    assert [finding.kind for finding in problems(Table.of(open_sweeps([str(folder)])))] == []


def test_both_algorithms_beat_the_rule(demo):
    folder, printed = demo
    table = rlsweep.load(folder).table().set_index("variant")
    rule = table.loc["rule"]
    assert rule["verdict"] == "worse" and rule["rl_gain_low"] > 0
    assert 'RL beats "rule"' in printed
    best = table.groupby("algorithm")["final_return"].max()
    assert best["ppo"] > rule["final_return_high"] < best["dqn"]


def test_sensors_matter(demo):
    effects = rlsweep.load(demo[0]).effects().set_index(["setting", "value"])["verdict"]
    assert effects["env_config.sensors"].to_dict() == {"true": "best", "false": "worse"}
