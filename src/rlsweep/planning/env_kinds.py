"""Whether ``num_envs`` suits the kind of env."""

from rlsweep.algorithms.base import Batch
from rlsweep.envs.request import EnvFacts
from rlsweep.errors import InputError
from rlsweep.spec.experiment import Variant


def require_blocks(variant: Variant, facts: EnvFacts, batch: Batch) -> None:
    """A vector env of a fixed size comes in whole blocks."""
    blocks = -(-batch.num_envs // facts.block)
    if facts.fixed_block and batch.num_envs % facts.block:
        cause = f"num_envs is {batch.num_envs}, but the vector env holds {facts.block} at a time."
        remedy = f"Set num_envs to a multiple of that, such as {blocks * facts.block}."
        raise InputError(variant.place("num_envs", "env"), cause, remedy)
