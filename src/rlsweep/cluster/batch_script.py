"""What a sweep asks Slurm for, and the batch script that says so."""

import math
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlsweep.analysis.wording import counted
from rlsweep.errors import InputError
from rlsweep.keywords import whole
from rlsweep.values import size_in_bytes

SiteOptions = Mapping[str, object] | Sequence[str]
# Slurm looks at the time every 30 s, and may send the signal up to a minute sooner than asked.
WARNING_S = 120
# The options that the job depends on, and our flag for each, if there is one.
_OURS = {
    "nodes": "--nodes",
    "cpus-per-task": "--cpus-per-node",
    **dict.fromkeys(["mem", "mem-per-cpu", "mem-per-gpu"], "--memory-per-node"),
    **dict.fromkeys(["job-name", "output", "error", "open-mode", "chdir", "signal"], ""),
    **dict.fromkeys(["ntasks", "ntasks-per-node", "cpus-per-gpu", "array", "clusters"], ""),
    **dict.fromkeys(["no-requeue", "wrap", "wait", "test-only", "quiet"], ""),
}


@dataclass(frozen=True)
class Allocation:
    """None leaves an amount to be worked out from the plan."""

    nodes: int
    cpus: int | None
    memory: int | None
    """In bytes. Like ``cpus``, it is for each node."""
    site_options: tuple[str, ...]

    def __str__(self) -> str:
        size = f"{counted(self.cpus or 0, 'CPU')} and {(self.memory or 0) / 2**30:.4g} GiB"
        return f"{counted(self.nodes, 'node')} with {size}{' each' * (self.nodes > 1)}"


def allocation(
    nodes: int | None, cpus: int | None, memory: int | str | None, site: SiteOptions | None
) -> Allocation:
    """From what a user gave."""
    # Slurm's own 64G is 64 GiB.
    text = re.sub(r"(?i)(?<=\d[mgt])$", "i", str(memory))
    try:
        size = None if memory is None else size_in_bytes(text)
    except ValueError as error:
        cause, _, remedy = str(error).partition("\n")
        raise InputError("--memory-per-node", f"this {cause}", remedy) from None
    if isinstance(site, Mapping):
        given = {k: v for k, v in site.items() if v is not None and v is not False}
        site = [k if v is True else f"{k}={v}" for k, v in given.items()]
    return Allocation(
        1 if nodes is None else whole("nodes", nodes),
        None if cpus is None else whole("cpus_per_node", cpus),
        size,
        tuple(map(_site_option, [site] if isinstance(site, str) else site or ())),
    )


def _site_option(text: str) -> str:
    found = re.fullmatch(r"(?:--)?([a-z][a-z_-]+)(=[^\x00-\x1f]*)?", text)
    if not found:
        remedy = "Give a long option of sbatch and its value, such as --sbatch partition=gpu."
        raise InputError("--sbatch", f"{text!r} is not NAME=VALUE or NAME.", remedy)
    name = found[1].replace("_", "-")
    # sbatch takes the start of a name for the whole.
    if ours := next((each for each in _OURS if each.startswith(name)), None):
        remedy = f"Give {_OURS[ours]} instead." if _OURS[ours] else "Leave it out."
        raise InputError("--sbatch", f"{ours} would undo what rlsweep sets for the job.", remedy)
    return f"--{name}{found[2] or ''}"


def sbatch_options(name: str, wanted: Allocation) -> list[str]:
    """For an ``sbatch`` in the job's own folder. Of a repeated option, the last counts."""
    assert wanted.cpus and wanted.memory
    return [
        f"--job-name={name}",
        f"--nodes={wanted.nodes}",
        "--ntasks-per-node=1",
        f"--cpus-per-task={wanted.cpus}",
        f"--mem={math.ceil(wanted.memory / 2**20)}M",
        f"--output=../logs/{name}.log",
        "--open-mode=append",
        f"--signal=B:USR1@{WARNING_S}",
        "--requeue",
        "--export=ALL",
        *wanted.site_options,
    ]


def batch_script(name: str, wanted: Allocation, home: Path) -> str:
    """``home`` holds the job's copy of rlsweep, the envs' files and the plan."""
    lines = [
        "#!/bin/sh",
        *(f"#SBATCH {shlex.quote(option)}" for option in sbatch_options(name, wanted)),
        f"cd {shlex.quote(str(home))} || exit",
        'export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"',
        f"exec {shlex.quote(sys.executable)} -m rlsweep.cli.slurm_job",
    ]
    return "\n".join(lines) + "\n"
