"""docs/rewards.md, run as it is written."""

import re
import shlex
from pathlib import Path

import pytest
from commands import command_here

import rlsweep

PAGE = (Path(__file__).parents[2] / "docs" / "rewards.md").read_text()


@pytest.mark.slow
def test_the_page_leads_through_three_rewards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = []
    for kind, action, name, text in re.findall(
        r'```(\w+)(?: (title|edit)="(.+?)")?\n(.*?)```', PAGE, re.DOTALL
    ):
        if action == "edit":
            text = re.sub(r"reward = .*\n", text, Path(name).read_text())
        if action:
            Path(name).write_text(text)
        for line in text.splitlines() if kind == "sh" else []:
            done = command_here(*shlex.split(line)[1:])
            print(done.output)
            said.append(" ".join(done.output.split()))
    first, second, third, table, *_ = said
    assert "never saw a reward" in first and "exploit" not in first
    assert "return rose while success fell" in second and "never saw" not in second
    assert not re.search("never saw|exploit|random policy|collapsed", third)
    assert table.index("dock.py edited") < table.index("verdict") < table.index("exploit")
    assert "never saw" in command_here("table", "results/dock", "--earlier", "-v").output
    assert "final return" not in table and "info.distance" in table
    assert "- reward = 2 - distance + reward = before - distance - 0.05" in table

    results = rlsweep.load("results/dock", earlier=True)
    rows = results.table()
    assert list(rows["verdict"]) == ["best", "worse", "worse"]
    assert rows["variant"][0] == "ppo" and rows["success_rate"][0] > 0.9
    assert rows["final_return"].idxmax() != 0
    assert list(rows["changed"][1:]) == ["dock.py edited"] * 2
    assert results.curves(y="success_rate")["variant"].nunique() == 3
    assert Path("rewards.png").read_bytes().startswith(b"\x89PNG")
    assert "reward = 2 - distance" in Path("results/dock/comparison.html").read_text()
