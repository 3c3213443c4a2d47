"""A trial's peak memory and checkpoint size, from the arrays that its engine holds.

The whole numbers below count copies. benchmarks/memory.py holds the sums against real trials.
"""

import math
from dataclasses import replace
from itertools import pairwise

from rlsweep.algorithms.base import Params
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.spaces import Role
from rlsweep.networks.description import new_network
from rlsweep.networks.user_network import NetworkReport
from rlsweep.planning.memory import TrialMemory, Use
from rlsweep.planning.trials import PlannedVariant
from rlsweep.spec.self_play import SelfPlay

# A process with RLlib and torch, and one with neither.
_LEARNER_PROCESS, _LIGHT_PROCESS = 420_000_000, 110_000_000
# Beside its observation: a step's action, reward and flags, as arrays or in RLlib's episodes.
_REPLAY_STEP = {"fast": 34, "stock": 200}
_HINDSIGHT_STEP = 16
_ROUND_STEP = {"fast": 250, "stock": 1500}


def trial_memory(
    planned: PlannedVariant,
    resolved: ResolvedEnv,
    env_bytes: int,
    network: NetworkReport | None = None,
) -> TrialMemory:
    """``env_bytes`` is what one copy of the env takes, and ``network`` the check of the user's."""
    settings, batch, params = planned.settings, planned.batch, planned.settings.params
    codec, stock, workers = resolved.observations, planned.engine == "stock", settings.workers
    row = 4 * codec.size if stock else resolved.padding.empty_obs().nbytes
    roles = resolved.padding.roles
    sizes = [network_size(role, params, network) for role in roles]
    weights, activations = 4 * sum(w for w, _ in sizes), 4 * max(a for _, a in sizes)
    worker_process = _LEARNER_PROCESS if stock or planned.network else _LIGHT_PROCESS

    def sampled(size: int) -> tuple[int, int]:
        """For the learner and each worker, of what the sampling processes share."""
        share = math.ceil(batch.num_envs / max(1, workers)) * size // batch.num_envs
        return (0, share) if workers else (size, 0)

    trained, targets = params.network_counts
    # The weights with Adam's two averages, and the best policy so far.
    checkpoint = (3 * trained + targets + 1) * weights
    # Gradients, work space, and what saving copies.
    networks = checkpoint + (4 * trained + 2) * weights
    samples = (batch.steps_per_round + batch.num_envs) * (row + _ROUND_STEP[planned.engine])
    # Sampling holds the last round while it fills the next, and sending a round copies it.
    in_learner, in_worker = sampled(2 * samples)
    in_learner += (3 * bool(workers) + 7 * stock) * samples
    observed = 2 if params.replay_size else 1  # A transition has its next observation too.
    minibatch = batch.minibatch_size * (8 * codec.size + 2 * activations) * observed
    # Each sampling process has one env more, for evaluation.
    envs = sampled((batch.num_envs + max(1, workers) * bool(settings.evaluation)) * env_bytes)
    uses = [
        Use("Python and its libraries", "", _LEARNER_PROCESS),
        Use("the workers", "workers", 0, worker_process, workers),
        Use("the envs", "num_envs", *envs, settings.num_envs),
        Use("the networks", "params.hiddens", networks, 3 * weights),
        Use(
            "a round's samples",
            "params.steps_per_round",
            in_learner,
            in_worker,
            params.steps_per_round,
        ),
        Use("a minibatch", "params.minibatch_size", minibatch, 0, params.minibatch_size),
    ]
    allocated = 0
    if isinstance(settings.self_play, SelfPlay):
        size = settings.self_play.pool_size
        # Where games are played, each is held as a file and as a policy.
        pool = size * weights
        shares = (pool, 2 * pool) if workers else (2 * pool, 0)
        uses.append(Use("the past policies", "self_play.pool_size", *shares, size))
        checkpoint += pool
    if params.replay_size:
        # The observation on which a time limit ends an episode is kept as well.
        step = row + row // (resolved.time_limit or 10**9) + _REPLAY_STEP[planned.engine]
        if resolved.goals and params.relabels:
            step += _HINDSIGHT_STEP + 4 * resolved.goals.info_size
            uses.append(Use("the env that relabels goals", "params.hindsight", env_bytes))
        # Rows that are never written take up no memory.
        kept = min(len(roles) * params.replay_size, settings.steps + batch.steps_per_round)
        uses.append(Use("the replay buffer", "params.buffer_size", kept * step, 0, kept))
        checkpoint += kept * step
        allocated = 0 if stock else len(roles) * params.replay_size * row
    if (stated := settings.resources.memory) and stated > checkpoint:
        # The user knows better, unless the trial's arrays alone would not fit.
        uses = [Use("", "resources.memory", stated), *(replace(use, learner=0) for use in uses)]
    return TrialMemory(tuple(uses), workers, checkpoint, allocated)


def network_size(
    resolved: ResolvedEnv | Role, params: Params, own: NetworkReport | None = None
) -> tuple[int, int]:
    """One network's weights, and the values that its layers put out for one observation."""
    codec = resolved.observations
    network = new_network(codec, (), "relu", 0)
    weights = activations = 0
    for (_, *sides), convs in zip(codec.images, network.cameras, strict=True):
        for conv in convs:
            sides = [math.ceil(side / conv.stride) for side in sides]
            weights += conv.weight.size
            activations += len(conv.bias) * math.prod(sides)
    # Not built, since these may be far too large for that.
    features, lstm = network.layers[0].weight.shape[1], params.memory_size
    if own:
        weights, activations, features = own.weights, own.activations, own.features
    weights, activations = weights + 4 * lstm * (features + lstm), activations + 6 * lstm
    sizes = [features + lstm, *params.hiddens, resolved.actions.outputs]
    return weights + sum(a * b for a, b in pairwise(sizes)), activations + sum(sizes)
