"""A user's network in a policy file: its weights, with its source or else with an ONNX model.

A trial's file has the source. What ``policy.save`` writes has the model, which runs no code.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from rlsweep.envs.loading.objects import PythonObject
from rlsweep.envs.loading.snapshot import Snapshot
from rlsweep.envs.spaces import ObservationCodec
from rlsweep.envs.user_code import UserCode, UserNetwork
from rlsweep.errors import InputError
from rlsweep.networks.user_network import UserEncoder

_SOURCES, _PICKLE, _MODEL = "network/", "network.pkl", "network.onnx"
# No such folder is there, so the stored files are unpacked, whatever became of the user's own.
_NO_ROOT = "/rlsweep-stored-network"


@dataclass(frozen=True, eq=False)
class UntrustedEncoder(UserEncoder):
    """As it is read. Its weights and its source can be looked at and written again, but not run."""

    def __call__(self, codec: ObservationCodec, rows: np.ndarray) -> np.ndarray:
        raise RuntimeError(f"The stored code of {self.network.name} has not been trusted.")


@dataclass(frozen=True, eq=False)
class OnnxEncoder(UserEncoder):
    """Its ``network`` only names where it came from, and its weights serve ``start_from``."""

    model: bytes = field(repr=False, kw_only=True)

    def __call__(self, codec: ObservationCodec, rows: np.ndarray) -> np.ndarray:
        return onnx_features(self.model, codec, rows)


def leaf_name(index: int) -> str:
    """The model's input for one of ``codec.leaves``."""
    return f"leaf_{index}"


def onnx_features(model: bytes, codec: ObservationCodec, rows: np.ndarray) -> np.ndarray:
    session = _session(model)
    leaves = {leaf_name(n): leaf for n, leaf in enumerate(codec.leaves(rows))}
    # The model has no input for a part that the network ignores.
    inputs = {used.name: np.ascontiguousarray(leaves[used.name]) for used in session.get_inputs()}
    features: np.ndarray = session.run(None, inputs)[0]
    return features


def require_packages(place: str, *packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        cause = f"a policy with a network of your own needs {' and '.join(missing)} for this."
        raise InputError(place, cause, f"Install it: pip install {' '.join(missing)}")


@lru_cache(maxsize=4)
def _session(model: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # Its errors are raised too.
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def network_record(network: UserNetwork) -> tuple[dict[str, Any], dict[str, bytes]]:
    """JSON and files: all that decides what building it runs, and no place on this machine."""
    code, snapshot = network.code, network.code.snapshot
    source = {
        "folders": list(snapshot.folders),
        "modules": dict(snapshot.modules),
        "data": {path: d for path, d in snapshot.data.items() if path in snapshot.sources},
        "working_dir": snapshot.working_dir,
    }
    files = {_SOURCES + path: data for path, data in sorted(snapshot.sources.items())}
    files |= {_PICKLE: code.packed.pickled} if code.packed else {}
    return _names(network) | {"source": source, "files": list(files)}, files


def encoder_record(encoder: UserEncoder) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Its entry in ``policy.json``, and the files that go beside that."""
    if isinstance(encoder, OnnxEncoder):
        record, files = _names(encoder.network) | {"files": [_MODEL]}, {_MODEL: encoder.model}
    else:
        record, files = network_record(encoder.network)
    return record | {"weights": dict(encoder.weights)}, files


def read_encoder(
    record: Mapping[str, Any], weights: Mapping[str, np.ndarray], read: Callable[[str], bytes]
) -> UserEncoder:
    """Nothing is imported or unpickled."""
    target, digest, config = record["target"], record["digest"], record["config"]
    files = {name: read(name) for name in record["files"]}
    if _MODEL in files:
        named = UserNetwork(UserCode(target, digest, Snapshot()), config)
        return OnnxEncoder(named, weights, model=files[_MODEL])
    packed = PythonObject(target, digest, files.pop(_PICKLE)) if _PICKLE in files else None
    # Only the fields that network_record has, since trust covers no others.
    fields = {key: record["source"][key] for key in ("folders", "modules", "data", "working_dir")}
    sources = {name.removeprefix(_SOURCES): data for name, data in files.items()}
    snapshot = Snapshot.from_json(fields | {"root": _NO_ROOT}, sources)
    return UntrustedEncoder(
        UserNetwork(UserCode(target, digest, snapshot, packed), config), weights
    )


def _names(network: UserNetwork) -> dict[str, Any]:
    code = network.code
    return {"target": code.target, "digest": code.digest, "config": dict(network.config)}
