"""Results belong to the files that made them."""

import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.loading import snapshot
from rlsweep.envs.loading.edits import require_unchanged
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.loading.resolved import stage
from rlsweep.envs.seeds import Stream
from rlsweep.errors import InputError, TrialError

HERE = "from pathlib import Path\nHERE = Path(__file__).parent"


def source_hash(request):
    return resolve(request).facts.source_hash


def seeded(resolved):
    return closing(SeededEnv(resolved, 0, Stream.TRAIN, 0))


@pytest.mark.parametrize("name", ["./robot.xml", "robot.xml", "{folder}/robot.xml"])
@pytest.mark.slow
def test_a_file_that_a_setting_names_counts_though_it_is_never_opened(project, name):
    project.walk(arguments=", models")
    project.write("robot.xml", "9.8")
    request = project.request(config={"models": {"arm": [name.format(folder=project.folder)]}})
    before = resolve(request)
    require_unchanged(before, None)
    project.write("robot.xml", "1.6")
    with pytest.raises(TrialError, match=r"robot\.xml has changed since the sweep began"):
        require_unchanged(before, None)
    assert source_hash(request) != before.facts.source_hash


@pytest.mark.slow
def test_a_named_file_that_the_env_writes_does_not_count(project):
    project.walk(arguments=", log", init="open(log, 'a').write('x')")
    request = project.request(config={"log": str(project.write("log.txt", ""))})
    assert source_hash(request) == source_hash(request)


@pytest.mark.slow
def test_swapping_two_files_of_one_name_counts(project):
    request = project.walk(top=HERE, init="[(HERE / d / 'x').read_text() for d in 'ab']")
    hashes = set()
    for first, second in ("12", "21"):
        project.write("a/x", first), project.write("b/x", second)
        hashes.add(source_hash(request))
    assert len(hashes) == 2


@pytest.mark.slow
def test_a_file_far_from_the_env_counts_but_is_not_stored(project, tmp_path_factory):
    (far := tmp_path_factory.mktemp("far") / "prices.csv").write_text("1")
    request = project.elsewhere("deep/down").walk(init=f"open({str(far)!r}).read()")
    before = resolve(request)
    far.write_text("2")
    assert source_hash(request) != before.facts.source_hash and set(before.sources) == {"walk.py"}


@pytest.mark.slow
def test_a_module_imported_at_an_episodes_end_is_stored(project):
    project.write("bonus.py", "")
    assert "bonus.py" in resolve(project.walk(step="if done: import bonus")).sources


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


@pytest.mark.parametrize("content", [b"", b"a\r\nb\r\r\n\r", b"\r\n\r\n\r\n\0", b"abc\r\nd"])
def test_a_file_is_hashed_in_pieces_to_the_same_digest(tmp_path, monkeypatch, content):
    for size in range(1, 5):
        monkeypatch.setattr(snapshot, "_PIECE_BYTES", size)
        (path := tmp_path / str(size)).write_bytes(content)
        assert snapshot.file_digest(path) == snapshot.digest(content)


def test_a_large_file_is_never_held_whole(tmp_path):
    with (path := tmp_path / "large").open("wb") as file:
        file.truncate(2**25)
    tracemalloc.start()
    snapshot.file_digest(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23


SECRETS = [".env", ".config/a", "key.pem", "credentials.json", "api_key.txt", "id_rsa", "token"]


def stored_and_sent(request, folder):
    env = resolve(request)
    [staged] = stage([env], folder)
    home = folder / staged.snapshot.root
    sent = {path.relative_to(home).as_posix() for path in folder.rglob("*") if path.is_file()}
    assert sent == set(env.sources)
    return sent


def test_only_code_and_what_the_env_read_in_the_project_is_stored_and_sent(project, tmp_path):
    read = [*SECRETS, "data/read.csv", "../outside/a.csv", "link.csv", "deploy.txt"]
    for name in (*read, "data/unread.csv", "../outside/b.csv", "notes.py", "late.py"):
        project.write(name, "")
    project.write("secrets_of_mine.csv", ""), project.write("credentials.py", "KEY = 1")
    project.write("deploy.txt", "-----BEGIN RSA PRIVATE " + "KEY-----")
    (project.folder / "link.csv").unlink()
    (project.folder / "link.csv").symlink_to(project.folder / "../outside/b.csv")
    project.walk(
        top=f"{HERE}\nimport credentials",
        arguments=", path, mode",
        init=f"[(HERE / name).read_text() for name in {read}]",
        step="if self.t > 99: import late",
    )
    request = project.request(config={"path": "data", "mode": ".env"})
    assert stored_and_sent(request, tmp_path / "upload") == {"walk.py", "late.py", "data/read.csv"}


def test_data_beside_the_folders_of_experiment_and_env_is_in_the_project(project, tmp_path):
    project.write("data/a.csv", ""), project.write("experiments/a.yaml", "")
    project.walk("envs/walk.py", top=HERE, init="(HERE / '../data/a.csv').read_text()")
    request = project.elsewhere("project/experiments").request("../envs/walk.py:Walk")
    assert stored_and_sent(request, tmp_path / "upload") == {"envs/walk.py", "data/a.csv"}


@pytest.mark.slow
def test_what_the_user_lists_is_stored_and_sent(project, tmp_path):
    for name in (".env", "../far.csv", "levels/1.txt", "levels/key.pem", "levels/.a", "a.map"):
        project.write(name, "")
    project.walk()
    request = project.request(files=(".env", "../far.csv", "levels", "*.map"))
    near = {f"project/{name}" for name in ("walk.py", ".env", "levels/1.txt", "a.map")}
    assert stored_and_sent(request, tmp_path / "upload") == {"far.csv", *near}
    with pytest.raises(InputError, match="files lists level, and there is no such file"):
        resolve(project.request(files=("level",)))


def test_a_trial_on_a_cluster_names_the_file_that_was_not_sent(project, tmp_path, monkeypatch):
    project.write(".env", "")
    env = resolve(project.walk(top=HERE, init="(HERE / '.env').read_text()"))
    [staged] = stage([env], tmp_path / "upload")
    monkeypatch.chdir(tmp_path / "upload")
    with pytest.raises(TrialError, match=r"List under `files`.*not sent: \.env"):
        require_unchanged(staged, None)


def test_the_stored_copy_still_reaches_files_that_are_not_stored(project):
    project.write("pay.txt", "1"), project.write(".env", "2"), project.write("../far", "3")
    init = "self.texts = [(HERE / n).read_text() for n in ('pay.txt', '.env', '../far')]"
    resolved = resolve(project.walk(top=HERE, init=init))
    project.write("pay.txt", "9")
    assert resolved.make().texts == ["1", "2", "3"]


def test_a_current_folder_on_another_drive_stays_out_of_the_root(project, tmp_path):
    # POSIX's second root, "//", has no folder in common with "/", as two drives have none.
    other, code = Path(f"/{tmp_path}"), project.write("walk.py", "")
    (other / "a.csv").write_text("")
    files = snapshot.Files({"walk": code}, [other / "a.csv"], (), (), (), (), (), ())
    taken = snapshot.Snapshot.take([project.folder], other, [project.folder], files)
    assert taken.root == str(project.folder) and set(taken.sources) == {"walk.py"}
    assert list(map(taken.path, taken.outside)) == [other / "a.csv"] and taken.content_hash()
