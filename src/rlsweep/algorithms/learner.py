"""What every algorithm adds to RLlib's RLModule and Learner, so that they take arrays."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import ray
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import nn

from rlsweep.algorithms.base import DivergedError, Task
from rlsweep.algorithms.numpy_step import Adam, NumpyStep, views
from rlsweep.envs.seeds import Stream, generator
from rlsweep.envs.spaces import ActionCodec
from rlsweep.envs.spaces.observations import Part
from rlsweep.networks.description import OBSERVATION_CLIP, Network, new_network
from rlsweep.networks.policy import ILLEGAL, Head, NumpyPolicy
from rlsweep.networks.torch_network import Encoder, acting_parameters, load_network, to_numpy
from rlsweep.networks.user_module import UserModule
from rlsweep.sampling.normalizers import ObservationNormalizer
from rlsweep.values import value_at

Tensors = dict[str, Any]
_MOMENTS = {"mean": "exp_avg", "square": "exp_avg_sq"}
_UPDATES_PER_REDUCE = 32

# RLlib warns of a deprecated argument whenever a module is built, though we do not pass it.
logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)


class Module(TorchRLModule):
    """An algorithm's networks. For one seed, both engines start from the same weights."""

    def setup(self) -> None:
        self.task: Task = self.model_config["task"]
        self.params = self.task.params
        seed = int(generator(self.task.seed, Stream.WEIGHTS).integers(2**62))
        network, codec = self.task.network, self.task.observations
        user = UserModule(network, codec, seed, self.task.batch.num_envs) if network else None
        # In a partial, so that it is registered only inside the encoder.
        self.new_encoder = partial(Encoder, user=user)
        self._user_features = user.features if user else None
        self.build(torch.Generator().manual_seed(seed))
        self.register_buffer("mean", torch.zeros(self.task.observations.vector_size))
        self.register_buffer("scale", torch.ones(self.task.observations.vector_size))

    def build(self, generator: torch.Generator) -> None:
        raise NotImplementedError

    def trained(self) -> dict[str, list[nn.Parameter]]:
        """The parameters of each optimiser, by its name."""
        raise NotImplementedError

    def acting_network(self) -> Network:
        """Without the normaliser's statistics."""
        raise NotImplementedError

    def action_head(self, env_steps: int, pretrained: bool) -> Head:
        raise NotImplementedError

    def describe(self, outputs: int, **more: Any) -> Network:
        # The stock engine keeps the convolutions that its stored checkpoints have.
        params, more = self.params, more | {"coarse_start": not self.task.is_stock}
        more["user_features"] = self._user_features
        return new_network(
            self.task.observations, params.hiddens, params.activation, outputs, **more
        )

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """Each online net that has a target net, with it."""
        return getattr(self, "get_target_network_pairs", list)()

    def set_normalizer(self, mean: np.ndarray, scale: np.ndarray) -> None:
        """For the stock engine, whose env runners act with the module itself."""
        self.get_buffer("mean").copy_(torch.tensor(mean))
        self.get_buffer("scale").copy_(torch.tensor(scale))

    def legal(self, scores: torch.Tensor, batch: Tensors, column: str) -> torch.Tensor:
        """With the scores of illegal choices out of reach, if the batch has such masks."""
        return scores.masked_fill(batch[column] == 0, float(ILLEGAL)) if column in batch else scores

    def inputs(self, observations: Any) -> Sequence[torch.Tensor]:
        """What an Encoder takes, from the fast engine's arrays or the stock one's flat tensor."""
        codec = self.task.observations
        if self.task.network:
            return tuple(observations)
        if not torch.is_tensor(observations):
            vector, *pixels = observations
            return vector, *map(_scaled, pixels, codec.cameras)
        vector, *images = observations.split([codec.vector_size, *map(math.prod, codec.images)], 1)
        if self.params.normalize_observations:
            vector = ((vector - self.mean) * self.scale).clamp(-OBSERVATION_CLIP, OBSERVATION_CLIP)
        return vector, *(x.reshape(-1, *s) for x, s in zip(images, codec.images, strict=True))


def _scaled(pixels: torch.Tensor, part: Part) -> torch.Tensor:
    # Convolutions on a CPU are much faster with the channels last in memory.
    image = pixels.to(torch.float32, memory_format=torch.channels_last, copy=True)
    return image.sub_(part.low).mul_(part.scale)


class ArrayLearner:
    """Mixed into one of RLlib's. Its RLModule holds the weights, whichever step changes them."""

    module_class: type
    numpy_step_class: type[NumpyStep] | None = None
    """Optional. It takes the place of ``torch_step`` for plain MLPs on a CPU."""
    # RLlib's Learner has these.
    module: Any
    config: Any
    device: Any
    update: Any
    metrics: Any
    get_optimizer: Any
    get_optimizers_for_module: Any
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

    @classmethod
    def from_task(cls, task: Task) -> Any:
        return cls.configure(task).build_learner()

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
        self._updates = 0
        self._acting: Network | None = None
        step = None if self.task.autograd else self.numpy_step_class
        self._step_class = step if step and (step.trains_encoder or not self.task.network) else None
        if self._step_class is None:
            # It is quicker, but rounds otherwise than the stored trials of our own networks did.
            fused = True if self.task.network and not self.task.gpus else None
            for name, parameters in self.network.trained().items():
                self.register_optimizer(
                    module_id=DEFAULT_MODULE_ID,
                    optimizer_name=name,
                    optimizer=torch.optim.Adam(parameters, fused=fused),
                    params=parameters,
                )

    def build(self) -> None:
        super().build()  # type: ignore[misc]
        # Only now has RLlib made the target networks.
        self.numpy_step = self._step_class(self) if self._step_class else None

    def policy(
        self, env_steps: int, normalizer: ObservationNormalizer | None, pretrained: bool
    ) -> NumpyPolicy:
        # Beside the NumPy step our own network is made of views of the weights, so only once.
        if self._acting is None or self.numpy_step is None or self.task.network:
            self._acting = network = self.network.acting_network()
            if normalizer:
                self._acting = replace(network, mean=normalizer.shift, scale=normalizer.scale)
        return NumpyPolicy(self._acting, self.network.action_head(env_steps, pretrained))

    def begin_round(self, round_start: int, env_steps: int) -> None:
        """RLlib's own schedules lag an update, and reset on a restore."""
        self.round_start, self.env_steps = round_start, env_steps
        self.lr = value_at(self.task.params.lr, round_start)
        if self.numpy_step is None:
            self.set_torch_schedules()

    def set_torch_schedules(self) -> None:
        for name in self.network.trained():
            self.get_optimizer(optimizer_name=name).param_groups[0]["lr"] = self.lr

    def gradient_step(self, *minibatch: Any, **columns: Any) -> np.ndarray:
        step = self.numpy_step.run if self.numpy_step else self.torch_step
        return step(*minibatch, **columns)

    def torch_step(self, *minibatch: Any, **columns: Any) -> np.ndarray:
        """Hand a minibatch to ``update_from``, and return a figure for each of its rows."""
        raise NotImplementedError

    def update_from(self, columns: dict[str, Any] | None = None, **episodes: Any) -> None:
        """RLlib's own update, on arrays or on its episodes."""
        if columns is not None:
            batch = SampleBatch(columns)
            episodes["batch"] = MultiAgentBatch({DEFAULT_MODULE_ID: batch}, len(batch))
        timesteps = {NUM_ENV_STEPS_SAMPLED_LIFETIME: self.env_steps}
        # Reducing RLlib's metrics takes a third of a small update, and only frees their memory.
        self._updates += 1
        if self._updates % _UPDATES_PER_REDUCE == 0:
            self.metrics.reduce()
        self.update(**episodes, timesteps=timesteps, _no_metrics_reduce=True)
        if self.task.network:
            # RLlib averages a target's buffers too, which ruins indexes and masks of -inf.
            for online, target in self.network.target_pairs():
                for source, buffer in zip(online.buffers(), target.buffers(), strict=True):
                    buffer.copy_(source.detach())

    def postprocess_gradients(self, gradients_dict: dict[Any, Any]) -> Any:
        """RLlib expects a gradient for every weight, but some may be frozen or not due."""
        if self.task.network:
            return {}
        given = {key: gradient for key, gradient in gradients_dict.items() if gradient is not None}
        return super().postprocess_gradients(given)  # type: ignore[misc]

    def apply_gradients(self, gradients_dict: dict[Any, Any]) -> None:
        """RLlib clips and checks each tensor in turn, and a user's Module may have many."""
        if not self.task.network:
            return super().apply_gradients(gradients_dict)  # type: ignore[misc]
        for name, optimizer in self.get_optimizers_for_module(DEFAULT_MODULE_ID):
            [group], limit = optimizer.param_groups, self.task.params.grad_clip or math.inf
            norm = nn.utils.clip_grad_norm_(group["params"], limit, foreach=True).item()
            if not math.isfinite(norm):
                raise DivergedError
            key = DEFAULT_MODULE_ID, f"gradients_{name}_global_norm"
            self.metrics.log_value(key, norm, window=1)
            optimizer.step()
        return None

    @torch.no_grad()
    def logged(self, **keys: str) -> dict[str, float]:
        """Figures of RLlib's last update, under our names."""
        return {
            ours: float(self.metrics.peek((DEFAULT_MODULE_ID, key))) for ours, key in keys.items()
        }

    def losses(self) -> dict[str, float]:
        name = next(iter(self.network.trained()))
        if step := self.numpy_step:
            losses, norm = step.losses(), {"grad_norm": step.adams[name].grad_norm}
        else:
            losses = self.torch_losses()
            norm = self.logged(grad_norm=f"gradients_{name}_global_norm")
        return {**losses, **self.diagnostics(), **norm, "lr": self.lr}

    def torch_losses(self) -> dict[str, float]:
        raise NotImplementedError

    def diagnostics(self) -> dict[str, float]:
        """Figures that are worked out alike after either kind of step."""
        return {}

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
        # RLlib's get_state would cut a user's buffers down to 32 bits.
        weights = {k: np.copy(to_numpy(v)) for k, v in self.network.state_dict().items()}
        return {"weights": weights, "adam": moments}

    def load_arrays(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict({k: torch.tensor(v) for k, v in state["weights"].items()})
        for name, adam, found in self._adam_states():
            if (saved := state["adam"].get(name)) is None:
                continue
            for ours, key in _MOMENTS.items():
                if isinstance(adam, Adam):
                    found[ours][...], adam.steps = saved[ours], saved["steps"]
                else:
                    found[key] = torch.tensor(np.array(saved[ours], order="C"), device=self.device)
                    found["step"] = torch.tensor(float(saved["steps"]))

    def training_weights(self) -> dict[str, np.ndarray]:
        acting = {id(parameter) for parameter in acting_parameters(self.network)}
        return {
            name: to_numpy(parameter)
            for name, parameter in self.network.named_parameters()
            if id(parameter) not in acting and not name.startswith("target.")
        }

    @torch.no_grad()
    def start_from(self, policy: NumpyPolicy, weights: Mapping[str, np.ndarray]) -> None:
        """In place, since the NumPy step and the policy hold views of the weights."""
        module, network = self.network, policy.network
        load_network(module, network)
        for name, parameter in module.named_parameters():
            if name in weights:
                parameter.copy_(torch.tensor(weights[name]))
        for online, target in module.target_pairs():
            target.load_state_dict(online.state_dict())
        if network.mean is not None:
            module.set_normalizer(network.mean, network.scale)

    def _adam_states(self) -> Iterator[tuple[str, Any, dict[str, Any]]]:
        """Each trained parameter's name, its optimiser, and its state there."""
        names = {id(parameter): name for name, parameter in self.network.named_parameters()}
        for group, parameters in self.network.trained().items():
            states, step = {}, self.numpy_step
            if step:
                adam, held = step.adams[group], step.adams[group].parameters
                pairs = zip(views(adam.mean, held), views(adam.square, held), strict=True)
                states = dict(zip(held, pairs, strict=True))
            for parameter in parameters:
                name = names[id(parameter)]
                if parameter in states:
                    yield name, adam, dict(zip(_MOMENTS, states[parameter], strict=True))
                else:
                    other = step.encoder.adam if step else self.get_optimizer(optimizer_name=group)
                    yield name, other, other.state[parameter]


def _action_space(codec: ActionCodec) -> gym.Space:
    """The codec maps these to the env's own actions."""
    if codec.kind in ("box", "mixed"):
        return gym.spaces.Box(-1, 1, (codec.width,), np.float32)
    if codec.kind == "discrete":
        return gym.spaces.Discrete(codec.sizes[0])
    return gym.spaces.MultiDiscrete(list(codec.sizes))
