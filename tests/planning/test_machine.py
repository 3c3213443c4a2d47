"""Limits as the kernel's two kinds of control group state them."""

import os
from types import SimpleNamespace

import psutil
import pytest

from rlsweep.planning import machine

GB = 10**9
V1 = "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/\n"


def v1(quota, limit):
    return {
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": 100_000,
        "memory/memory.limit_in_bytes": limit,
        "memory/memory.usage_in_bytes": 3 * GB,
        "memory/memory.stat": f"active_file 5\ntotal_active_file {GB}\ntotal_inactive_file {GB}",
    }


def v2(group, quota, limit):
    return {
        f"{group}/cpu.max": f"{quota} 100000",
        f"{group}/memory.max": limit,
        f"{group}/memory.current": 3 * GB,
        f"{group}/memory.stat": f"anon {GB}\nactive_file {GB}\ninactive_file {GB}",
    }


@pytest.mark.parametrize(
    ("membership", "files", "cores", "total", "free"),
    [
        (V1, v1(250_000, 4 * GB), 2, 4, 3),
        (V1, v1(-1, 9223372036854771712), 16, 64, 50),
        ("0::/\n", v2(".", 50_000, 8 * GB), 1, 8, 7),
        ("0::/\n", v2(".", 3_200_000, "max"), 16, 64, 50),
        ("0::/job/step\n", v2("job", 400_000, 6 * GB) | v2("job/step", "max", "max"), 4, 6, 5),
        (None, {}, 16, 64, 50),
    ],
    ids=["v1", "v1 unlimited", "v2", "v2 above the host", "v2 parent", "not Linux"],
)
def test_the_tightest_limit_holds(tmp_path, monkeypatch, membership, files, cores, total, free):
    for name, content in {**files, **({"self": membership} if membership else {})}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}".rstrip() + "\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(machine, "_MOUNT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    host = SimpleNamespace(total=64 * GB, available=50 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: host)
    found = machine.local_cores(), machine.total_memory(), machine.free_memory()
    assert found == (cores, total * GB, free * GB)
