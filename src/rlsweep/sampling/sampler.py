"""Stepping a share of the envs with a policy, into a rollout."""

from collections.abc import Sequence

import numpy as np

from rlsweep.envs.adapters.batch import EnvBatch, Saved
from rlsweep.networks.policy import Policy
from rlsweep.sampling.rollout import Ending, Rollout


class Sampler:
    def __init__(self, envs: EnvBatch, rows: np.ndarray, first_env: int) -> None:
        """``rows`` has room for each env's observation. Their indexes begin at ``first_env``."""
        self._envs, self._current, self._first_env = envs, rows, first_env
        self._state: np.ndarray | None = None

    def start(self, saved: Sequence[Saved] | None) -> list[int]:
        """Returns the envs whose saved episode could not go on."""
        lost = self._envs.reset(self._current, saved)
        if saved and "policy_state" in saved[0]:
            self._state = np.array([episode["policy_state"] for episode in saved])
            self._state[[env_index - self._first_env for env_index in lost]] = 0
        return lost

    def save(self) -> list[Saved]:
        saved = self._envs.save(self._current)
        if self._state is None:
            return saved
        return [s | {"policy_state": own} for s, own in zip(saved, self._state, strict=True)]

    def sample(self, policy: Policy, noise: np.ndarray) -> Rollout:
        """Take one step in every env for each row of ``noise``, which is [time, env, ...]."""
        steps, current = len(noise), self._current
        observations = np.zeros((steps + 1, *current.shape), current.dtype)
        observations[0] = current
        state = policy.initial_state(len(current)) if self._state is None else self._state
        actions, outputs, rewards, endings, states = [], [], [], [], [state]
        for t in range(steps):
            chosen, scores, state = policy.act(observations[t], noise[t], state)
            paid, ends = self._envs.step(chosen, observations[t + 1])
            for end in ends:
                if state is None:
                    endings.append(Ending(t, *end))
                else:
                    own = state[end.env_index - self._first_env]
                    endings.append(Ending(t, *end, own.copy()))
                    own[:] = 0
            actions.append(chosen)
            outputs.append(scores)
            rewards.append(paid)
            states.append(state)
        self._current, self._state, taken = observations[-1], state, np.array(actions)
        log_probs = policy.head.log_probs(outputs, taken)
        memory = np.array(states) if policy.network.memory else None
        return Rollout(endings, observations, taken, np.array(rewards), log_probs, memory)
