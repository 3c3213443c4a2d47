"""Sets of variants that differ only in workers, or in the envs and batch that came with them."""

import json
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rlsweep.analysis.ranking import contenders_of, scores
from rlsweep.analysis.significance import beats
from rlsweep.analysis.variants import VariantResults, grouped
from rlsweep.spec.metrics import TIMINGS

WRITTEN_BATCH = ("num_envs", "params.steps_per_round", "params.minibatch_size")
IGNORED = ("name", "seeds", "workers", "batch_scaling", "resources", "evaluation")


@dataclass(frozen=True, eq=False)
class Family:
    members: list[VariantResults]
    """By worker count."""
    relatives: list[VariantResults]
    """The members, and all variants that differ from them only in the batch."""
    tests: int = 1
    """The families of the sweep, which share one error rate."""

    @cached_property
    def timed(self) -> list[VariantResults]:
        return [member for member in self.members if member.mean("steps_per_s")]

    @property
    def baseline(self) -> VariantResults:
        """The timed member with the fewest workers."""
        return self.timed[0]

    @cached_property
    def series(self) -> list[list[VariantResults]]:
        """The timed members, grouped by what they learn from."""
        return list(grouped(self.timed, batch_shape).values())


def batch_shape(result: VariantResults) -> tuple[int, int, int]:
    variant = result.variant
    return variant.num_envs, variant.steps_per_round, variant.minibatch_size


def samplers(workers: int) -> int:
    """With no workers, the learner's own process is the one sampler."""
    return max(1, workers)


def largest_share(num_envs: int, workers: int) -> int:
    """The envs of the slowest worker, which steps them one after another."""
    return -(-num_envs // samplers(workers))


def kin(results: list[VariantResults]) -> list[list[VariantResults]]:
    """The variants, grouped by all their settings but workers, envs and batch."""

    def rest(result: VariantResults) -> str:
        kept = {
            key: value
            for key, value in result.settings.items()
            if key not in WRITTEN_BATCH and key.split(".")[0] not in IGNORED
        }
        return json.dumps([result.variant.env, result.variant.algorithm, kept], sort_keys=True)

    return list(grouped((s for s in results if s.variant.phase == "sweep"), rest).values())


def families(results: list[VariantResults]) -> list[Family]:
    """Every family in which at least two worker counts have a finished trial."""
    found = [Family(part, relatives) for relatives in kin(results) for part in _split(relatives)]
    found = [f for f in found if len({member.variant.workers for member in f.timed}) > 1]
    return [replace(family, tests=len(found)) for family in found]


def wins(members: list[VariantResults], by: str, tests: int = 1) -> set[tuple[str, str]]:
    """The names (better, worse) of each pair of members that differs significantly."""
    score, timed = scores(members, by), by in TIMINGS
    tested = [member for member in contenders_of(members, by) if len(score[member.name]) > 1]
    if len(tested) < 2:
        return set()
    names = [member.name if timed else member.original for member in tested]
    found = beats([score[member.name] for member in tested], tested[0].level / tests)
    return {(names[better], names[worse]) for better, worse in np.argwhere(found)}


def _split(relatives: list[VariantResults]) -> list[list[VariantResults]]:
    """A batch that already varies at the fewest workers did not come with the workers."""

    def written(result: VariantResults) -> str:
        return json.dumps([result.settings.get(key) for key in WRITTEN_BATCH])

    ordered = sorted(relatives, key=lambda result: (result.variant.workers, batch_shape(result)))
    roots = [written(s) for s in ordered if s.variant.workers == ordered[0].variant.workers]
    return list(
        grouped(ordered, lambda s: written(s) if written(s) in roots else roots[0]).values()
    )
