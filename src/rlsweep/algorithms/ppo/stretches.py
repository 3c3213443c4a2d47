"""Minibatches for a policy with memory, which keep the steps of an episode in order."""

import numpy as np

from rlsweep.sampling.rollout import Rollout


class Stretches:
    """A round, cut where episodes end. Its rows are numbered ``t * envs + env``."""

    def __init__(self, rollout: Rollout) -> None:
        assert rollout.states is not None
        steps, self._envs = rollout.rewards.shape
        begins = np.vstack([np.ones(self._envs, bool), rollout.flags()[1][:-1]])
        self._begins, self._states = (
            begins.ravel(),
            rollout.states.reshape(-1, rollout.states.shape[2]),
        )
        by_env = np.arange(steps * self._envs).reshape(steps, -1).T.ravel()
        self._stretches = np.split(by_env, np.flatnonzero(begins.T)[1:])

    def permutation(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return np.concatenate([self._stretches[n] for n in rng.permutation(len(self._stretches))])

    def memory(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """A stretch that a minibatch cuts goes on from the state that the rollout kept there."""
        starts = self._begins[rows]
        starts[0] = True
        return {"states": self._states[rows], "starts": starts}
