"""The batch beyond which more samples a round stop saving rounds.

Rounds to target are taken to follow R = R_min + E_min / B for B env steps a round, so env steps
to target are E_min + R_min * B. At the critical batch, E_min / R_min, each is twice its least.
"""

from dataclasses import dataclass

import numpy as np

from rlsweep.analysis.scaling.forecast import fit_line
from rlsweep.analysis.variants import VariantResults, distinct, grouped


@dataclass(frozen=True)
class CriticalBatch:
    steps_per_round: float
    """Infinite if larger batches cost no steps at all."""
    smallest: int
    largest: int
    sizes: int

    @property
    def within(self) -> float | None:
        """The estimate, unless it lies outside the batches that were run."""
        inside = self.smallest <= self.steps_per_round <= self.largest
        return self.steps_per_round if inside else None


def critical_batch(relatives: list[VariantResults]) -> CriticalBatch | None:
    """It takes three batch sizes, at equal updates a round, whose every seed reached the target."""
    complete = distinct([s for s in relatives if s.reached and not s.censored])
    by_updates = grouped(complete, lambda result: result.variant.gradient_steps_per_round)
    by_size = max(
        (grouped(same, lambda s: s.variant.steps_per_round) for same in by_updates.values()),
        key=len,
        default={},
    )
    if len(by_size) < 3:
        return None
    steps = [
        float(np.mean([result.values("steps_to_target").mean() for result in same]))
        for same in by_size.values()
    ]
    least_steps, least_rounds = fit_line(list(by_size), steps)
    critical = least_steps / least_rounds if least_rounds else np.inf
    return CriticalBatch(critical, min(by_size), max(by_size), len(by_size))
