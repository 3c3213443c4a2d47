"""Batch arithmetic: what a variant really samples and learns in a round."""

import math
from dataclasses import dataclass
from fractions import Fraction

from rlsweep.errors import InputError
from rlsweep.spec.experiment import Variant
from rlsweep.spec.params import DQNParams, PPOParams


@dataclass(frozen=True)
class Batch:
    """The totals after ``batch_scaling``, with the round a whole number of steps an env."""

    num_envs: int
    steps_per_round: int
    minibatch_size: int
    gradient_steps_per_round: Fraction

    @property
    def steps_per_env(self) -> int:
        return self.steps_per_round // self.num_envs

    def shares(self, workers: int) -> list[range]:
        """The env indexes of each process that samples. The first ones take the remainder."""
        size, extra = divmod(self.num_envs, max(1, workers))
        edges = [n * size + min(n, extra) for n in range(max(1, workers) + 1)]
        return [range(edges[n], edges[n + 1]) for n in range(max(1, workers))]

    def updates_due(self, env_steps: int, learning_starts: int) -> int:
        """DQN's gradient steps so far. Counting from the total lets no rounding add up."""
        rate = self.gradient_steps_per_round
        return (
            max(0, env_steps - learning_starts)
            * rate.numerator
            // (rate.denominator * self.steps_per_round)
        )


def batch_for(variant: Variant) -> Batch:
    settings, params = variant.settings, variant.settings.params
    scale = max(1, settings.workers) if settings.batch_scaling == "per_worker" else 1
    if settings.workers > settings.num_envs * scale:
        raise InputError(
            variant.place("workers"),
            f"workers is {settings.workers}, but num_envs is only {settings.num_envs} in total, "
            "so some would have no env.",
            f"Set num_envs to {settings.workers} or more, or use fewer workers.",
        )
    steps = math.ceil(params.steps_per_round / settings.num_envs) * settings.num_envs
    if isinstance(params, PPOParams):
        if params.minibatch_size > steps:
            raise InputError(
                variant.place("params.minibatch_size", "params.steps_per_round"),
                f"params.minibatch_size is {params.minibatch_size}, more than the {steps} steps "
                "of a round.",
                f"Lower it to {steps} or less, or raise params.steps_per_round.",
            )
        updates = Fraction(math.ceil(params.num_epochs * steps / params.minibatch_size))
        minibatch_size = params.minibatch_size * scale
    else:
        assert isinstance(params, DQNParams)
        if max(params.minibatch_size, steps * scale) > params.buffer_size:
            raise InputError(
                variant.place(
                    "params.buffer_size", "params.minibatch_size", "params.steps_per_round"
                ),
                f"params.buffer_size is {params.buffer_size}, too small for a minibatch of "
                f"{params.minibatch_size} and a round of {steps * scale} steps.",
                "Raise it above both.",
            )
        updates = Fraction(str(params.updates_per_step)) * steps
        minibatch_size = params.minibatch_size
    return Batch(settings.num_envs * scale, steps * scale, minibatch_size, updates)
