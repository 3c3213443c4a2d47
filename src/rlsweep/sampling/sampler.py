"""Stepping a share of the envs with a policy, into a rollout."""

from collections.abc import Sequence

import numpy as np

from rlsweep.envs.adapters.batch import EnvBatch, Saved
from rlsweep.networks.policy import Policy
from rlsweep.sampling.rollout import Ending, Rollout


class Sampler:
    def __init__(self, envs: EnvBatch, rows: np.ndarray) -> None:
        """``rows`` has room for each env's observation."""
        self._envs, self._current = envs, rows

    def start(self, saved: Sequence[Saved] | None) -> list[int]:
        """Returns the envs whose saved episode could not go on."""
        return self._envs.reset(self._current, saved)

    def save(self) -> list[Saved]:
        return self._envs.save(self._current)

    def sample(self, policy: Policy, noise: np.ndarray) -> Rollout:
        """Take one step in every env for each row of ``noise``, which is [time, env, ...]."""
        steps, current = len(noise), self._current
        observations = np.zeros((steps + 1, *current.shape), current.dtype)
        observations[0] = current
        actions, outputs, rewards, endings = [], [], [], []
        for t in range(steps):
            decision = policy.act(observations[t], noise[t])
            paid, ends = self._envs.step(decision.actions, observations[t + 1])
            actions.append(decision.actions)
            outputs.append(decision.outputs)
            rewards.append(paid)
            for end in ends:
                endings.append(Ending(t, *end))
        self._current, taken = observations[-1], np.array(actions)
        log_probs = policy.head.log_probs(outputs, taken)
        return Rollout(endings, observations, taken, np.array(rewards), log_probs)
