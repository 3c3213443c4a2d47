"""Which adapter an env gets."""

from collections.abc import Sequence

from rlsweep.envs.adapters.multi_agent import MultiAgentEnv
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.sync_vector import SyncVectorEnv
from rlsweep.envs.adapters.vec_env import VecEnv
from rlsweep.envs.adapters.vector import VectorEnvAdapter
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream


def block_sizes(resolved: ResolvedEnv, share: range) -> dict[int, int | None]:
    """What to build for these env indexes: each first index, and the size if it is a vector env."""
    size, is_vector = resolved.facts.block, resolved.facts.kind == "vector"
    return {first: min(size, share.stop - first) if is_vector else None for first in share[::size]}


def vec_envs(envs: Sequence[SeededEnv]) -> list[VecEnv]:
    """In the order of their envs."""
    if not envs:
        return []
    if envs[0].resolved.facts.kind == "many_agents":
        return [MultiAgentEnv(env) for env in envs]
    if envs[0].block:
        return [VectorEnvAdapter(env) for env in envs]
    return [SyncVectorEnv(envs, autoreset=envs[0].stream == Stream.TRAIN)]
