"""Results belong to the files that made them."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading import snapshot
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.seeds import Stream
from rlsweep.errors import TrialError
from rlsweep.planning.trials import trials_of
from rlsweep.results.store import Store
from rlsweep.spec.experiment import read_experiment
from rlsweep.sweep.index import Index
from rlsweep.sweep.plan import make_plan

HERE = "from pathlib import Path\nHERE = Path(__file__).parent"
STORED_ID = "38079a614591"


def source_hash(request):
    return resolve(request).facts.source_hash


def seeded(resolved):
    return closing(SeededEnv(resolved, 0, Stream.TRAIN, 0))


@pytest.mark.parametrize("name", ["./robot.xml", "robot.xml", "{folder}/robot.xml"])
def test_a_file_that_a_setting_names_counts_though_it_is_never_opened(project, name):
    project.walk(arguments=", models")
    project.write("robot.xml", "9.8")
    request = project.request(config={"models": {"arm": [name.format(folder=project.folder)]}})
    before = resolve(request)
    with seeded(before) as env:
        env.reset(0)
        project.write("robot.xml", "1.6")
        with pytest.raises(TrialError, match=r"robot\.xml has changed since the sweep began"):
            env.reset(1)
    assert source_hash(request) != before.facts.source_hash


def test_a_named_file_that_the_env_writes_does_not_count(project):
    project.walk(arguments=", log", init="open(log, 'a').write('x')")
    request = project.request(config={"log": str(project.write("log.txt", ""))})
    assert source_hash(request) == source_hash(request)


def test_a_named_folder_that_was_not_seen_in_use_is_a_warning(project):
    project.walk(arguments=", meshes")
    project.write("meshes/arm.stl", "")
    [warning] = check_env(project.request(config={"meshes": "./meshes"})).warnings
    assert "meshes: the env was not seen to read from this folder" in warning


def test_swapping_two_files_of_one_name_counts(project):
    request = project.walk(top=HERE, init="[(HERE / d / 'x').read_text() for d in 'ab']")
    hashes = set()
    for first, second in ("12", "21"):
        project.write("a/x", first), project.write("b/x", second)
        hashes.add(source_hash(request))
    assert len(hashes) == 2


def test_a_file_far_from_the_env_counts_but_is_not_stored(project, tmp_path_factory):
    (far := tmp_path_factory.mktemp("far") / "prices.csv").write_text("1")
    request = project.elsewhere("deep/down").walk(init=f"open({str(far)!r}).read()")
    before = resolve(request)
    far.write_text("2")
    assert source_hash(request) != before.facts.source_hash and set(before.sources) == {"walk.py"}


def test_a_module_imported_at_an_episodes_end_is_stored(project):
    project.write("bonus.py", "")
    assert "bonus.py" in resolve(project.walk(step="if done: import bonus")).sources


@pytest.mark.parametrize("use", ["import bonus", "(HERE / 'bonus.txt').read_text()"])
def test_a_file_used_still_later_is_mentioned(project, use, capsys):
    project.write("bonus.py", ""), project.write("bonus.txt", "")
    request = project.walk(top=HERE, reset=f"if seed: {use}")
    with seeded(resolve(request)) as env:
        env.reset(0), env.reset(1)
    assert capsys.readouterr().err.count("Untracked file") == 1
    [warning] = check_env(request).warnings
    assert "bonus." in warning and "will not be noticed" in warning


def test_an_edit_fails_a_trial_only_if_the_env_reads_the_file_again(project):
    project.write("once.txt", "1"), project.write("pay.txt", "50")
    reset = "try: (HERE / 'pay.txt').read_text()\n        except Exception: pass"
    request = project.walk(top=HERE, init="(HERE / 'once.txt').read_text()", reset=reset)
    with seeded(resolve(request)) as env:
        project.write("once.txt", "2")
        env.reset(0)
        project.write("pay.txt", "5000")
        with pytest.raises(TrialError, match=r"pay\.txt has changed"):
            env.reset(1)


def test_a_file_too_large_to_store_is_copied_beside_the_stored_ones(project, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_STORED_BYTES", 3)
    project.write("small", "1"), project.write("large", "2222")
    init = "self.texts = [(HERE / n).read_text() for n in ('small', 'large')]; self.here = HERE"
    resolved = resolve(project.walk(top=HERE, init=init))
    project.write("small", "9")
    env = resolved.make()
    assert env.texts == ["1", "2222"] and not (env.here / "large").is_symlink()


@pytest.fixture
def old(project):
    stored = Path(__file__).parents[1] / "data" / "format-1-data-files"
    shutil.copytree(stored, project.folder, dirs_exist_ok=True)
    return project


def run(project):
    """The one trial's id and the env's warnings, with sweep.json written as a run would."""
    store = Store(project.folder / "results")
    experiment = read_experiment(project.folder / "experiment.yaml", None)
    plan = make_plan(experiment, store.find_sweep(), in_process=True)
    warnings = plan.resolved(plan.variants[0]).warnings
    plan = plan.for_folder(store.find_sweep())
    [trial] = trials_of(plan.variants)
    Index(store, plan, None).write([trial])
    return trial.id, warnings


@pytest.mark.parametrize("file", ["robot.xml", "bonus.py", "test/level.txt"])
def test_a_format_1_folder_keeps_its_ids_and_then_notices_edits(old, file):
    trial, [warning] = run(old)
    assert trial == STORED_ID and "did not record bonus.py, robot.xml" in warning
    assert run(old) == (STORED_ID, ())
    original = (old.folder / file).read_text()
    old.write(file, original + "\n")
    assert run(old)[0] != STORED_ID
    old.write(file, original)
    assert run(old)[0] == STORED_ID


@pytest.mark.parametrize(
    "edits", [{"train/level.txt": "2\n", "test/level.txt": "1\n"}, {"train/more.txt": "3"}]
)
def test_a_format_1_folder_is_not_kept_for_other_data(old, edits):
    for name, text in edits.items():
        old.write(name, text)
    assert run(old)[0] != STORED_ID
