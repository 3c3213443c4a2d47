"""A trained policy as plain arrays, with its NumPy forward pass and its file."""

import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.errors import StorageError

OBSERVATION_CLIP = 10.0
FORMAT_VERSION = 1

_MANIFEST = "policy.json"
_DAMAGE = (zipfile.BadZipFile, EOFError, LookupError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True, eq=False)
class Dense:
    weight: np.ndarray  # [out, in]
    bias: np.ndarray  # [out]

    def __post_init__(self) -> None:
        _own_arrays(self, "weight", "bias")


@dataclass(frozen=True, eq=False)
class Conv:
    weight: np.ndarray  # [out, in, kh, kw]
    bias: np.ndarray  # [out]
    stride: int
    padding: int

    def __post_init__(self) -> None:
        _own_arrays(self, "weight", "bias")

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """``[in, H, W]`` to ``[out, H', W']``, as ``torch.nn.Conv2d`` with zero padding."""
        (channels, height, width), pad = image.shape, self.padding
        padded = np.zeros((channels, height + 2 * pad, width + 2 * pad), np.float32)
        padded[:, pad : pad + height, pad : pad + width] = image
        windows = sliding_window_view(padded, self.weight.shape[2:], axis=(1, 2))
        windows = windows[:, :: self.stride, :: self.stride]
        return np.tensordot(self.weight, windows, ([1, 2, 3], [0, 3, 4])) + self.bias[:, None, None]


@dataclass(frozen=True, eq=False)
class Policy:
    """Call it with the env's raw observation to get the env's greedy action."""

    observations: ObservationCodec
    actions: ActionCodec
    layers: tuple[Dense, ...]
    activation: Literal["tanh", "relu"]
    cameras: tuple[tuple[Conv, ...], ...] = ()
    mean: np.ndarray | None = None  # [vector_size]
    scale: np.ndarray | None = None  # [vector_size]

    def __post_init__(self) -> None:
        if self.mean is not None:
            _own_arrays(self, "mean", "scale")

    def __call__(self, observation: Any) -> Any:
        try:
            flat = self.observations.encode(observation)
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(
                f"This is not one observation of the policy's env ({error}). Pass the observation "
                "alone, not a batch or the (observation, info) pair from reset."
            ) from error
        return self.actions.decode(self.act(flat))

    def act(self, flat: np.ndarray) -> Any:
        """The internal action for a flat observation."""
        return self.actions.greedy(self.outputs(flat))

    def outputs(self, flat: np.ndarray) -> np.ndarray:
        """Logits, Q-values or action means ``[actions.outputs]`` for a flat observation."""
        x = self._features(flat)
        for layer in self.layers[:-1]:
            x = layer.weight @ x + layer.bias
            x = np.tanh(x) if self.activation == "tanh" else np.maximum(x, 0)
        return self.layers[-1].weight @ x + self.layers[-1].bias

    def _features(self, flat: np.ndarray) -> np.ndarray:
        offset = self.observations.vector_size
        vector = flat[:offset]
        if self.mean is not None:
            vector = (vector - self.mean) * self.scale
            vector = np.minimum(np.maximum(vector, -OBSERVATION_CLIP), OBSERVATION_CLIP)
        if not self.cameras:
            return vector
        features = [vector]
        for shape, convs in zip(self.observations.images, self.cameras, strict=True):
            image = flat[offset : offset + np.prod(shape)].reshape(shape)
            offset += image.size
            for conv in convs:
                image = np.maximum(conv(image), 0)
            features.append(image.ravel())
        return np.concatenate(features)

    def to_bytes(self) -> bytes:
        """A zip of ``policy.json`` and ``.npy`` arrays. The same policy gives the same bytes."""
        arrays: list[np.ndarray] = []

        def stored(array: np.ndarray) -> str:
            arrays.append(array)
            return f"{len(arrays) - 1}.npy"

        manifest = {
            "format_version": FORMAT_VERSION,
            "observations": self.observations.to_json(),
            "actions": self.actions.to_json(),
            "activation": self.activation,
            "layers": [vars(layer) for layer in self.layers],
            "cameras": [[vars(conv) for conv in convs] for convs in self.cameras],
            "mean": self.mean,
            "scale": self.scale,
        }
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, default=stored))
            for index, array in enumerate(arrays):
                with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w") as file:
                    np.save(file, array, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, place: str = "policy file") -> Self:
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return cls._from_archive(archive, place)
        except _DAMAGE as error:
            cause = f"the policy is damaged or cut off ({error})."
            remedy = "Copy it again, or use the other checkpoint."
            raise StorageError(place, cause, remedy) from error

    @classmethod
    def _from_archive(cls, archive: zipfile.ZipFile, place: str) -> Self:
        manifest = json.loads(archive.read(_MANIFEST))
        if (version := manifest["format_version"]) > FORMAT_VERSION:
            cause = f"the policy has format {version}, and this rlsweep reads {FORMAT_VERSION}."
            raise StorageError(place, cause, "Upgrade rlsweep.")

        def array(name: str | None) -> Any:
            return np.load(io.BytesIO(archive.read(name)), allow_pickle=False) if name else None

        def loaded(layer: dict[str, Any]) -> dict[str, Any]:
            return layer | {"weight": array(layer["weight"]), "bias": array(layer["bias"])}

        return cls(
            ObservationCodec.from_json(manifest["observations"]),
            ActionCodec.from_json(manifest["actions"]),
            tuple(Dense(**loaded(layer)) for layer in manifest["layers"]),
            manifest["activation"],
            tuple(tuple(Conv(**loaded(conv)) for conv in convs) for convs in manifest["cameras"]),
            array(manifest["mean"]),
            array(manifest["scale"]),
        )


def _own_arrays(instance: object, *names: str) -> None:
    """Copies, so that further training cannot change a policy, in one layout, so that a saved
    policy rounds exactly as the live one did."""
    for name in names:
        object.__setattr__(instance, name, np.array(getattr(instance, name), np.float32, order="C"))
