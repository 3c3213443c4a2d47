"""Child processes that run an env: how they start, and that they end with their parent."""

import ctypes
import os
import sys
from functools import cache
from typing import Any

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0100 | 0x0001


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64 bits, of which only the flags are set."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("other_limits", ctypes.c_uint32 * 31),
    )


def child_environment(hash_seed: int = 0) -> dict[str, str]:
    """An env that iterates over a set of strings must meet them in one order in every process."""
    return os.environ | {"PYTHONHASHSEED": str(hash_seed)}


def end_with_this_process(pid: int) -> None:
    """However this process ends, Windows then ends ``pid`` and all that it starts from now on.

    Elsewhere a child sees that it has a new parent, and is found by its session.
    """
    if sys.platform == "win32":
        kernel, job = _job()
        process = ctypes.c_void_p(kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
        # This fails only where a policy forbids jobs, or if the child has already ended.
        kernel.AssignProcessToJobObject(job, process)
        kernel.CloseHandle(process)


@cache
def _job() -> tuple[Any, ctypes.c_void_p]:
    """No child inherits the job's one handle, so it closes when this process ends."""
    kernel = vars(ctypes)["WinDLL"]("kernel32")
    kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
    limits = _Limits(flags=_KILL_ON_JOB_CLOSE)
    kernel.SetInformationJobObject(
        job, _EXTENDED_LIMIT_INFORMATION, ctypes.pointer(limits), ctypes.sizeof(limits)
    )
    return kernel, job
