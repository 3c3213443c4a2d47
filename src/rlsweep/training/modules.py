"""The RLModules of both engines, which start from the same weights for the same seed."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn.dqn_learner import QF_NEXT_PREDS, QF_PREDS, QF_TARGET_NEXT_PREDS
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from rlsweep.envs.seeds import Stream, generator
from rlsweep.evaluation.policy import OBSERVATION_CLIP, Conv, Dense
from rlsweep.fastpath.dqn import q_sizes
from rlsweep.fastpath.normalisers import ObservationNormaliser
from rlsweep.spec.params import DQNParams
from rlsweep.training.job import Job
from rlsweep.training.networks import Encoder, Perceptron

Batch = dict[str, Any]
Exported = tuple[tuple[Dense, ...], tuple[tuple[Conv, ...], ...]]


class _Module(TorchRLModule):
    """The stock engine's modules normalise what they are given; the fast one's get it done."""

    def setup(self) -> None:
        self.job: Job = self.model_config["job"]
        self.params = self.job.settings.params
        seed = int(generator(self.job.seed, Stream.WEIGHTS).integers(2**62))
        self._build(torch.Generator().manual_seed(seed))
        size = self.job.resolved.observations.vector_size
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def _build(self, generator: torch.Generator) -> None:
        raise NotImplementedError

    def use_statistics(self, normaliser: ObservationNormaliser) -> None:
        self.mean.copy_(torch.from_numpy(normaliser.mean))
        self.scale.copy_(torch.from_numpy(normaliser.scale))

    def _inputs(self, flat: torch.Tensor) -> torch.Tensor:
        if self.job.engine == "fast" or not self.params.normalize_observations:
            return flat
        vector = (flat[:, : len(self.mean)] - self.mean) * self.scale
        vector = vector.clamp(-OBSERVATION_CLIP, OBSERVATION_CLIP)
        return torch.cat([vector, flat[:, len(self.mean) :]], dim=1)


class PPOModule(_Module, ValueFunctionAPI):
    """Separate policy and value nets, which share only the cameras."""

    def _build(self, generator: torch.Generator) -> None:
        actions, activation = self.job.resolved.actions, self.params.activation
        self.encoder = Encoder(self.job.resolved.observations, generator)
        sizes = [self.encoder.size, *self.params.hiddens]
        self.policy = Perceptron([*sizes, actions.outputs], activation, generator, output_gain=0.01)
        self.value = Perceptron([*sizes, 1], activation, generator, output_gain=1.0)
        self.log_std = nn.Parameter(torch.zeros(actions.width)) if actions.kind == "box" else None
        if actions.kind == "multi_discrete":
            self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(
                input_lens=list(actions.sizes)
            )

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        features = self.encoder(self._inputs(batch[Columns.OBS]))
        outputs = self.policy(features)
        if self.log_std is not None:
            outputs = torch.cat([outputs, self.log_std.expand_as(outputs)], dim=1)
        found = {Columns.ACTION_DIST_INPUTS: outputs}
        return found | {Columns.EMBEDDINGS: features} if torch.is_grad_enabled() else found

    def compute_values(self, batch: Batch, embeddings: torch.Tensor | None = None) -> torch.Tensor:
        if embeddings is None:
            embeddings = self.encoder(self._inputs(batch[Columns.OBS]))
        return self.value(embeddings).squeeze(-1)

    def trained(self) -> list[nn.Parameter]:
        """In the order of the fast engine's flat vector."""
        spread = [] if self.log_std is None else [self.log_std]
        return [*self.policy.parameters(), *self.value.parameters(), *spread]

    def export(self) -> Exported:
        return self.policy.export(self.job.resolved.actions.outputs), self.encoder.export()


class DQNModule(_Module, QNetAPI, TargetNetworkAPI):
    def _build(self, generator: torch.Generator) -> None:
        assert isinstance(self.params, DQNParams)
        self._choices, self._dueling = self.job.resolved.actions.outputs, self.params.dueling
        self._double_q = self.params.double_q
        encoder = Encoder(self.job.resolved.observations, generator)
        sizes = q_sizes(encoder.size, self._choices, self.params)
        head = Perceptron(sizes, self.params.activation, generator)
        self.online: Any = nn.Sequential(encoder, head)
        self.epsilon = 1.0

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.online)

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.online, self.target)]

    def compute_q_values(self, batch: Batch) -> Batch:
        return {QF_PREDS: self._q(self.online, batch[Columns.OBS])}

    def forward_target(self, batch: Batch) -> Batch:
        return {QF_PREDS: self._q(self.target, batch[Columns.OBS])}

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        return {Columns.ACTIONS: self._q(self.online, batch[Columns.OBS]).argmax(dim=1)}

    @torch.no_grad()
    def _forward_exploration(self, batch: Batch, **kwargs: Any) -> Batch:
        greedy = self._forward(batch)[Columns.ACTIONS]
        explores = torch.rand(greedy.shape) < self.epsilon
        return {
            Columns.ACTIONS: torch.where(
                explores, torch.randint_like(greedy, self._choices), greedy
            )
        }

    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        with torch.no_grad():
            ahead = {QF_TARGET_NEXT_PREDS: self._q(self.target, batch[Columns.NEXT_OBS])}
            if self._double_q:
                ahead[QF_NEXT_PREDS] = self._q(self.online, batch[Columns.NEXT_OBS])
        return self.compute_q_values(batch) | ahead

    def _q(self, network: nn.Module, flat: torch.Tensor) -> torch.Tensor:
        outputs = network(self._inputs(flat))
        if not self._dueling:
            return outputs
        advantages, value = outputs.split([self._choices, 1], dim=1)
        return value + advantages - advantages.mean(dim=1, keepdim=True)

    def trained(self) -> list[nn.Parameter]:
        return list(self.online.parameters())

    def export(self) -> Exported:
        encoder, head = self.online
        return head.export(self._choices), encoder.export()
