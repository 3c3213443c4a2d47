"""A user's torch Module: how it is built, what its ``forward`` is given, and how it is called."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from threading import Lock
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.envs.spaces import ObservationCodec
from rlsweep.envs.spaces.observations import KeyPath
from rlsweep.envs.user_code import UserNetwork
from rlsweep.networks.user_network import UserEncoder

Arrange = Callable[[Sequence[torch.Tensor]], Any]

_CPU = torch.device("cpu")
_MOST_KEPT = 8
# Beyond so many values in an observation, arithmetic costs more than calling torch does.
_MOST_BLOCK, _MOST_BLOCK_VALUES = 16, 1024
_acting: dict[tuple[Any, ...], "ActingModule"] = {}


def build(network: UserNetwork, codec: ObservationCodec, seed: int = 0) -> nn.Module:
    """The Module in eval mode, with its own initial weights. Raises what the user's code does.

    Only its ``state_dict`` follows the seed. Whatever else its constructor draws is not sent to
    workers nor saved, so that has to be the same everywhere.
    """

    def new(seed: int) -> nn.Module:
        with global_random_state_kept(), _seeded(seed, _CPU), _one_thread():
            seed_global_random_state(seed % 2**32)
            module: nn.Module = network.build(codec.space())
            module.eval()
            _example_features(module, codec)  # Lazy layers make their weights now.
        return module

    module = new(0)
    if seed:
        module.load_state_dict(new(seed).state_dict())
    return module


def arranger(codec: ObservationCodec) -> Arrange:
    """From a tensor for each of ``codec.parts``, as ``codec.leaves`` has them, to the batch."""
    index = {part.path: n for n, part in enumerate(codec.parts)}

    def plan(space: spaces.Space, path: KeyPath) -> Arrange:
        if isinstance(space, spaces.Dict):
            named = {key: plan(child, (*path, key)) for key, child in space.spaces.items()}
            return lambda leaves: {key: child(leaves) for key, child in named.items()}
        if isinstance(space, spaces.Tuple):
            listed = [plan(child, (*path, n)) for n, child in enumerate(space.spaces)]
            return lambda leaves: tuple(child(leaves) for child in listed)
        return lambda leaves: leaves[index[path]]

    return plan(codec.space(), ())


def batch_of(codec: ObservationCodec, rows: np.ndarray) -> Any:
    """What ``forward`` is given for encoded observations."""
    return arranger(codec)([torch.tensor(leaf) for leaf in codec.leaves(rows)])


def load_weights(module: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def acting(network: UserNetwork, codec: ObservationCodec, block: int) -> "ActingModule":
    """Kept by the process, so that a worker only loads the weights of each round's policy."""
    key = network.digest, codec, codec.layout, block
    if (found := _acting.get(key)) is None:
        if len(_acting) >= _MOST_KEPT:
            _acting.clear()
        found = _acting[key] = ActingModule(network, codec, block)
    return found


class ActingModule:
    """Gives a row the same features however the envs are split among workers.

    torch rounds differently with a batch's size, a row's place in it and its address. So each pass
    has ``block`` rows, in memory of its own, and an env always has the same place among them.
    """

    def __init__(self, network: UserNetwork, codec: ObservationCodec, block: int) -> None:
        self._module, self._codec, self._block = build(network, codec), codec, block
        self._arrange, self._lock = arranger(codec), Lock()
        self._inputs = [torch.tensor(leaf) for leaf in codec.leaves(codec.empty(block))]
        self._views = [tensor.numpy() for tensor in self._inputs]
        self._loaded: Mapping[str, np.ndarray] | None = None

    def __call__(self, weights: Mapping[str, np.ndarray], rows: np.ndarray, first: int) -> Any:
        block, before = self._block, first % self._block
        after = -(before + len(rows)) % block
        # Places that other workers' envs have are filled with real observations.
        filled = (
            rows.take(range(-before, len(rows) + after), 0, mode="clip")
            if before or after
            else rows
        )
        leaves, features = self._codec.leaves(filled), []
        with self._lock, torch.no_grad(), _as_in_training(), _one_thread():
            if weights is not self._loaded:
                self._loaded = None
                load_weights(self._module, weights)
                self._loaded = weights
            for start in range(0, len(filled), block):
                for view, leaf in zip(self._views, leaves, strict=True):
                    view[...] = leaf[start : start + block]
                # A copy, since it may be a view of the input.
                features.append(self._module(self._arrange(self._inputs)).numpy().copy())
        return np.concatenate(features, dtype=np.float32)[before : before + len(rows)]


class UserModule(nn.Module):
    """The trainable twin of a UserEncoder. It is in train mode only while gradients are taken."""

    draws: torch.Tensor

    def __init__(
        self, network: UserNetwork, codec: ObservationCodec, seed: int, num_envs: int
    ) -> None:
        super().__init__()
        self._network, self._arrange = network, arranger(codec)
        self.module = build(network, codec, seed)
        with _seeded(0, _CPU):
            self.features: int = _example_features(self.module, codec).shape[1]
        self._block = _block_size(self.module, codec, num_envs)
        # The seed of the next pass's dropout. As a buffer it is in every checkpoint.
        self.register_buffer("draws", torch.tensor(seed))

    def train(self, mode: bool = True) -> "UserModule":
        """RLlib sets the mode before each update, even of target nets. ``forward`` decides."""
        return self

    def forward(self, leaves: Sequence[torch.Tensor]) -> torch.Tensor:
        # Copies, since the Module may write to its input, and a minibatch is read more than once.
        batch = self._arrange([leaf.clone() for leaf in leaves])
        if self.module.training != (is_learning := torch.is_grad_enabled()):
            self.module.train(is_learning)
        self.draws += int(is_learning)
        with _seeded(int(self.draws), self.draws.device), _as_in_training():
            features: torch.Tensor = self.module(batch)
        return features.float()

    def describe(self) -> UserEncoder:
        weights = {k: v.cpu().numpy().copy() for k, v in self.module.state_dict().items()}
        return UserEncoder(self._network, weights, self._block)


@torch.no_grad()
def _block_size(module: nn.Module, codec: ObservationCodec, num_envs: int) -> int:
    """1 if the Module's shapes or branches follow its values, as in ``items[mask]``.

    One env's observation would then change how another's rounds. Such a Module raises on meta
    tensors, which have shapes and no values.
    """
    size = min(num_envs, _MOST_BLOCK)
    leaves = codec.leaves(codec.empty(size))
    if size == 1 or sum(leaf[0].size for leaf in leaves) > _MOST_BLOCK_VALUES:
        return 1
    batch = arranger(codec)([torch.tensor(leaf, device="meta") for leaf in leaves])
    try:
        with _seeded(0, _CPU), _as_in_training():
            deepcopy(module).to("meta")(batch)
    except Exception:
        return 1
    return size


@torch.no_grad()
def _example_features(module: nn.Module, codec: ObservationCodec) -> Any:
    space = codec.space()
    space.seed(0)
    with _as_in_training():
        return module(batch_of(codec, codec.encode(space.sample())[None]))


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """torch's generator is the env's too, where one process both steps and learns."""
    generator = torch.default_generator
    if device.type == "cuda":
        generator = torch.cuda.default_generators[device.index]
    state = generator.get_state()
    generator.manual_seed(seed)
    try:
        yield
    finally:
        generator.set_state(state)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums round differently across more. A worker has no torch yet when its threads are set."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _as_in_training() -> Iterator[None]:
    """Without gradients, attention has a fast path that treats padding and empty sets otherwise."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)
