"""Sets of variants that differ only in workers, or in the envs and batch that came with them."""

import json
from dataclasses import dataclass
from functools import cached_property

from rlsweep.analysis.samples import Sample, grouped

WRITTEN_BATCH = ("num_envs", "params.steps_per_round", "params.minibatch_size")
IGNORED = ("name", "seeds", "workers", "batch_scaling", "resources", "evaluation")


@dataclass(frozen=True, eq=False)
class Family:
    members: list[Sample]
    """By worker count."""
    relatives: list[Sample]
    """The members, and all variants that differ from them only in the batch."""

    @cached_property
    def timed(self) -> list[Sample]:
        return [member for member in self.members if member.mean("steps_per_s")]

    @property
    def baseline(self) -> Sample:
        """The timed member with the fewest workers."""
        return self.timed[0]

    @cached_property
    def series(self) -> list[list[Sample]]:
        """The timed members, grouped by what they learn from."""
        return list(grouped(self.timed, batch).values())


def batch(sample: Sample) -> tuple[int, int, int]:
    variant = sample.variant
    return variant.num_envs, variant.steps_per_round, variant.minibatch_size


def samplers(workers: int) -> int:
    """With no workers, the learner's own process is the one sampler."""
    return max(1, workers)


def largest_share(num_envs: int, workers: int) -> int:
    """The envs of the slowest worker, which steps them one after another."""
    return -(-num_envs // samplers(workers))


def kin(samples: list[Sample]) -> list[list[Sample]]:
    """The variants, grouped by all their settings but workers, envs and batch."""

    def rest(sample: Sample) -> str:
        kept = {
            key: value
            for key, value in sample.settings.items()
            if key not in WRITTEN_BATCH and key.split(".")[0] not in IGNORED
        }
        return json.dumps([sample.variant.env, sample.variant.algorithm, kept], sort_keys=True)

    return list(grouped((s for s in samples if s.variant.phase == "sweep"), rest).values())


def families(samples: list[Sample]) -> list[Family]:
    """Every family in which at least two worker counts have a finished trial."""
    found = [Family(part, relatives) for relatives in kin(samples) for part in _split(relatives)]
    return [f for f in found if len({member.variant.workers for member in f.timed}) > 1]


def _split(relatives: list[Sample]) -> list[list[Sample]]:
    """A batch that already varies at the fewest workers did not come with the workers."""

    def written(sample: Sample) -> str:
        return json.dumps([sample.settings.get(key) for key in WRITTEN_BATCH])

    ordered = sorted(relatives, key=lambda sample: (sample.variant.workers, batch(sample)))
    roots = [written(s) for s in ordered if s.variant.workers == ordered[0].variant.workers]
    return list(
        grouped(ordered, lambda s: written(s) if written(s) in roots else roots[0]).values()
    )
