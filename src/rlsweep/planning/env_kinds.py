"""Whether ``num_envs`` and ``workers`` suit the kind of env."""

from rlsweep.algorithms.base import Batch
from rlsweep.envs.request import EnvFacts
from rlsweep.errors import InputError
from rlsweep.spec.experiment import Variant


def require_blocks(variant: Variant, facts: EnvFacts, batch: Batch) -> None:
    """A vector env is dealt to workers in whole blocks."""
    blocks, workers = -(-batch.num_envs // facts.block), variant.settings.workers
    if facts.fixed_block and batch.num_envs % facts.block:
        cause = f"num_envs is {batch.num_envs}, but the vector env holds {facts.block} at a time."
        remedy = f"Set num_envs to a multiple of that, such as {blocks * facts.block}."
        raise InputError(variant.place("num_envs", "env"), cause, remedy)
    if workers > blocks:
        raise InputError(
            variant.place("workers"),
            f"workers is {workers}, but the {batch.num_envs} envs come in vector envs of "
            f"{facts.block}, so some workers would have none.",
            f"Set num_envs to {workers * facts.block}, or use fewer workers.",
        )
