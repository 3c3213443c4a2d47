import subprocess
import sys

import pytest

from rlsweep.envs import instances
from rlsweep.envs.loading.resolve import resolve

ASKS = {"top": "from rlsweep.envs.instances import instance_index"}


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setattr(instances, "_FOLDER", tmp_path)


@pytest.mark.parametrize(
    "pieces",
    [
        {**ASKS, "init": "self.index = instance_index(); assert instance_index() == self.index"},
        {"arguments": ", config", "init": "self.index = config.worker_index"},
    ],
)
def test_live_copies_differ_and_closing_frees_the_index(project, pieces):
    resolved = resolve(project.walk(**pieces))
    envs = [resolved.make() for _ in range(3)]
    assert [env.unwrapped.index for env in envs] == [0, 1, 2]
    envs[1].close()
    assert resolved.make().unwrapped.index == 1


def test_another_process_holds_its_index_until_it_dies(project, tmp_path):
    resolved = resolve(project.walk(**ASKS, init="self.index = instance_index()"))
    code = (
        "import pathlib, sys; from rlsweep.envs import instances;"
        "instances._FOLDER = pathlib.Path(sys.argv[1]);"
        "print(instances.instance_index(), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as other:
        assert other.stdout.readline() == b"0\n"
        held = resolved.make()
        other.kill()
    assert (held.unwrapped.index, resolved.make().unwrapped.index) == (1, 0)
