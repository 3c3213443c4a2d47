"""A policy as an ONNX graph from the env's raw observation to the env's action."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from rlsweep.envs.spaces import ActionCodec
from rlsweep.envs.spaces.cameras import image_shape
from rlsweep.envs.spaces.observations import Part, dotted
from rlsweep.networks.description import OBSERVATION_CLIP, Conv, Network
from rlsweep.networks.policy import Policy

# Unity Sentis 2.1 reads no later operator set.
OPSET, IR_VERSION = 15, 8


def input_name(part: Part) -> str:
    """The part's dotted key, unless that is the output's name."""
    name = dotted(part.path)
    return f"observation.{name}" if name == "action" else name


def to_onnx(policy: Policy) -> bytes:
    """Inputs and the output ``action`` have their space's dtype, and a batch axis in front."""
    graph, network, actions = _Graph(), policy.network, policy.actions
    codec = network.observations
    features = [_vector(graph, network)] if codec.vector_size else []
    features += [_camera(graph, *pair) for pair in zip(codec.cameras, network.cameras, strict=True)]
    x = graph.add("Concat", *features, axis=1)
    for layer in network.layers:
        x = graph.add("Gemm", x, layer.weight, layer.bias, transB=1)
        if layer is not network.layers[-1]:
            x = graph.add(network.activation.capitalize(), x)
    x = _box(graph, x, actions) if actions.kind == "box" else _choices(graph, x, actions)
    x = graph.reshape(x, actions.shape)
    graph.nodes.append(helper.make_node("Cast", [x], ["action"], to=_type(actions.dtype)))
    inputs = [_batch(input_name(part), part.dtype, part.shape) for part in codec.parts]
    output = _batch("action", actions.dtype, actions.shape)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="rlsweep",
    )
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names or NumPy constants. Returns the name of the result."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def reshape(self, x: str, shape: tuple[int, ...]) -> str:
        return self.add("Reshape", x, np.array([-1, *shape], np.int64))

    def _constant(self, value: Any) -> str:
        name = f"/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _vector(graph: _Graph, network: Network) -> str:
    pieces = []
    for part in network.observations.parts:
        if part.kind == "values":
            x = graph.add("Cast", input_name(part), to=TensorProto.FLOAT)
            pieces.append(graph.reshape(x, (part.size,)))
        elif part.kind == "one_hot":
            pieces.append(_one_hot(graph, part))
    x = graph.add("Concat", *pieces, axis=1)
    if network.mean is None:
        return x
    x = graph.add("Mul", graph.add("Sub", x, network.mean), network.scale)
    return graph.add("Clip", x, np.float32(-OBSERVATION_CLIP), np.float32(OBSERVATION_CLIP))


def _one_hot(graph: _Graph, part: Part) -> str:
    """Repeats each component once for each of its values, and compares."""
    x = graph.add("Cast", input_name(part), to=TensorProto.INT64)
    components = np.repeat(np.arange(len(part.sizes), dtype=np.int64), part.sizes)
    x = graph.add("Gather", graph.reshape(x, (len(part.sizes),)), components, axis=1)
    values = [start + np.arange(n) for start, n in zip(part.starts, part.sizes, strict=True)]
    x = graph.add("Equal", x, np.concatenate(values, dtype=np.int64))
    return graph.add("Cast", x, to=TensorProto.FLOAT)


def _camera(graph: _Graph, part: Part, convs: tuple[Conv, ...]) -> str:
    x = graph.add("Cast", input_name(part), to=TensorProto.FLOAT)
    x = graph.add("Transpose", x, perm=[0, *(axis + 1 for axis in part.axes)])
    x = graph.reshape(x, image_shape(part.shape, part.axes))
    x = graph.add("Mul", graph.add("Sub", x, np.float32(part.low)), np.float32(part.scale))
    for conv in convs:
        layout = {"strides": [conv.stride] * 2, "pads": [conv.padding] * 4}
        x = graph.add("Relu", graph.add("Conv", x, conv.weight, conv.bias, **layout))
    return graph.add("Flatten", x, axis=1)


def _choices(graph: _Graph, outputs: str, actions: ActionCodec) -> str:
    best = []
    for part in actions.choices:
        own = graph.add("Gather", outputs, np.arange(part.start, part.stop, dtype=np.int64), axis=1)
        best.append(graph.add("ArgMax", own, axis=1, keepdims=1))
    return graph.add("Add", graph.add("Concat", *best, axis=1), np.array(actions.starts, np.int64))


def _box(graph: _Graph, outputs: str, actions: ActionCodec) -> str:
    # float32, since many runtimes for phones and game engines have no float64.
    centre, gain, low, high = (row.astype(np.float32) for row in actions.box_map)
    # A bound that float32 cannot hold must round into the Box.
    low = np.where(low < actions.box_map.low, np.nextafter(low, high), low)
    high = np.where(high > actions.box_map.high, np.nextafter(high, low), high)
    x = graph.add("Add", graph.add("Mul", outputs, gain), centre)
    if actions.is_integer:
        x = graph.add("Round", x)
    return graph.add("Min", graph.add("Max", x, low), high)


def _type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _batch(name: str, dtype: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _type(dtype), ["batch", *shape])
