"""How much memory a trial will take, and how large its checkpoint will be."""

import math
from dataclasses import dataclass
from itertools import pairwise

from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.planning.trials import PlannedVariant

_LEARNER_PROCESS = 400_000_000
_WORKER_PROCESS = 270_000_000


@dataclass(frozen=True)
class Use:
    """One use of memory, in bytes, and the setting that lowers it."""

    what: str
    setting: str
    learner: int
    worker: int = 0
    count: int = 0
    """The setting's value, where the bytes are in proportion to it."""


@dataclass(frozen=True)
class TrialMemory:
    """Peak bytes of the learner's process and of each worker's."""

    uses: tuple[Use, ...] = ()
    workers: int = 0
    checkpoint: int = 0

    @property
    def learner(self) -> int:
        return sum(use.learner for use in self.uses)

    @property
    def worker(self) -> int:
        return sum(use.worker for use in self.uses)

    @property
    def total(self) -> int:
        return sum(map(self.bytes_of, self.uses))

    @property
    def largest(self) -> Use:
        """Of the uses that a setting can lower."""
        return max((use for use in self.uses if use.setting), key=self.bytes_of)

    def bytes_of(self, use: Use) -> int:
        return use.learner + self.workers * use.worker

    def describe(self) -> str:
        use = self.largest
        if use.setting == "resources.memory":
            return f"{size_text(use.learner)} of memory, as resources.memory says"
        part = f"{size_text(self.bytes_of(use))} for {use.what}"
        return f"about {size_text(self.total)} of memory ({part})"


def trial_memory(planned: PlannedVariant, resolved: ResolvedEnv, env_bytes: int) -> TrialMemory:
    """``env_bytes`` is what one copy of the env takes."""
    settings, batch, params = planned.settings, planned.batch, planned.settings.params
    row = 4 * resolved.observations.size
    sizes = [resolved.observations.vector_size, *params.hiddens, resolved.actions.outputs]
    weights = 8 * sum(inputs * outputs for inputs, outputs in pairwise(sizes))
    replay = 2 * row * min(getattr(params, "buffer_size", 0), settings.steps)
    envs = env_bytes * math.ceil(batch.num_envs / max(1, settings.workers))
    uses = (
        Use("Python and its libraries", "", _LEARNER_PROCESS),
        Use("the workers' processes", "workers", 0, _WORKER_PROCESS),
        Use("the envs", "num_envs", *((0, envs) if settings.workers else (envs, 0))),
        Use("the networks", "params.hiddens", 4 * weights),
        Use("a round", "params.steps_per_round", 3 * row * batch.steps_per_round),
        Use("the replay buffer", "params.buffer_size", replay),
    )
    memory = TrialMemory(uses, settings.workers, 3 * weights + replay)
    if settings.resources.memory and settings.resources.memory > memory.learner:
        uses = (Use("resources.memory", "resources.memory", settings.resources.memory),)
        memory = TrialMemory(uses, settings.workers, memory.checkpoint)
    return memory


def size_text(size: float) -> str:
    for unit, name in (1e12, "TB"), (1e9, "GB"), (1e6, "MB"):
        if size >= 0.9995 * unit:
            return f"{size / unit:,.{1 if size < 99.95 * unit and unit > 1e6 else 0}f} {name}"
    return f"{math.ceil(size / 1e3)} kB"
