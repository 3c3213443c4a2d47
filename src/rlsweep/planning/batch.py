"""What a variant really samples and learns in a round."""

import math

from rlsweep.algorithms.base import Batch, BatchError
from rlsweep.errors import InputError
from rlsweep.spec.experiment import Variant


def batch_for(variant: Variant) -> Batch:
    settings, params = variant.settings, variant.settings.params
    scale = max(1, settings.workers) if settings.batch_scaling == "per_worker" else 1
    if settings.workers > settings.num_envs * scale:
        raise InputError(
            variant.place("workers"),
            f"workers is {settings.workers}, but num_envs is only {settings.num_envs} in total, "
            "so some workers would have no env.",
            f"Set num_envs to {settings.workers} or more, or use fewer workers.",
        )
    steps = math.ceil(params.steps_per_round / settings.num_envs) * settings.num_envs
    try:
        return params.batch(settings.num_envs, steps, scale)
    except BatchError as error:
        cause, remedy, keys = error.args
        raise InputError(variant.place(*(f"params.{key}" for key in keys)), cause, remedy) from None
