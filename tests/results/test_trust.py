import json
import shutil
from pathlib import Path
from unittest import mock

import pytest
from markets import BASE, planned, trained
from typer.testing import CliRunner

import rlsweep
from rlsweep import running
from rlsweep.cli.main import app
from rlsweep.cluster.submitted import SubmittedJob
from rlsweep.errors import InputError
from rlsweep.results.folder import Folder
from rlsweep.results.store import Store
from rlsweep.sweep.progress import Display

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def evaluates(folder, *flags):
    result = command("evaluate", folder, "--episodes=1", *flags)
    assert result.exit_code == 0 or f"rlsweep trust {folder}" in str(result.exception)
    return result.exit_code == 0


def edit_sweep(folder, change):
    store = Store(folder)
    sweep = store.sweep()
    change(sweep)
    store.write_sweep(sweep)


def recipe(sweep):
    return next(iter(sweep.envs.values())).recipe


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("made"), check=True).folder.path


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "renamed")


@pytest.fixture
def other_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def test_ones_own_folder_asks_nothing_when_it_is_moved_or_fetched(folder, tmp_path):
    assert command("fetch", folder, "--out", tmp_path / "fetched").exit_code == 0
    assert evaluates(folder) and evaluates(tmp_path / "fetched")


def test_anothers_folder_is_read_freely_and_run_once_it_is_trusted(folder, other_user, tmp_path):
    assert len(rlsweep.load(folder).table()) == 1 and rlsweep.load_policy(folder)
    assert not evaluates(folder) and not evaluates(folder, "--all")
    assert not evaluates(folder, "--video", tmp_path / "film.gif")
    assert "the env Market" in command("trust", folder).stderr
    assert evaluates(folder)


def test_what_a_cluster_writes_is_trusted_where_it_was_submitted(tmp_path, other_user, monkeypatch):
    running.checked(planned(tmp_path / "out"), Display())
    with monkeypatch.context() as head:
        head.setenv("XDG_CONFIG_HOME", str(tmp_path / "head"))
        trained(tmp_path / "out", check=True)
    assert evaluates(tmp_path / "out")


def test_edited_code_is_not_run_and_running_the_experiment_restores_it(folder, tmp_path):
    [source] = folder.glob("source/*/market.py")
    source.write_text(f"{source.read_text()}\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n")
    assert not evaluates(folder)
    trained(folder, check=True)
    assert evaluates(folder) and not (tmp_path / "ran").exists()


EDITS = [
    ("blueprint", "imports", ["this"]),
    ("blueprint", "wrappers", [["builtins:print", {}]]),
    ("blueprint", "python", "other/python"),
    ("blueprint", "config", {"xml_file": "other.xml"}),
    ("blueprint", "registration", json.dumps({"id": "CartPole-v1", "entry_point": "this:s"})),
    ("snapshot", "folders", ["elsewhere"]),
    ("snapshot", "root", "elsewhere"),
]


@pytest.mark.parametrize(("part", "key", "value"), EDITS)
def test_an_edited_recipe_is_not_obeyed(folder, tmp_path, part, key, value):
    for each in folder, shutil.copytree(DATA / "format-2", tmp_path / "cartpole"):
        edit_sweep(each, lambda sweep: recipe(sweep)[part].update({key: value}))
        assert not evaluates(each)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_one_of_gymnasiums_own_envs_needs_no_trust(name, other_user):
    assert evaluates(DATA / name)


@pytest.mark.parametrize(
    "stored",
    [
        {"imports": ["planted.py"]},
        {"wrappers": ["planted.py:Wrapper"]},
        {"evaluation": {"wrappers": ["planted.py:Wrapper"]}},
        {"env_python": "planted.py"},
    ],
)
def test_resuming_takes_no_code_from_a_folders_defaults(folder, tmp_path, monkeypatch, stored):
    monkeypatch.chdir(tmp_path)
    Path("planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    edit_sweep(folder, lambda sweep: sweep.defaults["ppo"].update(stored))
    plan, _ = running.prepare(BASE, None, folder, in_process=True)
    settings = plan.variants[0].settings
    assert not (settings.imports or settings.env_python or Path("ran").exists())


def test_a_config_folder_that_cannot_be_written_stops_no_run(tmp_path, other_user):
    (tmp_path / "config").touch()
    trained(tmp_path / "out", check=True)
    with pytest.raises(InputError, match="Set XDG_CONFIG_HOME"):
        rlsweep.trust(tmp_path / "out")


@pytest.mark.parametrize("verb", ["status", "logs", "stop"])
def test_the_token_goes_only_to_an_address_that_the_user_gave(tmp_path, verb):
    def contacted(*flags):
        with mock.patch("rlsweep.cluster.client.Jobs", side_effect=InputError("", "")) as jobs:
            command(verb, tmp_path, *flags)
        return [call.args[0] for call in jobs.call_args_list]

    own, other = "http://127.0.0.1:8265", f"http://{verb}.invalid"
    SubmittedJob(job="rlsweep-1", jobs_url=own).write(Folder(tmp_path))
    assert contacted() == [own]
    (tmp_path / "job.json").write_text(json.dumps({"job": "rlsweep-1", "jobs_url": other}))
    assert contacted() == [] and contacted("--jobs-url", own) == [own]
    assert other in rlsweep.trust(tmp_path)[0]
    assert contacted() == [other]
