"""A changed env gives new trials, and a harmless change gives none."""

import ctypes.util
import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rlsweep.envs.loading import replay
from rlsweep.envs.loading.edits import require_unchanged
from rlsweep.envs.loading.matching import match_stored
from rlsweep.envs.loading.probe import Probe
from rlsweep.envs.loading.resolve import resolve
from rlsweep.errors import TrialError
from rlsweep.planning.trials import trials_of
from rlsweep.results.migrations.recipes import lifted_recipe, matches_hash
from rlsweep.results.store import Store
from rlsweep.spec.reading import read_experiment
from rlsweep.sweep.index import Index
from rlsweep.sweep.missing import find_stored
from rlsweep.sweep.options import RunOptions, run_notes
from rlsweep.sweep.plan import make_plan

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"
HERE = "import os\nfrom pathlib import Path\nHERE = Path(__file__).parent\n"
PAY = {"top": HERE, "step": "reward = float(os.environ['PAY'])"}


@pytest.fixture(autouse=True)
def short_probes(monkeypatch):
    for module in ("probe", "resolve"):
        monkeypatch.setattr(f"rlsweep.envs.loading.{module}.MOST_CALLS", 100)
    monkeypatch.setattr("rlsweep.envs.loading.resolve._MOST_CALLS", 100)
    monkeypatch.setattr(replay, "_PROCESSES", 1)


def run(project, settings="", env="walk.py:Walk"):
    """The one trial's id and what is said of its env, with sweep.json written as a run would."""
    if settings is not None:
        project.write(
            "experiment.yaml", f"env: {env}\nalgorithm: ppo\nseeds: 1\nsteps: 64\n{settings}"
        )
    store = Store(project.folder / "results")
    experiment = read_experiment(project.folder / "experiment.yaml", None)
    plan = make_plan(experiment, store.find_sweep(), in_process=True).for_folder(store.find_sweep())
    [found] = find_stored(store, trials_of(plan.variants))
    Index(store, plan, None).write([found.trial])
    notes = run_notes(plan, RunOptions(in_process=True))
    return found.trial.id, "".join(note for note in notes if "has changed" in note)


def again(request, *stored, cameras=True):
    recipes = [json.loads(json.dumps(env.to_json())) for env in stored]
    return match_stored(resolve(request), recipes, recipes if cameras else [], None, matches_hash)


def parquet(path, value):
    pq.write_table(pa.table({"pay": [1.0, value]}), path)


def database(path, value):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("create table if not exists pay (value)")
        db.execute("insert into pay values (?)", [value])


def text(path, value):
    path.write_text(f"PAY = {value}")


def array(path, value):
    np.float32([1, value]).tofile(path)


def library(path, value):
    if not (real := ctypes.util.find_library("m")) or not Path("/proc/self/maps").exists():
        pytest.skip("no library to copy")
    loaded = next(word for word in Path("/proc/self/maps").read_text().split() if real in word)
    path.unlink(missing_ok=True)
    path.write_bytes(Path(loaded).read_bytes() + bytes([value]))


READ_PARQUET = "import pyarrow.parquet as pq; pq.read_table"
THREAD = "import threading; t = threading.Thread(target=(HERE / 'a.txt').read_text)"
# The env plays alike before and after each edit, as if it were to a row that no probe reaches.
FILES = {
    "a file": ("a.txt", text, "(HERE / 'a.txt').read_text()", ""),
    "parquet": ("data/a.parquet", parquet, f"{READ_PARQUET}(HERE / 'data' / 'a.parquet')", ""),
    "sqlite": ("a.x", database, "import sqlite3; sqlite3.connect(HERE / 'a.x').close()", ""),
    "memmap": ("a.bin", array, "np.memmap(HERE / 'a.bin', np.float32, 'r+')", ""),
    "a thread": ("a.txt", text, f"{THREAD}; t.start(); t.join()", ""),
    "a hidden file": (".a", text, "(HERE / '.a').read_text()", ""),
    "runpy": ("a.py", text, "import runpy; runpy.run_path(str(HERE / 'a.py'))", ""),
    "a library": ("a.1", library, "import ctypes; ctypes.CDLL(str(HERE / 'a.1'))", ""),
    "a late import": ("a.py", text, "if path == 'never': import a", ""),
    "a named file": ("a.h5", text, "", "env_config: {path: a.h5}"),
    "a named folder": ("data/part/a.x", text, "", "env_config: {path: data}"),
    "a model's include": ("parts/leg.xml", text, "", "env_config: {path: robot.xml}"),
    "a listed folder": ("levels/9.txt", text, "", "files: levels"),
    "a table outside": ("../a.h5", text, "path = '../a.h5'", ""),
    "a file outside": ("../a.txt", text, "(HERE / '../a.txt').read_text()", ""),
}


@pytest.mark.parametrize("case", FILES)
def test_an_edited_file_gives_new_trials_until_it_is_restored(project, case):
    name, write, init, settings = FILES[case]
    project.walk(top=HERE, arguments=", path=None", init=init)
    project.write("robot.xml", '<mujoco><include file="parts/leg.xml"/></mujoco>')
    write(path := project.write(name, ""), 1)
    first, original = run(project, settings)[0], path.read_bytes()
    assert run(project, settings) == (first, "")
    write(path, 2)
    second, said = run(project, settings)
    assert second != first and f"{path.name} is not what the stored trials had" in said
    path.unlink()
    path.write_bytes(original)
    assert run(project, settings) == (first, "")


def test_a_compiled_module_counts_and_is_stored(project):
    import _bisect

    if not (built := getattr(_bisect, "__file__", None)):
        pytest.skip("no compiled module to copy")
    project.write("fast/__init__.py", "")
    copy = Path(shutil.copy(built, project.folder / "fast"))
    try:
        assert f"fast/{copy.name}" in resolve(project.walk(top="import fast._bisect")).sources
    finally:
        del sys.modules["fast._bisect"]


def test_a_module_that_can_be_imported_only_once_survives_a_replay(project, monkeypatch):
    monkeypatch.setenv("IMPORTS", "")
    top = f"{HERE}assert not os.environ['IMPORTS']\nos.environ['IMPORTS'] = '1'"
    env = resolve(project.walk(top=top))
    monkeypatch.setenv("IMPORTS", "")  # As in a trial's new process.
    require_unchanged(env, None)
    env.make().close()


def test_a_variable_gives_new_trials_until_it_is_restored(project, monkeypatch):
    project.walk(**PAY)
    found = []
    for pay in "1221":
        monkeypatch.setenv("PAY", pay)
        found.append(run(project))
    (first, _), (second, said), *later = found
    assert second != first and later == [(second, ""), (first, "")]
    assert said.endswith("the same seed and actions give another reward at step 1.")


VECTOR = """
def make(num_envs):
    return gym.vector.SyncVectorEnv([Walk] * num_envs)
"""
# With no noise, a vector env that pays otherwise than the single one is refused outright.
NOISY = {"top": HERE, "step": "self.np_random.random()"}
REGISTERED_VECTOR = """
def vector(num_envs, max_episode_steps=None):
    pay = lambda env: gym.wrappers.TransformReward(env, lambda _: float(os.environ['PAY']))
    return gym.vector.SyncVectorEnv([lambda: pay(Walk())] * num_envs)
gym.register('Walk-v0', 'walk:Walk', vector_entry_point='walk:vector')
"""
AGENTS = """
import pettingzoo
class Pair(pettingzoo.ParallelEnv):
    possible_agents, metadata = ['a', 'b'], {}
    def observation_space(self, agent): return gym.spaces.Discrete(2)
    def action_space(self, agent): return gym.spaces.Discrete(2)
    def each(self, value): return dict.fromkeys('ab', value)
    def reset(self, seed=None, options=None):
        self.agents = ['a', 'b']
        return self.each(0), self.each({})
    def step(self, actions):
        self.agents, rewards = [], {'a': 0, 'b': float(os.environ['PAY'])}
        return self.each(1), rewards, self.each(True), self.each(False), self.each({})
"""


@pytest.mark.parametrize(
    ("pieces", "env", "settings"),
    [
        (PAY | {"bottom": VECTOR}, "walk.py:make", {}),
        (NOISY | {"bottom": REGISTERED_VECTOR}, "walk.py:Walk-v0", {"vectorize": True}),
        ({"top": HERE, "bottom": AGENTS}, "walk.py:Pair", {}),
        (PAY, "walk.py:Walk", {"env_python": sys.executable}),
    ],
    ids=["vector", "vectorize", "many agents", "env_python"],
)
def test_every_kind_of_env_is_probed(project, monkeypatch, pieces, env, settings):
    project.walk(**pieces)
    request = project.request(env, **settings)
    monkeypatch.setenv("PAY", "1")
    first = resolve(request)
    assert again(request, first).is_stored
    monkeypatch.setenv("PAY", "2")
    assert "another reward" in again(request, first).change


def test_weights_that_a_script_loaded_count(project):
    import torch

    net = torch.nn.Sequential(torch.nn.Linear(1, 1))

    def make():
        import gymnasium as gym

        return gym.wrappers.TransformReward(
            gym.make("CartPole-v1"), lambda _: net(torch.ones(1)).item()
        )

    first = resolve(project.request(make))
    assert again(project.request(make), first).is_stored
    net[0].bias.data += 1
    changed = again(project.request(make), first)
    assert not changed.is_stored and changed.facts.source_hash != first.facts.source_hash


@pytest.fixture
def install(project, monkeypatch):
    """Puts a version of a package with an env in it beside the user's own files."""
    project.write("walks-1.dist-info/RECORD", "walks.py,,")
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(version, **pieces):
        sys.modules.pop("walks", None)
        project.walk("walks.py", top=f"__version__ = '{version}'", **pieces)

    yield install
    sys.modules.pop("walks", None)


def test_an_upgrade_counts_only_if_the_env_plays_otherwise(project, install):
    install("1.0")
    first, _ = run(project, env="walks:Walk")
    install("1.1")
    assert run(project, env="walks:Walk") == (first, "")
    install("2.0", step="reward = 2.0")
    second, said = run(project, env="walks:Walk")
    assert second != first and "walks went from 1.1 to 2.0, and the same seed" in said


def test_an_upgrade_of_its_own_package_counts_if_the_env_ignores_its_seed(project, install):
    noise = {"step": "reward = random.SystemRandom().random()"}
    install("1.0", **noise)
    first, _ = run(project, env="walks:Walk")
    install("1.1", **noise)
    assert run(project, env="walks:Walk")[0] != first


def test_code_beside_an_installed_package_counts_and_its_versions_are_recorded(project, install):
    install("1.0")
    first = resolve(project.walk(top="import walks"))
    assert first.versions == {
        "env gymnasium": sys.modules["gymnasium"].__version__,
        "env numpy": np.__version__,
        "env walks": "1.0",
    }
    assert "walk.py is not" in again(project.walk(top="import walks  # edited"), first).change


def test_a_built_in_env_is_probed(project):
    request = project.request("CartPole-v1")
    first = resolve(request)
    rows = first.probe.rows.copy()
    rows[1, 4] *= 1.01
    assert "another observation" in again(request, replace(first, probe=Probe.of(rows))).change


def test_one_of_many_levels_counts_and_so_does_a_new_one(project):
    for level in range(9):
        project.write(f"levels/{level}.txt", "")
    request = project.walk(top=HERE, reset="(HERE / f'levels/{seed % 3}.txt').read_text()")
    first = resolve(request)
    assert len(first.sources) == 4
    project.write("levels/9.txt", "")
    assert "9.txt" in again(request, first).change
    project.write("levels/8.txt", "harder")
    assert "8.txt" in again(request, first).change


def test_a_file_that_appears_and_is_read_counts(project):
    request = project.walk(top=HERE, init="[p.read_text() for p in HERE.glob('*.csv')]")
    first = resolve(request)
    project.write("new.csv", "")
    assert "new.csv" in again(request, first).change


CACHE = """cache, data = HERE / 'data/cache.txt', HERE / 'data/a.txt'
        cache.read_text() if cache.exists() else cache.write_text(data.read_text())"""
COUNT = """count = HERE / 'count'
        n = int(count.read_text()) if count.exists() else 0
        count.write_text(str(n + 1)); obs[0] = n > 3000"""
READ = "(HERE / 'data/a.txt').read_text()"
LOG = "(HERE / 'data' / f'{time.time_ns()}.txt').write_text('x')"


def move(project):
    project.folder = project.folder.rename(project.folder.with_name("moved"))


def to_windows(project):
    for path in (project.folder / "walk.py", project.folder / "data/a.txt"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode())


def nothing(project):
    pass


HARMLESS = {
    "a log beside the data": ({"init": READ}, lambda p: p.write("data/run.log", str(id(object())))),
    "an env that logs beside its data": ({"init": READ, "close": LOG}, nothing),
    "an env that writes a cache": ({"init": CACHE}, nothing),
    "a deleted cache": ({"init": CACHE}, lambda p: (p.folder / "data/cache.txt").unlink()),
    "a log that comes late": ({}, lambda p: p.write("data/episodes.txt", str(os.urandom(4)))),
    "a move": ({"init": READ}, lambda p: p.folder.name == "moved" or move(p)),
    "line endings": ({"init": READ}, to_windows),
    "a touch": ({"init": READ}, lambda p: os.utime(p.folder / "data/a.txt", (1, 1))),
    "another script": ({}, lambda p: p.write("plot.py", "import walk")),
    "a new token": ({"init": "(HERE / '.env').read_text()"}, lambda p: p.write(".env", "B")),
    "an env that ignores its seed": ({"reset": "obs += random.SystemRandom().random()"}, nothing),
    "an env that counts episodes": (
        {"reset": "Walk.n = obs[0] = vars(Walk).get('n', 0) + 1"},
        nothing,
    ),
    "an env that counts in a file": ({"reset": COUNT}, lambda p: p.write("count", "9000")),
}


@pytest.mark.parametrize("settings", ["", "env_config: {path: data}"])
@pytest.mark.parametrize("case", HARMLESS)
def test_a_harmless_change_gives_no_new_trial(project, case, settings):
    pieces, change = HARMLESS[case]
    project.write("data/a.txt", "1\n"), project.write(".env", "A")
    project.walk(top=HERE, arguments=", path=None", **pieces)
    first, _ = run(project, settings)
    for _ in range(2):
        change(project)
        assert run(project, settings) == (first, "")


def test_listing_a_file_and_leaving_one_out_give_no_new_trial(project):
    project.write("a.txt", ""), project.write("levels/1.txt", "")
    project.walk(top=HERE, init="(HERE / 'a.txt').read_text()")
    first, _ = run(project)
    project.write("a.txt", "edited")
    assert run(project, "files: [levels, '!a.txt']") == (first, "")


@pytest.mark.parametrize("draw", ["os.getpid() % 1000", "next(iter(set('123456789')))"])
def test_an_env_that_differs_only_between_processes_keeps_its_trials(project, monkeypatch, draw):
    monkeypatch.setattr(replay, "_PROCESSES", 4)
    request = project.walk(top=HERE, step=f"reward = float({draw})")
    first = resolve(request)
    elsewhere = replace(first, probe=Probe.of(first.probe.rows * [1, 1, -1, *[1] * 7]))
    assert again(request, elsewhere).is_stored
    require_unchanged(elsewhere, None)


def test_rounding_is_no_change_even_in_a_chaotic_env_but_a_thousandth_is(project, monkeypatch):
    request = project.walk(
        top=HERE,
        reset="self.x = 0.3 * float(os.environ['GAIN'])",
        step="self.x = 3.99 * self.x * (1 - self.x); obs[0], done = self.x, self.t > 99",
    )
    probes = {}
    for gain in ("1", "1.0000001", "1.001"):
        monkeypatch.setenv("GAIN", gain)
        probes[gain] = resolve(request).probe
    assert np.abs(probes["1"].rows[:99] - probes["1.0000001"].rows[:99]).max() > 0.1
    assert not probes["1"].difference(probes["1.0000001"])
    assert probes["1"].difference(probes["1.001"])


def test_no_id_depends_on_how_far_the_machine_gets(project, monkeypatch):
    project.write("late.txt", "")
    request = project.walk(top=HERE, reset="if seed == 9: (HERE / 'late.txt').read_text()")
    quick = resolve(request)
    monkeypatch.setattr("rlsweep.envs.loading.resolve._BUDGET_S", 0)
    monkeypatch.setattr("rlsweep.envs.loading.resolve.record_new", lambda *_: quick.probe)
    slow = resolve(request)
    assert "late.txt" in quick.sources and "late.txt" not in slow.sources
    assert slow.facts == quick.facts and again(request, quick).is_stored
    project.write("late.txt", "edited")
    assert "late.txt" in again(request, quick).change


def test_a_change_in_mid_sweep_stops_a_trial(project, monkeypatch):
    parquet(project.folder / "a.parquet", 1)
    monkeypatch.setenv("PAY", "1")
    env = resolve(project.walk(**PAY, init=f"{READ_PARQUET}(HERE / 'a.parquet')"))
    require_unchanged(env, None)
    monkeypatch.setenv("PAY", "2")
    with pytest.raises(TrialError, match=r"Walk has changed since the sweep began.*another reward"):
        require_unchanged(env, None)
    parquet(project.folder / "a.parquet", 2)
    with pytest.raises(TrialError, match=r"a\.parquet has changed since the sweep began"):
        require_unchanged(env, None, replay=False)


def test_a_stored_env_keeps_its_cameras_unless_the_user_names_them(project):
    space = "self.observation_space = gym.spaces.Box(0, 255, (16, 16, 3), np.uint8)"
    blank = "obs = np.zeros((16, 16, 3), np.uint8)"
    request = project.walk(init=space, reset=blank, step=blank)
    today = resolve(request).facts.has_images
    first = resolve(replace(request, cameras=not today))
    kept = again(request, first)
    assert kept.observations == first.observations and kept.facts == first.facts
    assert again(request, first, cameras=False).facts.has_images == today


@pytest.fixture
def old(project):
    shutil.copytree(DATA / "format-1-data-files", project.folder, dirs_exist_ok=True)
    return project


@pytest.mark.parametrize("file", ["robot.xml", "bonus.py", "test/level.txt"])
def test_a_format_1_folder_keeps_its_ids_and_then_notices_edits(old, file):
    assert run(old, None) == run(old, None) == ("38079a614591", "")
    assert any(
        env.recipe.get("probe") for env in Store(old.folder / "results").sweep().envs.values()
    )
    original = (old.folder / file).read_text()
    old.write(file, original + "\n")
    assert file in run(old, None)[1]
    old.write(file, original)
    assert run(old, None)[0] == "38079a614591"


@pytest.mark.parametrize(
    "edits", [{"train/level.txt": "2\n", "test/level.txt": "1\n"}, {"levels.py": None}]
)
def test_a_format_1_folder_is_not_kept_for_other_files(old, edits):
    for name, content in edits.items():
        old.write(name, content or (old.folder / name).read_text() + "# edited")
    assert run(old, None)[0] != "38079a614591"


def test_a_format_2_record_with_a_neighbour_is_kept_until_that_is_edited(project):
    shutil.copytree(DATA / "format-2-recipe", project.folder, dirs_exist_ok=True)
    recipe = lifted_recipe(json.loads((project.folder / "recipe.json").read_text()))
    request = project.request("reader.py:Reader")
    assert resolve(request).facts.source_hash != recipe["facts"]["source_hash"]
    kept = match_stored(resolve(request), [recipe], [], None, matches_hash)
    assert kept.facts.source_hash == recipe["facts"]["source_hash"]
    assert set(kept.sources) == {"reader.py", "data/read.txt"}
    project.write("data/unread.txt", "edited")
    assert "unread.txt" in match_stored(resolve(request), [recipe], [], None, matches_hash).change
