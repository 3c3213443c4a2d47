"""The settings and the batch arithmetic of every algorithm that learns from a replay buffer."""

from fractions import Fraction
from typing import Annotated, Literal

from pydantic import Field

from rlsweep.algorithms.base import Batch, BatchError, Params, Share
from rlsweep.values import Count, Number, Positive, Word


class ReplayParams(Params):
    updates_per_step: Annotated[Number, Field(gt=0)]
    buffer_size: Positive
    learning_starts: Annotated[Count, Field(ge=0)]
    n_step: Annotated[Positive, Field(le=1000)]
    prioritized: bool
    prioritized_beta: Share
    td_loss: Annotated[Literal["mse", "huber"], Word]

    def batch(self, num_envs: int, steps: int, scale: int) -> Batch:
        if max(self.minibatch_size, steps * scale) > self.buffer_size:
            raise BatchError(
                f"params.buffer_size is {self.buffer_size}, too small for a minibatch of "
                f"{self.minibatch_size} and a round of {steps * scale} steps.",
                "Raise it above both.",
                ("buffer_size", "minibatch_size", "steps_per_round"),
            )
        updates = Fraction(str(self.updates_per_step)) * steps
        return Batch(num_envs * scale, steps * scale, self.minibatch_size, updates)
