"""What Linux can show of Windows and macOS."""

import ctypes
import ntpath
import os
import sys
from unittest import mock

import pytest

from rlsweep.cli import main
from rlsweep.envs import children
from rlsweep.envs.subprocess_env.unity import build_files
from rlsweep.errors import InputError
from rlsweep.sweep.processes import adopt_orphans
from rlsweep.sweep.start_from import load_start


def test_on_windows_the_driver_joins_a_job_that_is_killed_when_it_closes(monkeypatch, request):
    kernel = mock.Mock(**{"CreateJobObjectW.return_value": 7, "OpenProcess.return_value": 8})
    monkeypatch.setattr(ctypes, "WinDLL", lambda name: kernel, raising=False)
    request.addfinalizer(children._job.cache_clear)
    with mock.patch.object(sys, "platform", "win32"):
        adopt_orphans()
    job, kind, limits, size = kernel.SetInformationJobObject.call_args.args
    assert (job.value, kind, size) == (7, 9, 144)
    assert bytes(limits.contents) == bytes(16) + (0x2000).to_bytes(4, sys.byteorder) + bytes(124)
    assert kernel.OpenProcess.call_args.args[2] == os.getpid()
    assert [handle.value for handle in kernel.AssignProcessToJobObject.call_args.args] == [7, 8]
    assert [call.args[0].value for call in kernel.CloseHandle.call_args_list] == [8]


def test_results_on_another_drive_are_named_in_full(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/sweep.json").touch()
    with (
        mock.patch("os.path.relpath", lambda *_: ntpath.relpath("D:/out", "C:/project")),
        pytest.raises(InputError, match=f"so write {tmp_path / 'out'}"),
    ):
        load_start("out", tmp_path / "project", "start_from")


def test_the_command_limits_accelerates_threads(monkeypatch):
    for name in "app", "restart_if_needed", "own_process", "harden_streams":
        monkeypatch.setattr(main, name, mock.Mock())
    with mock.patch.dict(os.environ, clear=True):
        main.main()
        assert os.environ["VECLIB_MAXIMUM_THREADS"] == "1"


@pytest.mark.parametrize(
    ("executable", "data"),
    [
        ("Game.app/Contents/MacOS/Game", "Game.app/Contents/Resources/Data"),
        ("Game.v2.x86_64", "Game.v2_Data"),
        ("Game/Game.exe", "Game/Game_Data"),
    ],
)
def test_a_unity_builds_scenes_count_and_what_it_writes_does_not(tmp_path, executable, data):
    (tmp_path / data / "ML-Agents/Timers").mkdir(parents=True)
    for name in "level0", ".DS_Store", "ML-Agents/Timers/scene.json":
        (tmp_path / data / name).touch()
    assert build_files(tmp_path / executable) == [tmp_path / data / "level0"]
