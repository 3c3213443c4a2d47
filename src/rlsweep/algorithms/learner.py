"""What every algorithm adds to RLlib's Learner: arrays as input, and the NumPy step behind it."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import ray
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from rlsweep.algorithms.adam import Adam, DivergedError, views
from rlsweep.algorithms.base import Task
from rlsweep.envs.spaces import ActionCodec
from rlsweep.networks.torch_network import to_numpy
from rlsweep.values import value_at

_MOMENTS = {"mean": "exp_avg", "square": "exp_avg_sq"}


class Learner:
    """Mixed into one of RLlib's. Its RLModule holds the weights, whichever step changes them."""

    module_class: type
    # RLlib's Learner has these.
    module: Any
    config: Any
    device: Any
    update: Any
    get_optimizer: Any
    register_optimizer: Any

    @classmethod
    def algorithm_config(cls, task: Task) -> Any:
        """RLlib's config, with the settings that are the algorithm's own."""
        raise NotImplementedError

    @classmethod
    def configure(cls, task: Task) -> Any:
        observations = gym.spaces.Box(-np.inf, np.inf, (task.observations.size,), np.float32)
        spaces = {"observation_space": observations, "action_space": _action_space(task.actions)}
        spec = RLModuleSpec(cls.module_class, model_config={"task": task}, **spaces)
        params = task.params
        return (
            cls.algorithm_config(task)
            .environment(**spaces, normalize_actions=False, clip_actions=False)
            .learners(learner_class=cls, num_gpus_per_learner=task.gpus * ray.is_initialized())
            .rl_module(rl_module_spec=spec)
            .training(gamma=params.gamma, grad_clip=params.grad_clip, grad_clip_by="global_norm")
            .reporting(log_gradients=True)
            .update_from_dict(task.rllib)
        )

    @property
    def network(self) -> Any:
        return self.module[DEFAULT_MODULE_ID]

    def _make_module(self) -> Any:
        # RLlib would start Ray to ask for its GPU, so a run in process is not told of one.
        if self.config.rl_module_spec.model_config["task"].gpus and not ray.is_initialized():
            self._device = torch.device("cuda")
        return super()._make_module()  # type: ignore[misc]

    def configure_optimizers(self) -> None:
        self.task: Task = self.network.task
        self.adams: dict[str, Adam] = {}
        self._results: dict[str, Any] = {}
        for name, parameters in self.network.trained().items():
            if self.task.autograd:
                self.register_optimizer(
                    module_id=DEFAULT_MODULE_ID,
                    optimizer_name=name,
                    optimizer=torch.optim.Adam(parameters),
                    params=parameters,
                )
            else:
                self.adams[name] = Adam(parameters, self.task.params.grad_clip)

    def begin_round(self, round_start: int, env_steps: int) -> None:
        """Read the schedules. RLlib's own lag an update, and reset on a restore."""
        self.round_start, self.env_steps = round_start, env_steps
        self.lr = value_at(self.task.params.lr, round_start)
        if not self.adams:
            for name in self.network.trained():
                self.get_optimizer(optimizer_name=name).param_groups[0]["lr"] = self.lr

    def update_from(self, columns: dict[str, Any] | None = None, **episodes: Any) -> None:
        """RLlib's own update, on arrays or on its episodes."""
        if columns is not None:
            batch = SampleBatch(columns)
            episodes["batch"] = MultiAgentBatch({DEFAULT_MODULE_ID: batch}, len(batch))
        timesteps = {NUM_ENV_STEPS_SAMPLED_LIFETIME: self.env_steps}
        self._results = self.update(**episodes, timesteps=timesteps)[DEFAULT_MODULE_ID]

    def logged(self, **keys: str) -> dict[str, float]:
        """Figures of RLlib's last update, under our names."""
        return {ours: float(self._results[key].peek()) for ours, key in keys.items()}

    def health(self) -> dict[str, float]:
        """The losses of the last gradient step, and whatever else shows how training goes."""
        name = next(iter(self.network.trained()))
        if self.adams:
            return {**self.losses(), "grad_norm": self.adams[name].grad_norm, "lr": self.lr}
        norm = self.logged(grad_norm=f"gradients_{name}_global_norm")
        return {**self.losses(), **norm, "lr": self.lr}

    def losses(self) -> dict[str, float]:
        raise NotImplementedError

    def compute_losses(self, *, fwd_out: dict[str, Any], batch: dict[str, Any]) -> dict[str, Any]:
        # RLlib would replace the NaN gradients with zeros and carry on.
        losses: dict[str, Any] = super().compute_losses(fwd_out=fwd_out, batch=batch)  # type: ignore[misc]
        if not math.isfinite(losses[DEFAULT_MODULE_ID].item()):
            raise DivergedError
        return losses

    def save_arrays(self) -> dict[str, Any]:
        """Weights and Adam's state by parameter, alike for both steps and for CPU and GPU."""
        moments: dict[str, Any] = {}
        for name, adam, found in self._adam_states():
            if isinstance(adam, Adam):
                moments[name] = {**found, "steps": adam.steps}
            elif found:
                arrays = {ours: to_numpy(found[key]) for ours, key in _MOMENTS.items()}
                moments[name] = {**arrays, "steps": int(found["step"])}
        return {"weights": dict(self.network.get_state()), "adam": moments}

    def load_arrays(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict({k: torch.tensor(v) for k, v in state["weights"].items()})
        for name, adam, found in self._adam_states():
            if (saved := state["adam"].get(name)) is None:
                continue
            for ours, key in _MOMENTS.items():
                if isinstance(adam, Adam):
                    found[ours][...], adam.steps = saved[ours], saved["steps"]
                else:
                    found[key] = torch.tensor(np.ascontiguousarray(saved[ours]), device=self.device)
                    found["step"] = torch.tensor(float(saved["steps"]))

    def _adam_states(self) -> Iterator[tuple[str, Any, dict[str, Any]]]:
        """Each trained parameter's name, its optimiser, and its state there."""
        names = {id(parameter): name for name, parameter in self.network.named_parameters()}
        for group, parameters in self.network.trained().items():
            if adam := self.adams.get(group):
                pairs = zip(
                    views(adam.mean, parameters), views(adam.square, parameters), strict=True
                )
                states = [dict(zip(_MOMENTS, pair, strict=True)) for pair in pairs]
            else:
                states = [self.get_optimizer(optimizer_name=group).state[p] for p in parameters]
            for parameter, state in zip(parameters, states, strict=True):
                yield names[id(parameter)], adam, state


def _action_space(codec: ActionCodec) -> gym.Space:
    """The codec maps these to the env's own actions."""
    if codec.kind in ("box", "mixed"):
        return gym.spaces.Box(-1, 1, (codec.width,), np.float32)
    if codec.kind == "discrete":
        return gym.spaces.Discrete(codec.sizes[0])
    return gym.spaces.MultiDiscrete(list(codec.sizes))
