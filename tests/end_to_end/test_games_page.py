"""The tutorial of docs/games.md, run as it is written, but for one seed and with no Ray."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from commands import rlsweep_command

import rlsweep

ROOT = Path(__file__).parents[2]
TUTORIAL = (ROOT / "docs" / "games.md").read_text(encoding="utf-8").partition("## Reference")[0]
GAME = ROOT / "envs" / "tic_tac_toe.py"


def test_the_page_shows_the_shipped_files():
    assert GAME.read_text().split("\n", 2)[2] in TUTORIAL
    assert (ROOT / "experiments" / "tic-tac-toe.yaml").read_text() in TUTORIAL


def test_the_rules_are_what_their_names_say(monkeypatch):
    monkeypatch.setitem(sys.modules, "tic_tac_toe", type("Module", (), runpy.run_path(str(GAME))))
    rules = runpy.run_path(str(GAME.with_name("tic_tac_toe_rules.py")))

    def replies(rule, *cells):
        game = sys.modules["tic_tac_toe"].TicTacToe()
        game.reset()
        for cell in cells:
            game.step(cell)
        return {rules[rule](game.observe(game.agent_selection)) for _ in range(100)}

    assert replies("win_or_block", 0, 3, 1) == {2} and replies("win_or_block", 0, 3, 1, 4, 8) == {5}
    assert replies("perfect", 0) == {4} and replies("perfect", 4) == {0, 2, 6, 8}
    assert replies("perfect", 0, 4, 8) == {1, 3, 5, 7}


@pytest.mark.slow
def test_the_page_leads_to_a_strong_opponent(tmp_path):
    folder, printed = tmp_path, {}
    typed = "".join(f"{cell}\n" for cell in range(9))
    for line in "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)).splitlines():
        program, name, *arguments = shlex.split(line)
        if program == "cd":
            folder /= name
            continue
        arguments += ["--in-process", "--set=seeds=1"] * (name == "run")
        done = rlsweep_command(name, *arguments, cwd=folder, input=typed)
        printed[name] = done.stdout + done.stderr
    assert "no faults found" in printed["check"] and "Warning" not in printed["run"]
    assert printed["play"].endswith("You won 0, drew 0 and lost 1.\n")
    games = rlsweep.load(folder / "results" / "tic-tac-toe").matches
    shares = games.groupby("opponent")["outcome"].value_counts(normalize=True)
    assert shares["random", "win"] > 0.85 and shares["perfect", "draw"] > 0.9

    [program] = re.findall(r'```python title=".+?"\n(.*?)```', TUTORIAL, re.DOTALL)
    program += "import sys; assert not {'ray', 'torch', 'pettingzoo'} & set(sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True
    )
    assert done.stdout.endswith("{'X': 0, 'O': 0}\n") and not done.returncode, done.stderr
