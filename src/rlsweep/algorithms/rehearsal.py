"""Keeping an off-policy agent from wiping out its clone.

The demonstrations go on being replayed, and cloning goes on too. It fades, so that RL can pass the
demonstrator, but comes back whenever training scores less than the demonstrations did.
"""

from typing import Any

import numpy as np
import torch

from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.cloning import cloning_losses
from rlsweep.algorithms.imitation import cloning_adam, cloning_batch, cloning_rows, descend
from rlsweep.networks.torch_network import to_numpy
from rlsweep.sampling.replay import ReplayBuffer
from rlsweep.sampling.rollout import Rollout

# The agent's own gradient steps for each on demonstrations, and those over which cloning fades.
_REPLAY_EVERY, _FADE_STEPS = 4, 2000
# Cloning steps for each of the agent's own, while its recent episodes are below the demonstrations.
_SHARE_BEHIND, _RECENT_EPISODES = 0.25, 20


class Rehearsal:
    """An off-policy agent's demonstrations, which no step of its own ever replaces."""

    def __init__(self, agent: Agent, demonstrations: Rollout | None) -> None:
        """On a resume they come with the state."""
        self._agent = agent
        learner: Any = agent.learner
        self._learner, self._adam = learner, cloning_adam(learner.network)
        self._replayed, self._counted, self._due = 0, 0, 0.0
        self._recent: list[float] = []
        self._open_returns = np.zeros(agent.task.batch.num_envs)
        if demonstrations:
            self._keep(demonstrations)

    def replay(self) -> None:
        """The algorithm's own gradient step, on demonstrations."""
        agent = self._agent
        while self._replayed < agent.gradient_steps // _REPLAY_EVERY:
            self._replayed += 1
            agent.losses()  # Reports are of its own last minibatch, so read them before this one.
            _, drawn = self._buffer.sample(agent.rng, agent.task.batch.minibatch_size)
            if agent.reward_scaler:
                np.divide(drawn.rewards, agent.reward_scaler.divisor, out=drawn.rewards)
            drawn = drawn._replace(weights=np.ones_like(drawn.rewards))
            inputs = agent.inputs(drawn.observations), agent.inputs(drawn.next_observations)
            self._learner.learn(drawn, *inputs, agent.rng)

    def clone(self, rollout: Rollout) -> None:
        """The cloning steps that are due after the round that learned from ``rollout``."""
        agent, learner = self._agent, self._learner
        ended, self._open_returns = episode_returns(rollout, self._open_returns)
        self._recent = [*self._recent, *ended][-_RECENT_EPISODES:]
        is_behind = not self._recent or np.mean(self._recent) < self._demonstrated_return
        share = max(1 - agent.gradient_steps / _FADE_STEPS, _SHARE_BEHIND * float(is_behind))
        self._due += share * (agent.gradient_steps - self._counted)
        self._counted = agent.gradient_steps
        while self._due >= 1:
            self._due -= 1
            _, drawn = self._buffer.sample(agent.rng, cloning_rows(agent))
            batch = cloning_batch(agent, drawn.observations, drawn.actions, returns=drawn.rewards)
            acting, _ = cloning_losses(learner.network, batch, 0.0)
            descend(self._adam, acting, learner.lr)

    def get_state(self) -> dict[str, Any]:
        moments = self._adam.state_dict()["state"]
        return {
            "demonstrations": self._demonstrations,
            "steps": [self._replayed, self._counted, self._due],
            "returns": [self._recent, self._open_returns],
            "adam": [[n, {k: to_numpy(v) for k, v in own.items()}] for n, own in moments.items()],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._keep(Rollout.from_saved(state["demonstrations"]))
        self._replayed, self._counted, self._due = state["steps"]
        self._recent, self._open_returns = state["returns"]
        moments = {n: {k: torch.tensor(v) for k, v in own.items()} for n, own in state["adam"]}
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})

    def _keep(self, demonstrations: Rollout) -> None:
        task, params = self._agent.task, self._agent.params
        spaces, size = (task.observations, task.actions), len(demonstrations.rewards)
        self._buffer = ReplayBuffer(size, 1, *spaces, params.gamma, params.n_step, None)
        self._buffer.add(demonstrations)
        self._demonstrations = demonstrations
        self._demonstrated_return = demonstrations.rewards.sum() / len(demonstrations.endings)


def episode_returns(rollout: Rollout, before: np.ndarray) -> tuple[list[float], np.ndarray]:
    """Of the episodes that ended, and each env's so far. ``before`` is the last round's."""
    totals, ended = before + rollout.rewards.cumsum(axis=0, dtype=float), []
    for ending in rollout.endings:
        ended.append(float(totals[ending.t, ending.env_index]))
        totals[:, ending.env_index] -= ended[-1]
    return ended, totals[-1]
