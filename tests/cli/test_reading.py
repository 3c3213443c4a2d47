import json
import re
import shutil
import subprocess
import sys

import pytest
import typer
from synthetic import Variant, grid, puzzle, trial_id, worker_study, write_sweep, write_trial
from typer.testing import CliRunner

from rlsweep.cli import reading
from rlsweep.errors import InputError
from rlsweep.report.page import render
from rlsweep.spec.trial import Trial
from rlsweep.text.formats import Format, Output

app = typer.Typer()
for command in (reading.table, reading.scaling, reading.report, reading.plot):
    app.command()(command)


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("grid")
    write_sweep(path, grid([1e-4, 1e-3], [1, 2], seeds=(0, 1, 2)))
    return path


def test_the_table_is_the_result_and_its_verdicts_are_notes(folder):
    result = cli("table", folder)
    assert "±" in result.stdout
    assert "leads with" in result.stderr
    assert "leads with" not in result.stdout


def test_rows_and_columns_can_be_chosen(folder):
    result = cli(
        "table",
        folder,
        "--trials",
        "--where",
        "lr=1e-3",
        "--columns",
        "seed,params.lr",
        "--format",
        "json",
    )
    assert (
        json.loads(result.stdout) == [{"seed": seed, "params.lr": 0.001} for seed in (0, 1, 2)] * 2
    )
    assert len(json.loads(cli("table", folder, "--effects", "--format", "json").stdout)) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("table --rank-by final", "Choose from final_return|Did you mean final_return"),
        ("table --rank-by success_rate", "no finished trial has"),
        ("table --columns final_retrun", "Did you mean final_return"),
        ("table --where lr", "KEY=VALUE"),
        ("table --where worker=1", "Did you mean workers"),
        ("table --where lr=5", "0.0001 and 0.001"),
        ("table --trials --effects", "Give one"),
        ("table --across-envs", "Sweep env"),
        ("scaling", "workers: "),
        ("plot -o x.jpg", ".png, .svg or .pdf"),
        ("plot -o x.png --figure heat-map", "Did you mean heatmap"),
        ("plot -o x.png --x wall_time", "Did you mean wall_time_s"),
        ("plot -o x.png --figure ranking --by lr", "no such choice"),
        ("plot -o x.png --figure ranking --band sd", "no such choice"),
        ("plot -o x.png --band std", "Did you mean sd"),
        ("plot -o x.png --size 3x2", "3.3x2.4in"),
        ("plot -o x.png --size large", "600x400"),
        ("plot -o x.png --smoothing 20", "25%"),
        ("plot -o x.png --y episode_lenght", "Did you mean episode_length"),
        ("plot -o x.png --y nonsense", "nonsense is not a column of these results"),
        ("plot -o x.png --y final_return", "one value for each trial"),
        ("plot -o x.png --y info.cost", "Add cost to record_info"),
        ("plot -o x.png --figure evaluation --y gradient_steps", "only in training"),
        ("plot -o x.png --label nobody=A", "The names are"),
        ("plot -o x.png --by lr --label lr=0.001=lr=0.0001", "its own label"),
        ("plot -o x.png --figure speedup", "two worker counts"),
    ],
)
def test_bad_input_names_a_remedy(folder, arguments, message):
    with pytest.raises(InputError, match=message):
        cli(*arguments.split(), folder)


def test_earlier_trials_are_noted_and_shown_on_request(tmp_path):
    old = Variant("old")
    earlier = [Trial(id=trial_id("old", 0), variant=old.record, seed=0)]
    stored = write_sweep(tmp_path, [Variant("new")], records=False, earlier=earlier)
    write_trial(stored.store, old, 0, records=False)
    plain, full = cli("table", tmp_path), cli("table", tmp_path, "--earlier")
    assert "1 trial no longer" in plain.stderr
    assert "old" not in plain.stdout
    assert "old (earlier 1)" in full.stdout
    assert "no longer" not in full.stderr


def test_returns_from_an_earlier_version_of_the_env_are_ranked_apart(tmp_path):
    old = Variant("a", level=9000, learns_as="old")
    record = old.record.model_copy(update={"env_key": "other rewards"})
    earlier = [Trial(id=trial_id("a", n), variant=record, seed=n) for n in old.seeds]
    stored = write_sweep(tmp_path, [Variant("b")], records=False, earlier=earlier)
    for seed in old.seeds:
        write_trial(stored.store, old, seed, records=False)
    rows = json.loads(cli("table", tmp_path, "--earlier", "--format", "json").stdout)
    assert [(row["env"], row["rank"], row["verdict"]) for row in rows] == [
        ("Toy-v0", 1, None),
        ("Toy-v0 (earlier 1)", 1, None),
    ]


def test_effects_of_env_config_compare_only_what_the_reward_does_not_scale(tmp_path):
    variants = [
        Variant(
            f"bonus={bonus}",
            env=f"Toy-v0 bonus={bonus}",
            swept={"env_config.bonus": bonus},
            level=100 * bonus,
            summary={"success_rate": 1 / bonus},
        )
        for bonus in (1, 10)
    ]
    write_sweep(tmp_path, variants, records=False)
    for by, expected in {"final_return": [None, None], "success_rate": ["best", "worse"]}.items():
        result = cli("table", tmp_path, "--effects", "--rank-by", by, "--format", "json")
        assert [row["verdict"] for row in json.loads(result.stdout)] == expected
        assert ("its rewards" in result.stderr) == (by == "final_return")


def test_a_minus_ranks_the_lowest_first(tmp_path):
    variants = [Variant(f"{n} illegal", summary={"final_info": {"illegal": n}}) for n in (12, 0)]
    write_sweep(tmp_path, variants, records=False)
    rows = json.loads(cli("table", tmp_path, "--rank-by=-info.illegal", "--format", "json").stdout)
    assert [(row["info.illegal"], row["verdict"]) for row in rows] == [(0, "best"), (12, "worse")]


@pytest.mark.parametrize("view", [[], ["--trials"]])
def test_cut_episodes_and_missing_ones_are_shown_with_a_remedy(tmp_path, view):
    figures = {"cut_rate": 0.5, "train_return": None, "auc": None, "episodes": 0}
    stored = write_sweep(tmp_path, [Variant("long", summary=figures)], records=False)
    result = cli("table", tmp_path, *view, "--verbose")
    for word in ("cut", "50%", "train"):
        assert word in result.stdout
    for text in (" ".join(result.stderr.split()), render(stored)):
        assert "Set max_episode_steps" in text
        assert "no training episode ended" in text


@pytest.mark.parametrize(
    "arguments", ["table", "table --trials", "table --columns steps_per_s", "scaling"]
)
def test_doubtful_timings_are_flagged_wherever_they_show(tmp_path, arguments):
    write_sweep(tmp_path, worker_study([1, 4], cores=2, resumed=True), records=False)
    output = cli(*arguments.split(), tmp_path).output.lower()
    assert "oversubscribed" in output
    assert "resumed" in output


def test_scaling_names_the_cause_in_every_format(tmp_path, capsys):
    stored = write_sweep(tmp_path, puzzle(), records=False)
    for format in Format:
        result = cli("scaling", tmp_path, "--format", format)
        prose = result.stdout if format in ("text", "markdown") else result.stderr
        assert "The cause is the batch" in " ".join(prose.split())
    reading.show_summary(stored, Output(Format.json, verbose=True))
    out, err = capsys.readouterr()
    assert len(json.loads(out)) == 3
    assert "The cause is the batch" in " ".join(err.split())


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<svg"), ("pdf", b"%PDF")]
)
@pytest.mark.slow
def test_plot_writes_each_type_of_file(folder, tmp_path, suffix, start):
    output = tmp_path / "new" / f"figure.{suffix}"
    cli("plot", folder, "-o", output, "--by", "lr", "--x", "wall_time_s")
    assert output.read_bytes().startswith(start)
    assert suffix != "svg" or b">lr=0.0001<" in output.read_bytes()


def test_the_report_can_be_ranked_on_another_column(tmp_path):
    write_sweep(tmp_path, [Variant("high", level=210, pace=6000), Variant("quick", pace=1000)])
    for options, leader in {"": "high", "--rank-by auc": "quick"}.items():
        cli("report", tmp_path, *options.split())
        assert f"<h2>{leader}</h2>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def svg(folder, tmp_path, *options):
    result = cli("plot", folder, "-o", tmp_path / "figure.svg", *options)
    return (tmp_path / "figure.svg").read_text(), result.stderr


def test_a_caption_is_drawn_unless_the_figure_is_for_a_paper(folder, tmp_path):
    for flags in (["--size", "3x2in"], ["--no-caption"]):
        plain, said = svg(folder, tmp_path, *flags)
        assert "Band: lowest to highest seed" in said
        assert "mean over seeds" not in plain
    for flags in ([], ["--size", "6x4in", "--caption"]):
        assert "mean over seeds" in svg(folder, tmp_path, *flags)[0]


def test_a_figure_gets_a_file_name_of_its_own(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("plot", folder, "--figure", "ranking").stdout == "made-up-ranking.png\n"
    assert (tmp_path / "made-up-ranking.png").read_bytes().startswith(b"\x89PNG")


def test_a_figure_for_a_paper_has_its_size_and_labels(folder, tmp_path):
    labels = ["--title", "T1", "--x-label", "X1", "--y-label", "Y1"]
    labels += ["--label", "ppo lr=0.001 num_epochs=1=Ours, k=1"]
    drawn, _ = svg(folder, tmp_path, "--size", "3.5x2.5in", *labels)
    assert 'width="252pt" height="180pt"' in drawn
    texts = set(re.findall(r">([^<]+)</text>", drawn))
    assert {"T1", "X1", "Y1", "Ours, k=1"} <= texts
    assert not {"Env steps", "Training return", "ppo lr=0.001 num_epochs=1"} & texts
    cli("plot", folder, "-o", tmp_path / "figure.png", "--size", "3x2in")
    assert (tmp_path / "figure.png").read_bytes()[16:24] == (900 << 32 | 600).to_bytes(8)


@pytest.mark.slow
def test_each_choice_of_curve_changes_what_is_drawn(folder, tmp_path):
    choices = ["", "--band sd", "--band se", "--band none", "--smoothing 0", "--no-seeds"]
    choices += ["--y episode_length"]
    drawn = [re.findall(r' d="[^"]*"', svg(folder, tmp_path, *c.split())[0]) for c in choices]
    assert len(set(map(tuple, drawn))) == len(choices)


@pytest.fixture
def paper_table(tmp_path):
    summary = {"success_rate": 0.5, "train_time_s": 12.5}
    name = 'γ=0.9 & "a_b" 5% #1'  # noqa: RUF001
    variant = Variant(name, seeds=(0, 1, 2), finals=(-11, -10, -9), summary=summary, resumed=True)
    write_sweep(tmp_path, [variant], records=False)
    columns = "variant,final_return,success_rate,train_time_s"
    return cli("table", tmp_path, "--columns", columns, "--format", "latex").stdout


def test_chosen_columns_keep_their_units_and_intervals(paper_table):
    head, row = (line.split(" & ") for line in paper_table.splitlines() if " & " in line)
    assert head == ["variant", "final return", "success", r"time \\"]
    assert row[1:] == [r"$-$10.0 $\pm$ 2.5", r"50\% (every seed)", r"12.5 s+ (every seed) \\"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_a_latex_table_compiles_without_any_package(paper_table, tmp_path):
    paper = rf"\documentclass{{article}}\begin{{document}}{paper_table}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_table_leaves_the_slow_libraries_alone(folder):
    code = (
        "import sys; from rlsweep.cli.reading import table; assert 'pandas' not in sys.modules;"
        "table(sys.argv[1:]);"
        "assert not {'ray', 'torch', 'altair', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, folder], check=True, capture_output=True)
