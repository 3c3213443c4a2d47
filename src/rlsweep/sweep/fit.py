"""Whether a plan's trials fit this machine, and what a user should hear about that."""

import math
from collections.abc import Sequence

import numpy as np

from rlsweep.errors import InputError
from rlsweep.planning.cpus import gpus_used, wanted_cpus
from rlsweep.planning.machine import free_memory, local_cores, total_memory
from rlsweep.planning.memory import TrialMemory, size_text
from rlsweep.planning.memory_estimate import trial_memory
from rlsweep.planning.trials import PlannedVariant
from rlsweep.sweep.plan import Plan

# The command itself, Ray's driver and its services.
RUN_BYTES = 800_000_000


def memory_of(plan: Plan, planned: PlannedVariant) -> TrialMemory:
    """Without the envs' own memory and a user's network's, unless the plan has been checked."""
    check = plan.check(planned)
    env_bytes = check.env_bytes if check else 0
    return trial_memory(planned, plan.resolved(planned), env_bytes, plan.network_check(planned))


def memory_findings(plan: Plan, planned: PlannedVariant) -> tuple[str, dict[str, int], list[str]]:
    """For ``check``: a line of text, columns and warnings, of the largest trial on this env."""
    same_env = [v for v in plan.variants if plan.resolved(v) is plan.resolved(planned)]
    largest = _largest(plan, same_env)
    memory = memory_of(plan, largest)
    which = f", for {largest.name}, the largest variant" if len(same_env) > 1 else ""
    text = (
        f"about {size_text(memory.total)} per trial; a checkpoint is {size_text(memory.checkpoint)}"
    )
    columns = {"memory_bytes": memory.total, "checkpoint_bytes": memory.checkpoint}
    return (
        text + which,
        columns,
        [] if trials_in_memory(memory) else [str(_shortage(largest, memory))],
    )


def require_fit(plan: Plan, planned: PlannedVariant) -> None:
    """Raises InputError if a trial could not run on this machine even alone."""
    memory = memory_of(plan, planned)
    if memory.total > total_memory() or not _is_granted(memory.allocated):
        raise _shortage(planned, memory)
    if planned.settings.resources.gpus and not _has_gpu():
        raise InputError(
            planned.place("resources.gpus"),
            f"resources.gpus is {planned.settings.resources.gpus:g}, but torch finds no GPU on "
            "this machine, so no trial could start.",
            "Lower it (--set resources.gpus=0), or run on a cluster.",
        )


def trials_in_memory(memory: TrialMemory) -> int:
    """How many such trials this machine has room for now."""
    return max(0, (free_memory() - RUN_BYTES) // memory.total) * _is_granted(memory.allocated)


def memory_notes(plan: Plan, most_at_once: int | None) -> list[str]:
    """For the largest variant, if memory and not the cores will decide how many trials run."""
    planned = _largest(plan, plan.variants)
    memory = memory_of(plan, planned)
    if not (room := trials_in_memory(memory)):
        return [f"Warning: {_shortage(planned, memory)}"]
    trials = sum(len(variant.settings.seeds) for variant in plan.variants)
    by_cores = max(1, local_cores() // wanted_cpus(planned.settings))
    if room < min(
        by_cores, most_at_once or math.inf, math.inf if plan.experiment.search else trials
    ):
        return [
            f"A trial of {planned.name} needs {memory.describe()}. With "
            f"{size_text(free_memory())} free, such trials run {room} at a time."
        ]
    return []


def gpu_notes(plan: Plan) -> list[str]:
    asked = {v.settings.resources.gpus for v in plan.variants}
    return [
        f"resources.gpus is {gpus:g}, but a trial learns on one GPU, so only one is reserved."
        for gpus in sorted(asked)
        if gpus_used(gpus) < gpus
    ]


def _largest(plan: Plan, variants: Sequence[PlannedVariant]) -> PlannedVariant:
    return max(variants, key=lambda planned: memory_of(plan, planned).total)


def _shortage(planned: PlannedVariant, memory: TrialMemory) -> InputError:
    if memory.total <= total_memory() and not _is_granted(memory.allocated):
        return InputError(
            planned.place("params.buffer_size", "algorithm"),
            f"the replay buffer of {planned.name} would set aside {size_text(memory.allocated)}, "
            "which this machine does not grant, so no trial could start.",
            f"--set params.buffer_size={planned.settings.steps} holds every step of the trial.",
        )
    state = f"only {size_text(free_memory())} is free, so it will run alone and may still run out"
    if memory.total > (total := total_memory()):
        state = f"this machine allows {size_text(total)}, so no trial could start"
    learning = memory.largest.setting not in ("workers", "resources.memory")
    changes = ", which changes what is learned" * learning
    return InputError(
        planned.place(memory.largest.setting, "algorithm"),
        f"a trial of {planned.name} needs {memory.describe()}, but {state}.",
        f"{_remedy(memory)}{changes}, or run on a larger machine.",
    )


def _remedy(memory: TrialMemory) -> str:
    """With a value that would fit, where memory is in proportion to the setting."""
    use, room = memory.largest, free_memory() - RUN_BYTES
    size = memory.bytes_of(use)
    if use.count and (count := use.count * 0.9 * (room - memory.total + size) / size) >= 1:
        digits = 10 ** math.floor(math.log10(count))
        return f"Lower it with --set {use.setting}={int(count // digits * digits)}"
    return f"Lower {use.setting}"


def _is_granted(size: int) -> bool:
    """Asking costs nothing, as no page is touched."""
    try:
        np.empty(size, np.uint8)
    except (MemoryError, ValueError):
        return False
    return True


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
