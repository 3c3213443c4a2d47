"""DQN's NumPy step."""

import math
from typing import Any

import numpy as np
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.learner import DEFAULT_OPTIMIZER

from rlsweep.algorithms.agent import Inputs
from rlsweep.algorithms.kernel_compiler import Value
from rlsweep.algorithms.kernels import Panel
from rlsweep.algorithms.numpy_step import NumpyMLP, Passes, call, inputs_for, per_row, rowwise
from rlsweep.algorithms.off_policy import td_loss
from rlsweep.algorithms.td_step import TDStep, td_error
from rlsweep.sampling.replay import Transitions


class DQNStep(TDStep):
    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        module, self._adam = self.module, self.adams[DEFAULT_OPTIMIZER]
        self.online = NumpyMLP(module.online[1], self._adam)
        self.target = NumpyMLP(module.target[1])

    def build(self, rows: int, inputs: int) -> None:
        params, obs, next_obs = self.params, inputs_for(inputs, rows), inputs_for(inputs, rows)
        self._obs, self._next_obs = obs[:-1].T, next_obs[:-1].T
        self._next_mask = per_row(self.module.task.actions.outputs, rows)
        self._next_mask[...] = 1
        self._actions, self._q, self._error = found = per_row(3, rows)
        online = Passes(self.online, obs)
        chooser = target = Passes(self.target, next_obs, shares=online)
        self._kernels = list(target.forward)
        if params.double_q:
            chooser = Passes(self.online, next_obs, shares=online)
            self._kernels += chooser.forward
        arrays = online.output, target.output, chooser.output, self._next_mask, self.columns
        loss = rowwise(
            _loss, *arrays, found, online.delta, dueling=params.dueling, td_loss=params.td_loss
        )
        self._kernels += [*online.forward, loss, *online.backward]

    def run(
        self, batch: Transitions, obs: Inputs, next_obs: Inputs, next_mask: np.ndarray | None = None
    ) -> np.ndarray:
        """Descend the loss on Q(s, a) - (r + gamma^n Q_target(s', a')). Returns that error.

        a' is the target net's best legal action or, for Double DQN, the online net's.
        """
        self.load(batch, obs[0])
        self._obs[...], self._next_obs[...], self._actions[...] = obs[0], next_obs[0], batch.actions
        if next_mask is not None:
            self._next_mask[...] = next_mask.T
        call(self._kernels)
        self._adam.step(self.learner.lr)
        env_steps, copied_at = self.learner.env_steps, self.learner.last_update_ts_by_mid
        if env_steps - copied_at[DEFAULT_MODULE_ID] >= self.params.target_update_steps:
            self.target.weights[:] = self.online.weights
            copied_at[DEFAULT_MODULE_ID] = env_steps
        return self._error

    def losses(self) -> dict[str, float]:
        loss = td_loss(self.params.td_loss, self._error, self.importance)
        return {"td_loss": loss, "q_mean": float(self._q.mean())}


def _loss(
    online: Panel,
    target: Panel,
    chooser: Panel,
    next_mask: Panel,
    columns: Panel,
    found: Panel,
    delta: Panel,
    dueling: bool,
    td_loss: str,
) -> None:
    """``found`` holds the action, and is given Q(s, a) and the TD error."""
    choices, action = next_mask.units, found[0]
    zero, count = action.like(0), action.like(choices)

    def if_taken(choice: Value, then: Value, otherwise: Value) -> Value:
        return abs(action - choice).if_below(0.5, then, otherwise)

    def scan(choice: Value, q: Value, next_q: Value, best: Value) -> list[Value]:
        score = next_mask[choice].if_below(0.5, -math.inf, chooser[choice])
        next_q = best.if_below(score, target[choice], next_q)
        return [if_taken(choice, online[choice], q), next_q, best.at_least(score)]

    q, next_q, _ = choices.loop(scan, zero, zero, zero.like(-math.inf))
    if dueling:  # Q = V + A - mean(A)
        sums = choices.loop(lambda n, a, b: [a + online[n], b + target[n]], zero, zero)
        q += online[choices] - sums[0] / count
        next_q += target[choices] - sums[1] / count
    found[1] = q
    found[2], grad = td_error(q, next_q, columns, td_loss)
    others = zero - grad / count if dueling else zero

    def write(choice: Value) -> None:
        delta[choice] = if_taken(choice, grad + others, others)

    choices.loop(write)
    if dueling:
        delta[choices] = grad
