"""A resolved builds the same env later and elsewhere, and its hash says when the env changed."""

import json
import pickle
import shutil
import subprocess
import sys

import gymnasium as gym
import pytest

from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.loading.resolved import ResolvedEnv, stage
from rlsweep.errors import InputError

READER = {
    "top": "from pathlib import Path\nimport rules",
    "init": "self.pay = float(Path(__file__).with_name('pay.txt').read_text())",
    "step": "reward = self.pay * rules.FACTOR",
}
PLAY_PICKLE = """
import pickle, sys
env = pickle.load(open(sys.argv[1], "rb")).make()
env.reset(seed=0)
print(env.step(0)[1])
"""
SCRIPT = """
if __name__ == "__main__":
    import pickle
    from pathlib import Path
    from rlsweep.envs.loading.resolve import resolve
    from rlsweep.envs.request import EnvRequest
    gym.register("Scripted-v0", entry_point=Walk)
    original = Walk.step
    for name, env in (("class", Walk), ("id", "Scripted-v0")):
        resolved = resolve(EnvRequest(env, Path()))
        resolved.make()
        Path(sys.argv[1], name).write_bytes(pickle.dumps(resolved))
    assert Walk.step is original
"""


def first_reward(env):
    env.reset(seed=0)
    return env.step(0)[1]


def python(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def reader(project):
    project.write("rules.py", "FACTOR = 2\n")
    project.write("pay.txt", "3\n")
    return project.walk(**READER)


@pytest.mark.parametrize(
    ("file", "content", "changes"),
    [
        ("rules.py", b"FACTOR = 5\n", True),
        ("pay.txt", b"4\n", True),
        ("rules.py", b"FACTOR = 2\r\n", False),
        ("pay.txt", b"3\r\n", False),
        ("unrelated.py", b"x = 1", False),
        ("notes.txt", b"hello", False),
    ],
)
@pytest.mark.slow
def test_the_hash_covers_just_what_the_env_uses(project, reader, file, content, changes):
    before = resolve(reader).facts.source_hash
    (project.folder / file).write_bytes(content)
    assert (resolve(reader).facts.source_hash != before) == changes


def test_the_hash_survives_a_move(project, reader):
    moved = project.elsewhere("moved")
    shutil.copytree(project.folder, moved.folder)
    assert resolve(moved.request()).facts == resolve(reader).facts


def test_an_edit_in_mid_sweep_changes_no_later_trial(project, reader):
    resolved = resolve(reader)
    project.write("rules.py", "FACTOR = 100")
    project.write("walk.py", "half typed(")
    env = resolved.make()
    assert first_reward(env) == 6
    assert env.step.__code__.co_filename == str(project.folder / "walk.py")
    project.write("pay.txt", "100")
    assert first_reward(resolved.make()) == 6


def test_two_envs_with_the_same_names_are_kept_apart(project):
    envs = []
    for pay in (1, 2):
        other = project.elsewhere(f"copy{pay}")
        other.write("rules.py", f"PAY = {pay}")
        register = "gym.register('Walk-v0', 'walk:Walk')"
        other.walk(step="import rules; reward = rules.PAY", bottom=register)
        envs.append(resolve(other.request("Walk-v0", imports=("walk.py",))))
    assert [first_reward(resolved.make()) for resolved in envs * 2] == [1, 2, 1, 2]
    with pytest.raises(InputError, match="no env is registered"):
        resolve(project.request("Walk-v0"))
    assert "Walk-v0" not in gym.registry and "rules" not in sys.modules


def test_json_and_sources_rebuild_an_env_whose_folder_is_gone(project, reader):
    resolved = resolve(reader)
    data = json.loads(json.dumps(resolved.to_json()))
    shutil.rmtree(project.folder)
    assert ResolvedEnv.from_json(data, resolved.sources) == resolved
    assert first_reward(ResolvedEnv.from_json(data, resolved.sources).make()) == 6
    with pytest.raises(InputError, match=r"rules\.py is missing"):
        ResolvedEnv.from_json(data, {"walk.py": b""})


@pytest.mark.slow
def test_a_class_from_a_script_travels_by_value_with_a_stable_hash(project, tmp_path):
    def run(top):
        project.walk(top=f"import rules\n{top}", step="reward = rules.F * len(PAY)", bottom=SCRIPT)
        python("walk.py", tmp_path, cwd=project.folder)
        return [pickle.loads((tmp_path / name).read_bytes()) for name in ("class", "id")]

    project.write("rules.py", "F = 2")
    first = run("PAY = {'a', 'b', 'c'}")
    second = run("# An edit that moves every line.\nSTEPS = 5\nPAY = {'a', 'b', 'c'}")
    third = run("PAY = {'a', 'b', 'c', 'd'}")
    for a, b, c in zip(first, second, third, strict=True):
        assert a.facts.source_hash == b.facts.source_hash != c.facts.source_hash
        assert first_reward(ResolvedEnv.from_json(a.to_json(), a.sources).make()) == 6
    assert [first_reward(resolved.make()) for resolved in third] == [8, 8]


def test_a_staged_env_runs_without_the_users_folder(project, reader, tmp_path):
    envs = [resolve(reader), resolve(project.request("CartPole-v1"))]
    folder = tmp_path / "upload"
    staged, plain = stage(envs, folder)
    home = folder / staged.snapshot.root
    assert staged.facts == envs[0].facts and plain == envs[1]

    shutil.rmtree(project.folder)
    (tmp_path / "recipe").write_bytes(pickle.dumps(staged))
    where = PLAY_PICKLE + "print(env.step.__code__.co_filename)"
    assert python("-c", where, tmp_path / "recipe", cwd=folder) == f"6.0\n{home / 'walk.py'}"
