"""The fast engine's Learners: the tuned update on a CPU, and RLlib's own on a GPU.

On a CPU the RLModule's parameters are views of the tuned update's flat vector. So RLlib's
checkpoints and the exported policy always hold the current weights, and nothing is copied.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from ray.rllib.core import COMPONENT_OPTIMIZER, DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from rlsweep.fastpath.adam import Adam
from rlsweep.fastpath.dqn import DQNUpdate
from rlsweep.fastpath.ppo import Experience, PPOUpdate
from rlsweep.fastpath.replay import Transitions
from rlsweep.training.learners import DQNLearner, PPOLearner, timesteps
from rlsweep.training.tanh import quickest_tanh
from rlsweep.values import value_at


def views(flat: np.ndarray, parameters: Iterable[Any]) -> Iterator[tuple[Any, torch.Tensor]]:
    """Each parameter with its part of ``flat``, where a weight is stored transposed."""
    start = 0
    for parameter in parameters:
        part = flat[start : start + parameter.numel()].reshape(parameter.shape[::-1]).T
        yield parameter, torch.from_numpy(part)
        start += parameter.numel()


def _share(flat: np.ndarray, parameters: Iterable[Any]) -> None:
    for parameter, view in views(flat, parameters):
        parameter.data = view.copy_(parameter.data)


class _Arrays:
    network: Any
    get_optimizer: Any
    update: Any
    device: Any

    def _adopt(self, adam: Adam) -> None:
        self._adam, self.autograd = adam, self.network.job.autograd
        if self.autograd:
            self._read_weights()
        else:
            _share(adam.weights, self.network.trained())

    def _read_weights(self) -> None:
        for parameter, view in views(self._adam.weights, self.network.trained()):
            view.copy_(parameter.data)

    def _update_with_autograd(self, columns: dict[str, np.ndarray], steps: dict[str, int]) -> Any:
        batch = SampleBatch(columns)
        return self.update(
            batch=MultiAgentBatch({DEFAULT_MODULE_ID: batch}, len(batch)), timesteps=steps
        )

    def configure_optimizers(self) -> None:
        # Making a torch optimiser imports torch's compiler, which takes over a second.
        if self.network.job.autograd:
            super().configure_optimizers()  # type: ignore[misc]

    def get_state(self, *args: Any, **kwargs: Any) -> Any:
        """The optimiser's state is always flat, so a trial can move between CPU and GPU."""
        adam = self._adam
        for moments, name, view in self._torch_moments():
            if moments:
                view.copy_(moments[name])
                adam.steps = int(moments["step"])
        state = super().get_state(*args, **kwargs)  # type: ignore[misc]
        state.pop(COMPONENT_OPTIMIZER, None)
        return state | {"adam": (adam.mean, adam.square, adam.steps)}

    def set_state(self, state: Any) -> None:
        super().set_state(state)  # type: ignore[misc]
        self._read_weights()
        adam = self._adam
        adam.mean[:], adam.square[:], adam.steps = state["adam"]
        for moments, name, view in self._torch_moments():
            moments[name] = view.clone(memory_format=torch.contiguous_format).to(self.device)
            moments["step"] = torch.tensor(float(adam.steps))

    def _torch_moments(self) -> Iterator[tuple[dict[str, torch.Tensor], str, torch.Tensor]]:
        """If torch's Adam is in use: each parameter's state, a key of it, and our view for that."""
        if self.autograd:
            for name, flat in ("exp_avg", self._adam.mean), ("exp_avg_sq", self._adam.square):
                for parameter, view in views(flat, self.network.trained()):
                    yield self.get_optimizer().state[parameter], name, view


class ArrayPPOLearner(_Arrays, PPOLearner):
    def build(self) -> None:
        super().build()
        resolved = self.network.job.resolved
        self.tuned = PPOUpdate(
            resolved.observations.size, resolved.actions, self.network.params, quickest_tanh()
        )
        self._adopt(self.tuned.adam)

    def learn(self, minibatches: Iterable[Experience], round_start: int) -> dict[str, float]:
        """A gradient step on each minibatch. Returns the last one's losses."""
        params = self.network.params
        lr, entropy = value_at(params.lr, round_start), value_at(params.entropy_coeff, round_start)
        for batch in minibatches:
            if self.autograd:
                steps = timesteps(round_start, round_start)
                losses = self.losses(self._update_with_autograd(self._columns(batch), steps))
            else:
                losses = self.tuned.step(batch, lr, entropy)
        if self.autograd:
            self._read_weights()
        return losses

    def _columns(self, batch: Experience) -> dict[str, np.ndarray]:
        codec = self.network.job.resolved.actions
        width = codec.outputs * (2 if codec.kind == "box" else 1)
        return {
            Columns.OBS: batch.observations,
            Columns.ACTIONS: batch.actions[:, 0] if codec.kind == "discrete" else batch.actions,
            Columns.ACTION_LOGP: batch.logp,
            # Only the KL loss reads these, and it is off.
            Columns.ACTION_DIST_INPUTS: np.zeros((len(batch.logp), width), np.float32),
            Columns.ADVANTAGES: batch.advantages,
            Columns.VALUE_TARGETS: batch.value_targets,
        }


class ArrayDQNLearner(_Arrays, DQNLearner):
    def build(self) -> None:
        super().build()
        resolved, self._settings = self.network.job.resolved, self.network.params
        self.tuned = DQNUpdate(
            resolved.observations.size, resolved.actions.outputs, self._settings, quickest_tanh()
        )
        self._adopt(self.tuned.adam)
        self._results: Any = None
        if not self.autograd:
            _share(self.tuned.target.weights, self.network.target.parameters())

    def learn(self, batch: Transitions, round_start: int, env_steps: int) -> np.ndarray:
        """One gradient step, then a target copy if one is due. Returns the TD errors."""
        if self.autograd:
            steps = timesteps(round_start, env_steps)
            self._results = self._update_with_autograd(self._columns(batch), steps)
            self._read_weights()
            return self.td_errors
        errors = self.tuned.step(batch, value_at(self._settings.lr, round_start))
        if env_steps - self.last_target_copy >= self._settings.target_update_steps:
            self.tuned.copy_to_target()
            self.last_target_copy = env_steps
        return errors

    def last_losses(self) -> dict[str, float]:
        return self.losses(self._results) if self.autograd else self.tuned.losses()

    @staticmethod
    def _columns(batch: Transitions) -> dict[str, np.ndarray]:
        ones = np.ones_like(batch.rewards)
        return {
            Columns.OBS: batch.observations,
            Columns.NEXT_OBS: batch.next_observations,
            Columns.ACTIONS: batch.actions,
            Columns.REWARDS: batch.rewards,
            Columns.TERMINATEDS: batch.alive == 0,
            "n_step": (ones * batch.steps).astype(np.float32),
            "weights": ones if batch.weights is None else batch.weights,
        }
