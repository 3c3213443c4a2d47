"""What follows a table: at most eight lines, which hold what matters most."""

import io
import math
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from commands import command_here, write_experiment
from made_up_games import Game, write_game
from rich.cells import cell_len
from synthetic import Variant, grid, puzzle, search, worker_study, write_sweep
from typer.main import get_command

from rlsweep.analysis.briefs import brief
from rlsweep.analysis.diagnosis import EXPLAINED_BY, NEVER_A_FAULT
from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.cli.main import app
from rlsweep.results.versions import open_sweeps
from rlsweep.text import summaries
from rlsweep.text.closing import WORST_FIRST, closing
from rlsweep.text.formats import Format, Output
from rlsweep.view import Results

FEW = {"seeds": (0, 1, 2)}
RULES = {"baselines": {"random": 0, "good": 190, "fair": 120, "poor": 50}, "episode_spread": 10}
TROUBLED = [
    Variant("crashes", statuses={0: "failed", 1: "pending"}, summary={"cut_rate": 0.5}, **RULES),
    Variant("split", finals=(0, 1, 200, 201, 202), **RULES),
    Variant("flat", level=0, spread=0, **RULES),
]
GRID = grid([1e-5, 1e-4, 1e-3], [1, 2], **FEW)
VARIANTS = {
    "one variant": [Variant("ppo", **FEW)],
    "one seed": grid([1e-4, 1e-3], [1], seeds=(0,)),
    "grid": GRID,
    "baselines": grid([1e-4, 1e-3], [1, 2], test_gap=80, **FEW, **RULES),
    "troubled": TROUBLED,
    "all failed": [Variant("ppo", seeds=(0,), statuses={0: "failed"})],
    "batches": puzzle(),
    "workers": worker_study([0, 1, 2, 4], cores=2, resumed=True, **FEW),
    "two studies": [
        replace(v, name=f"{v.name} {env}", env=env, sample_s=cost)
        for env, cost in {"cheap": 1e-6, "costly": 1e-3}.items()
        for v in worker_study([0, 2], **FEW)
    ],
    "envs": [replace(v, name=f"{v.name} {e}", env=e) for e in "ABCD" for v in GRID[2:5]],
    "long names": [replace(v, name=v.name + " hiddens=[256,256]" * 9) for v in TROUBLED],
    "wide names": [replace(v, name=v.name + "学习率" * 15) for v in TROUBLED],
}
STORED = ["format-1-search", "format-2", "format-3"]
KINDS = [*VARIANTS, "search", "unconfirmed", "game", *STORED]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweeps")
    made = {name: write_sweep(root / name, each) for name, each in VARIANTS.items()}
    for name in ("search", "unconfirmed"):
        variants, record = search(200, confirmed=name == "search")
        made[name] = write_sweep(root / name, variants, search=record, records=False)
    rules = {"weak": 1, "even": 3, "strong": 5}
    made["game"] = write_game(root / "game", {"a": 3, "b": 2}, Game(first_move=1), baselines=rules)
    for name in STORED:
        copy = shutil.copytree(Path(__file__).parents[1] / "data" / name, root / name)
        made[name] = open_sweeps([copy])
    return {name: Table.of(stored) for name, stored in made.items()}


class Screen(io.StringIO):
    """Notes, which a table that is printed later pushes out of view."""

    def __init__(self, notes=None):
        super().__init__()
        self.notes = notes

    def write(self, text):
        if self.notes:
            self.notes.seek(0)
            self.notes.truncate()
        return super().write(text)


def after_table(table, show=summaries.show_variants, **options):
    notes = Screen()
    show(table, Output(Format.text, Screen(notes), notes, **options), [])
    return notes.getvalue()


def height(text, width):
    return sum(max(1, math.ceil(cell_len(line) / width)) for line in text.splitlines())


def forms(finding):
    return finding.text, brief(finding), brief(finding, named=False)


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [40, 80, 200])
def test_at_most_eight_lines_follow_and_each_finding_is_whole_or_counted(
    tables, kind, width, monkeypatch
):
    monkeypatch.setenv("COLUMNS", str(width))
    text, found = after_table(tables[kind]), closing(SweepFindings(tables[kind])).findings
    assert height(text, width) <= 8, text
    assert height(after_table(tables[kind], summaries.show_trials), width) <= 8
    said = [f for f in found if any(form in words(text) for form in forms(f))]
    if left_out := len(found) - len(said):
        assert text.splitlines()[-1].startswith(f"{left_out} more finding"), text
    else:
        assert "more finding" not in text


@pytest.mark.parametrize("kind", KINDS)
def test_the_flag_gives_every_finding_in_full(tables, kind):
    found, text = SweepFindings(tables[kind]), words(after_table(tables[kind], verbose=True))
    every = [*found.baselines, *found.verdicts, *found.problems, *found.caveats, *found.games]
    assert all(str(finding) in text for finding in [*every, *found.effects, *found.across_envs])


@pytest.mark.parametrize("kind", ["troubled", "long names", "wide names"])
@pytest.mark.parametrize("width", [40, 80])
def test_what_puts_the_figures_in_doubt_is_never_left_out(tables, kind, width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    text = words(after_table(tables[kind]))
    assert "1 of 15 trials failed" in text and "1 pending" in text and "cut off" in text


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("grid", ["No clear winner", "Next: rlsweep evaluate"]),
        ("baselines", ['"good" beats RL', "among RL variants", "on the test env"]),
        ("search", ['"finalist-01"', "beats your own settings"]),
        ("game", ['"strong" beats RL', "loses 86%", "among RL variants"]),
        ("long names", ["A variant"]),
        ("envs", ["leads across 4 envs"]),
        ("batches", ["larger batch"]),
        ("all failed", ["1 of 1 trial failed", "--trials"]),
    ],
)
def test_the_verdict_the_worst_problem_and_the_next_command_are_there(tables, kind, expected):
    text = words(after_table(tables[kind]))
    assert [part for part in expected if part not in text] == [], text


def test_of_several_worker_studies_the_largest_gain_is_given(tables):
    text = words(after_table(tables["two studies"]))
    assert '"workers=2 costly"' in text and "times" in text and "workers=0 cheap" not in text


def test_every_fault_has_a_rank():
    kinds = {*EXPLAINED_BY, *(kind for causes in EXPLAINED_BY.values() for kind in causes)}
    assert kinds - NEVER_A_FAULT <= set(WORST_FIRST)


def test_the_next_command_can_be_pasted(tables, monkeypatch):
    folder = Path(tables["one variant"].stored.store.folder.location)
    monkeypatch.chdir(folder.parent)
    command = after_table(tables["one variant"]).splitlines()[-1].removeprefix("Next: rlsweep ")
    name, *arguments = shlex.split(command)
    given = get_command(app).commands[name].make_context(name, arguments).params
    assert given["folder"] == "one variant"
    assert given["trial"] in tables["one variant"].stored.manifests


def test_python_is_told_of_keywords(tables):
    text = Results(tables["troubled"].stored).summary()
    assert text.endswith("more findings: results.summary(verbose=True)\n")


@pytest.mark.slow
def test_a_run_ends_within_the_eight_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 512, "seeds": 2}
    file = write_experiment(tmp_path / "pole.yaml", **settings, sweep={"params.lr": [1e-6, 1e-3]})
    done = command_here("run", file, "--in-process")
    after = done.output.rpartition(done.stdout)[2]
    assert height(after, 80) <= 8, after
    assert after.splitlines()[-1].startswith("Report: results/pole/report.html")
