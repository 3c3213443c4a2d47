"""Python does all that the commands do, and gives the same answers."""

import base64
import inspect
import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import fields
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import typer
from commands import command_here, write_experiment
from markets import BASE, trained
from synthetic import Variant, grid, puzzle, write_sweep

import rlsweep
from rlsweep import ClusterJob, InputError, Results
from rlsweep.cli.main import app
from rlsweep.keywords import in_python
from rlsweep.report.plot import Plot
from rlsweep.report.plot_options import PlotOptions
from rlsweep.results.store import Store

READING = [rlsweep.load, Results.where]
TWINS = {
    "init": [rlsweep.init],
    "check": [rlsweep.check],
    "plan": [rlsweep.plan, rlsweep.forecast],
    "run": [rlsweep.run, Results.summary],
    "table": [*READING, Results.summary, Results.trials, Results.effects, Results.across_envs],
    "scaling": [*READING, Results.summary, Results.scaling],
    "report": [*READING, Results.report],
    "plot": [*READING, Results.plot, PlotOptions, Plot.save],
    "evaluate": [rlsweep.load, Results.evaluate, Results.video, Results.summary],
    "export": [rlsweep.load, Results.export],
    "watch": [rlsweep.watch],
    "play": [*READING, rlsweep.play],
    "trust": [rlsweep.trust],
    "submit": [rlsweep.submit, rlsweep.slurm_script, ClusterJob.wait, Results.summary],
    "status": [rlsweep.find_job, ClusterJob.status],
    "logs": [rlsweep.find_job, ClusterJob.logs, ClusterJob.follow],
    "stop": [rlsweep.find_job, ClusterJob.stop],
    "fetch": [rlsweep.fetch],
}
RENAMED = {
    "file": "experiment",
    "folders": "folder",
    "sets": "overrides",
    "output": "path",
    "every_trial": "all_trials",
    "video_episodes": "episodes",
    "no_wait": "wait",
    "dry_run": "slurm_script",
    "no_render": "render",
}


def offered(twin):
    if twin is PlotOptions:
        return {field.name for field in fields(twin)}
    twin = getattr(twin, "func", twin)
    return {twin.__name__, *inspect.signature(twin).parameters}


def test_every_command_and_option_has_a_twin():
    commands = typer.main.get_command(app).commands
    assert set(commands) == set(TWINS)
    for name, command in commands.items():
        wanted = {RENAMED.get(option.name, option.name) for option in command.params}
        wanted -= {"format", "no_browser"}  # Python gives a frame, and never opens a browser.
        assert wanted <= set().union(*map(offered, TWINS[name])), name


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    write_sweep(folder, grid([1e-4, 1e-3], [1, 2], seeds=(0, 1, 2)))
    return rlsweep.load(folder)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    folder = tmp_path_factory.mktemp("market")
    trained(folder, seeds=2)
    return rlsweep.load(folder)


def as_frame(*arguments):
    done = command_here(*arguments, "--format=csv")
    return pd.read_csv(io.StringIO(done.stdout), dtype={"trial": str})


def test_printing_gives_the_terminals_table_and_answer(swept):
    assert swept.summary(verbose=True) == command_here("table", swept.path, "-v").output
    assert "Next: results.evaluate(trial=" in str(swept)
    assert "±" in str(swept) and "leads with" in str(swept)


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"format": "latex", "columns": ["variant", "auc"]}, "table --columns variant,auc"),
        ({"format": "markdown", "of": "effects"}, "table --effects"),
        ({"format": "csv", "of": "trials", "rank_by": "auc"}, "table --trials --rank-by auc"),
    ],
)
def test_a_table_for_a_paper_is_the_commands_output(swept, keywords, flags):
    done = command_here(*flags.split(), swept.path, "--format", keywords["format"])
    assert swept.summary(**keywords) == done.stdout


def test_the_scaling_table_is_the_commands_output(tmp_path):
    text = Results(write_sweep(tmp_path, puzzle(), records=False)).summary("scaling")
    assert text == command_here("scaling", tmp_path).stdout and "Worker counts" in text


def test_where_takes_numpys_values_and_alternatives(swept):
    part = swept.where(lr=np.float64(1e-3), seed=np.arange(2))
    flags = "--where=lr=1e-3", "--where=seed=0", "--where=seed=1"
    assert set(part.trials["trial"]) == set(as_frame("table", swept.path, "--trials", *flags).trial)
    assert len(part.trials) == 4
    assert os.fspath(swept) == swept.path
    with pytest.raises(InputError, match="no path names them"):
        os.fspath(part)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda r: r.table(rank_by="final"), "^rank_by: final is not"),
        (lambda r: r.summary(columns=["ac"]), "^columns: ac is not"),
        (lambda r: r.summary("across_envs"), '^of="across_envs": there is nothing'),
        (lambda r: r.summary(format="tex"), "Choose from text, csv"),
        (lambda r: r.where(lr=7), "^where: no trial is left"),
        (lambda r: r.plot(font_size=1), "^font_size: "),
        (lambda r: r.evaluate(episodes=0), "^episodes: this cannot be 0"),
        (lambda r: r.evaluate(overrides={"env_config.f": len}), "only by numbers"),
        (lambda r: r.evaluate(trial="x"), "`results.trials` lists them"),
        (lambda r: r.evaluate(all_trials=True, checkpoint="top"), "Choose best or last"),
        (lambda r: r.where(seed=0).report(), "without where"),
        (lambda r: rlsweep.run(BASE, time_limit="soon"), "^time_limit: this must be a duration"),
        (lambda r: rlsweep.submit(BASE, jobs_url="head", out="x"), "^jobs_url: this is not"),
        (lambda r: rlsweep.fetch(r, out=r), "Give another with `out`"),
    ],
)
def test_errors_name_keywords(swept, call, words):
    with pytest.raises(InputError, match=words) as error:
        call(swept)
    assert " --" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "python"),
    [
        ("Lower it (--set resources.gpus=0).", 'Lower it (`overrides={"resources.gpus": 0}`).'),
        ("Run with --max-concurrent 1.", "Run with `max_concurrent=1`."),
        ("`--checkpoint last` or `--all`", '`checkpoint="last"` or `all_trials=True`'),
        ("`rlsweep table --earlier --where x=1`", "`rlsweep table --earlier --where x=1`"),
        ("the simulator lacks --headless", "the simulator lacks --headless"),
    ],
)
def test_only_our_own_flags_are_reworded(text, python):
    assert in_python(text) == python


@pytest.mark.slow
def test_a_notebook_shows_the_answer_the_table_and_a_figure_offline(tmp_path):
    name = "<script>alert(1)</script>"
    html = Results(write_sweep(tmp_path, [Variant(name, level=300), Variant("b")]))._repr_html_()
    assert "&lt;script&gt;" in html and "<script" not in html and "://" not in html
    assert "<table>" in html and re.search(r"<p>.*&lt;script&gt;.*</p>", html)
    assert base64.b64decode(re.search('base64,([^"]+)', html)[1]).startswith(b"\x89PNG")


def test_a_notebook_shows_results_with_nothing_to_draw(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a")], records=False)
    assert "<table>" in Results(stored)._repr_html_()


@pytest.mark.slow
def test_evaluate_plays_the_commands_episodes(market):
    frame = market.evaluate(episodes=4, seed=3, sample=True, overrides={"env_config.price": 2})
    flags = "--episodes=4", "--seed=3", "--sample", "--set=env_config.price=2"
    same = ["trial", "episodes", "mean_return", "std_return"]
    pd.testing.assert_frame_equal(frame[same], as_frame("evaluate", market.path, *flags)[same])
    free = {"evaluation.env_config.price": 0, "env_config.bonus": 7}
    every = market.evaluate(episodes=2, overrides=free, all_trials=True)
    assert every[["final_return", "seeds"]].to_numpy().tolist() == [[35, 2]]


@pytest.mark.slow
def test_baselines_play_the_episodes_of_evaluate(market, tmp_path, monkeypatch, capsys):
    shutil.copytree(market, tmp_path / "out")
    (tmp_path / "rules.py").write_text("def sell(observation):\n    return 1\n")
    baselines = {"sell": f"{tmp_path}/rules.py:sell", "twin": market}
    experiment = BASE | {"seeds": 2, "baselines": baselines}
    results = rlsweep.run(experiment, out=tmp_path / "out", in_process=True)
    assert set(results.scores["baseline"]) == {"sell", "twin", "random"}
    frame = results.evaluate(episodes=3, overrides={"env_config.price": np.int64(4)})
    means = dict(zip(frame["variant"], frame["mean_return"], strict=True))
    assert means["sell"] == 20 > means["random"] and means["twin"] == means["ppo"]
    dear = {"env_config.price": 4}
    table = results.evaluate(episodes=3, overrides=dear, all_trials=True).set_index("variant")
    ours, sell, twin = (table.loc[name] for name in ("ppo", "sell", "twin"))
    assert sell["baseline"] and sell["final_return"] == 20 and twin["seeds"] == 2
    assert sell["rl_gain"] == pytest.approx(ours["final_return"] - 20)
    assert table["verdict"].notna().all()


@pytest.mark.slow
def test_a_part_gives_its_own_top_policy(market, tmp_path):
    for seed, trial in zip(market.trials["seed"], market.trials["trial"], strict=True):
        part = market.where(seed=seed)
        assert list(part.evaluate(episodes=1)["trial"]) == [trial]
        saved = rlsweep.load_policy(part).save(tmp_path / "a.zip")
        assert saved.read_bytes() == market.export(tmp_path / "b.zip", trial=trial).read_bytes()


@pytest.mark.slow
def test_an_exported_zip_plays_without_ray_torch_or_its_folder(market, tmp_path):
    path, observations = market.export(tmp_path / "p.zip"), [[-3.0], [0.0], [0.5], [3.0]]
    code = (
        "import sys, rlsweep; policy = rlsweep.load_policy('p.zip'); policy.reset(seed=0);"
        f"print(policy({observations}, sample=True).tolist());"
        "assert not {'ray', 'torch', 'pandas'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    policy = rlsweep.load_policy(market)
    policy.reset(seed=0)
    assert (done.stderr, done.stdout) == ("", f"{policy(observations, sample=True).tolist()}\n")
    with pytest.raises(InputError, match="no trial or checkpoint to choose"):
        rlsweep.load_policy(path, checkpoint="last")


@pytest.mark.slow
def test_plan_and_check_give_the_commands_rows(market, tmp_path, capsys):
    file = write_experiment(tmp_path / "market.yaml", **BASE)
    planned = rlsweep.plan(file, overrides={"steps": 200})
    pd.testing.assert_frame_equal(planned, as_frame("plan", file, "--set=steps=200"))
    assert len(rlsweep.plan(BASE, out=market, overrides={"seeds": 3})) == 3
    assert list(rlsweep.check(BASE)["mean_episode_length"]) == [5]
    assert "should take roughly" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("code", "state", "error"),
    [(1, "failed", None), (130, "stopped", None), (2, "failed", "log says"), (-9, "failed", "cut")],
)
def test_waiting_gives_results_unless_the_job_itself_failed(swept, capsys, code, state, error):
    from ray.job_submission import JobDetails

    from rlsweep.cluster.ray_job import RayJob

    details = JobDetails(type="SUBMISSION", status="FAILED", entrypoint="", driver_exit_code=code)
    jobs = SimpleNamespace(url="there", details=lambda job: details, logs=lambda job: "a line\n")
    job = ClusterJob(RayJob(jobs, "ours"), Store(swept))
    assert job.status().startswith(f"Job ours on there: {state}.\nTrials: 12 finished.")
    with pytest.raises(rlsweep.RlsweepError, match=error) if error else nullcontext():
        assert job.wait().path == swept.path
    assert capsys.readouterr().err == job.logs() == "a line\n"


def test_init_keeps_what_is_there(tmp_path):
    (tmp_path / "cluster.yaml").write_text("mine")
    assert tmp_path / "experiments" / "quickstart.yaml" in rlsweep.init(tmp_path)
    assert rlsweep.init(tmp_path) == [] and (tmp_path / "cluster.yaml").read_text() == "mine"
