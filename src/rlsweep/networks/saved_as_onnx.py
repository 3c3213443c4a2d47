"""Turning a user's network into an ONNX model, and proving that the model agrees with it."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from rlsweep.envs.faults import one_line
from rlsweep.envs.spaces import ObservationCodec
from rlsweep.errors import InputError
from rlsweep.networks.onnx_graph import OPSET
from rlsweep.networks.saved_encoder import leaf_name, onnx_features
from rlsweep.networks.user_module import arranger, build, load_weights
from rlsweep.networks.user_network import UserEncoder

# A few operations, such as scatter_reduce, have no form in our own operator set.
_OPSETS = (OPSET, 18)
_SAMPLES, _TRACED_ROWS = 32, 3
_TOLERANCE = 1e-3
_AS_IT_IS = "Until then, load_policy plays it from its results folder."


class _OnLeaves(nn.Module):
    def __init__(self, module: nn.Module, codec: ObservationCodec) -> None:
        super().__init__()
        self.module, self._arrange = module, arranger(codec)

    def forward(self, *leaves: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.module(self._arrange([leaf.clone() for leaf in leaves]))
        return features.float()


def encoder_model(encoder: UserEncoder, codec: ObservationCodec, place: str) -> bytes:
    """From ``codec.leaves`` to features, for a batch of any size."""
    rows = _samples(codec)
    expected = encoder(codec, rows)  # First, since an encoder that is not trusted refuses this.
    module = build(encoder.network, codec)
    load_weights(module, encoder.weights)
    failed = f"the network {encoder.network.name} cannot be written as ONNX"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model = _traced(_OnLeaves(module, codec).eval(), codec.leaves(rows[:_TRACED_ROWS]))
        except Exception as error:
            remedy = f"Write that step with other torch operations, and train again. {_AS_IT_IS}"
            raise InputError(place, f"{failed}: {one_line(error)}", remedy) from error
    if difference := _difference(model, codec, rows, expected):
        remedy = (
            f"Keep forward{_suspects(caught)} to torch operations on the whole batch, with no "
            f"`if`, loop, len(), .item() or NumPy on its input, and train again. {_AS_IT_IS}"
        )
        raise InputError(place, f"{failed}: {difference}.", remedy)
    return model


def _samples(codec: ObservationCodec) -> np.ndarray:
    """The last row is zeros, as a set with no members is."""
    space, rows = codec.space(), codec.empty(_SAMPLES)
    space.seed(0)
    for row in rows[:-1]:
        codec.encode(space.sample(), row)
    return rows


def _traced(module: nn.Module, leaves: Sequence[np.ndarray]) -> bytes:
    names, buffer = [leaf_name(n) for n in range(len(leaves))], io.BytesIO()
    for opset in _OPSETS:
        try:
            # torch's other exporter needs one more package, and has no operator set below 18.
            torch.onnx.export(
                module,
                tuple(map(torch.tensor, leaves)),
                buffer,  # type: ignore[arg-type]
                input_names=names,
                output_names=["features"],
                dynamic_axes={name: {0: "batch"} for name in (*names, "features")},
                opset_version=opset,
                dynamo=False,
            )
            break
        except torch.onnx.OnnxExporterError:
            if opset == _OPSETS[-1]:
                raise
    model = onnx.load_from_string(buffer.getvalue())
    _attend_to_nothing(model.graph)
    return model.SerializeToString()


def _attend_to_nothing(graph: onnx.GraphProto) -> None:
    """Where every key is masked, torch's attention gives zeros, but a bare Softmax gives NaN."""
    nodes, zero = [], numpy_helper.from_array(np.zeros((), np.float32))
    for node in graph.node:
        nodes.append(node)
        if node.op_type == "Softmax":
            result = node.output[0]
            raw, is_nan, zeros, cast = (f"{result}/{n}" for n in ("raw", "nan", "zero", "cast"))
            node.output[0] = raw
            nodes += [
                helper.make_node("IsNaN", [raw], [is_nan]),
                helper.make_node("Constant", [], [zeros], value=zero),
                helper.make_node("CastLike", [zeros, raw], [cast]),
                helper.make_node("Where", [is_nan, cast, raw], [result]),
            ]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _difference(
    model: bytes, codec: ObservationCodec, rows: np.ndarray, expected: np.ndarray
) -> str | None:
    """A trace keeps the branches and the Python numbers of the one batch that it saw."""
    try:
        together = onnx_features(model, codec, rows)
        apart = np.concatenate([onnx_features(model, codec, row[None]) for row in rows])
    except Exception as error:
        return f"its trace fails on other observations ({one_line(error)})"
    finite = np.isfinite(expected).all(axis=1)
    scale = np.abs(expected[finite]).max(axis=1, keepdims=True, initial=1)
    for found in together, apart:
        if found.shape != expected.shape:
            return "its trace holds for one batch size only"
        if not (np.abs(found[finite] - expected[finite]) <= _TOLERANCE * scale).all():
            return "its trace gives other features than torch does"
    return None


def _suspects(caught: Sequence[warnings.WarningMessage]) -> str:
    """The user's lines at which the trace took a tensor for a Python value."""
    lines = dict.fromkeys(
        f"{Path(warning.filename).name}:{warning.lineno}"
        for warning in caught
        if issubclass(warning.category, torch.jit.TracerWarning)
        and not Path(warning.filename).is_relative_to(Path(torch.__file__).parent)
    )
    return f" (see {', '.join(lines)})" if lines else ""
