"""A policy as an ONNX graph from the env's raw observation to the env's action."""

from collections.abc import Mapping, Sequence
from itertools import count, islice
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.envs.spaces.cameras import image_shape
from rlsweep.envs.spaces.observations import Part, dotted
from rlsweep.networks.description import LSTM, OBSERVATION_CLIP, Conv, Dense, Network
from rlsweep.networks.policy import (
    ILLEGAL,
    LOG_STD_RANGE,
    EpsilonGreedy,
    Head,
    NumpyPolicy,
    Squashed,
    SquashedGaussian,
    Stochastic,
)
from rlsweep.networks.policy_file import without_code
from rlsweep.networks.saved_encoder import OnnxEncoder, leaf_name

# Unity Sentis 2.1 reads no later operator set.
OPSET, IR_VERSION = 15, 8


def input_name(part: Part) -> str:
    """The part's dotted key, unless the graph has another use for that name."""
    name = dotted(part.path)
    is_taken = name.partition(".")[0] in ("action", "lstm_state", "next_lstm_state")
    return f"observation.{name}" if is_taken else name


def to_onnx(policy: NumpyPolicy, place: str = "export") -> bytes:
    """Observations and actions have their space's dtype, and a batch axis in front."""
    graph, network = _Graph(), without_code(policy, place).network
    codec = network.observations
    for part in codec.parts:
        graph.input(input_name(part), part.dtype, part.shape)
    x = _features(graph, network)
    if network.memory:
        remembered, state = _lstm(graph, x, network.memory)
        x = graph.add("Concat", x, remembered, axis=1)
    for layer in network.layers[:-1]:
        x = _activation(graph, graph.dense(x, layer), network.activation)
    outputs = graph.dense(x, network.layers[-1])
    x = graph.columns(outputs, range(policy.actions.outputs))
    if not policy.greedy:
        x = _sampled(graph, x, outputs, policy.head)
    elif isinstance(policy.head, Squashed):
        x = graph.add("Tanh", x)
    if codec.mask_size:
        x = _masked(graph, x, codec)
    _action(graph, x, policy.actions, "action")
    if network.memory:
        graph.output("next_lstm_state", state, "float32", (2 * network.memory.size,))
    inputs = list(graph.inputs.values())
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, graph.outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", graph.opset)],
        ir_version=IR_VERSION,
        producer_name="rlsweep",
    )
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


class _Graph:
    def __init__(self) -> None:
        self.opset = OPSET
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        self.outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: str, shape: tuple[int, ...]) -> str:
        """An input that is already there stays as it is."""
        self.inputs.setdefault(name, _batch(name, dtype, shape))
        return name

    def output(self, name: str, x: str, dtype: str, shape: tuple[int, ...]) -> None:
        x = self.reshape(x, shape)
        self.nodes.append(helper.make_node("Cast", [x], [name], to=_type(dtype)))
        self.outputs.append(_batch(name, dtype, shape))

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names or NumPy constants. Returns the name of the result."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def include(self, model: bytes, inputs: Mapping[str, str]) -> str:
        """Another model's nodes, fed by the names of its inputs. Returns its first output."""
        prefix, other = "/network/", onnx.load_from_string(model)
        self.opset = max(each.version for each in other.opset_import if not each.domain)
        for used in other.graph.input:
            self.nodes.append(
                helper.make_node("Identity", [inputs[used.name]], [prefix + used.name])
            )
        inner = compose.add_prefix_graph(other.graph, prefix)
        self.nodes += inner.node
        self.constants += inner.initializer
        return str(inner.output[0].name)

    def reshape(self, x: str, shape: tuple[int, ...]) -> str:
        return self.add("Reshape", x, np.array([-1, *shape], np.int64))

    def dense(self, x: str, layer: Dense) -> str:
        return self.add("Gemm", x, layer.weight, layer.bias, transB=1)

    def columns(self, x: str, indexes: Sequence[int]) -> str:
        return self.add("Gather", x, np.array(indexes, np.int64), axis=1)

    def _constant(self, value: Any) -> str:
        name = f"/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _features(graph: _Graph, network: Network) -> str:
    codec = network.observations
    if isinstance(network.encoder, OnnxEncoder):
        leaves = {leaf_name(n): _leaf(graph, part) for n, part in enumerate(codec.parts)}
        return graph.include(network.encoder.model, leaves)
    features = [_vector(graph, network)] if codec.vector_size else []
    features += [_camera(graph, *pair) for pair in zip(codec.cameras, network.cameras, strict=True)]
    return graph.add("Concat", *features, axis=1)


def _leaf(graph: _Graph, part: Part) -> str:
    """As ``ObservationCodec.leaves`` gives it to a user's network."""
    if part.kind == "one_hot":
        x = graph.add("Cast", input_name(part), to=TensorProto.INT64)
        return graph.add("Sub", x, np.array(part.starts, np.int64).reshape(part.shape))
    x = graph.add("Cast", input_name(part), to=TensorProto.FLOAT)
    is_scaled = part.is_bytes and (part.low, part.scale) == (0, 1 / 255)
    return graph.add("Div", x, np.float32(255)) if is_scaled else x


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


def _activation(graph: _Graph, x: str, name: str) -> str:
    if name == "silu":
        return graph.add("Mul", x, graph.add("Sigmoid", x))
    return graph.add(name.capitalize(), x)


def _lstm(graph: _Graph, x: str, memory: LSTM) -> tuple[str, str]:
    """One step's output, and the next state."""
    size = memory.size
    state = graph.input("lstm_state", "float32", (2 * size,))
    output, cell = (graph.columns(state, range(n * size, (n + 1) * size)) for n in range(2))
    gates = graph.add("Add", graph.dense(x, memory.on_input), graph.dense(output, memory.on_output))
    enter, keep, new, show = (
        graph.add(operator, graph.columns(gates, range(n * size, (n + 1) * size)))
        for n, operator in enumerate(["Sigmoid", "Sigmoid", "Tanh", "Sigmoid"])
    )
    cell = graph.add("Add", graph.add("Mul", keep, cell), graph.add("Mul", enter, new))
    output = graph.add("Mul", show, graph.add("Tanh", cell))
    return output, graph.add("Concat", output, cell, axis=1)


def _sampled(graph: _Graph, x: str, outputs: str, head: Head) -> str:
    """``x`` with the head's noise, drawn anew at each call."""
    actions = head.actions
    if isinstance(head, EpsilonGreedy):
        draw = graph.add("RandomUniformLike", graph.columns(x, [0]))
        explores = graph.add("Less", draw, np.float32(head.epsilon))
        return graph.add("Where", explores, graph.add("RandomUniformLike", x), x)
    normal = graph.add("RandomNormalLike", x)
    if isinstance(head, Stochastic):
        uniform = graph.add("RandomUniformLike", x, low=1e-20, high=1 - 1e-7)
        less_gumbel = graph.add("Log", graph.add("Neg", graph.add("Log", uniform)))
        is_choice = np.arange(actions.outputs) < sum(actions.sizes)
        std = np.zeros(actions.outputs, np.float32)
        std[~is_choice] = 0 if head.log_std is None else np.exp(head.log_std)
        noise = graph.add(
            "Where", is_choice, graph.add("Neg", less_gumbel), graph.add("Mul", normal, std)
        )
        return graph.add("Add", x, noise)
    assert isinstance(head, Squashed)
    if head.warming_up:
        return graph.add("Tanh", normal)
    if isinstance(head, SquashedGaussian):
        log_std = graph.columns(outputs, range(actions.width, 2 * actions.width))
        spread = graph.add("Exp", graph.add("Clip", log_std, *map(np.float32, LOG_STD_RANGE)))
        return graph.add("Tanh", graph.add("Add", x, graph.add("Mul", normal, spread)))
    return graph.add("Add", graph.add("Tanh", x), graph.add("Mul", normal, np.float32(head.std)))


def _masked(graph: _Graph, outputs: str, codec: ObservationCodec) -> str:
    mask = graph.input("action_mask", "bool", (codec.mask_size,))
    legal = graph.add("Cast", graph.reshape(mask, (codec.mask_size,)), to=TensorProto.BOOL)
    return graph.add("Where", legal, outputs, ILLEGAL)


def _action(graph: _Graph, outputs: str, actions: ActionCodec, name: str) -> None:
    """An output for each leaf of a Dict or Tuple, named by its keys."""
    if actions.kind != "mixed":
        x = (_box if actions.kind == "box" else _choices)(graph, outputs, actions)
        graph.output(name, x, actions.dtype, actions.shape)
        return
    scores, values = count(), count(sum(actions.sizes))
    for key, child in zip(actions.keys or count(), actions.children, strict=False):
        own = [*islice(scores, sum(child.sizes)), *islice(values, child.continuous)]
        _action(graph, graph.columns(outputs, own), child, f"{name}.{key}")


def _choices(graph: _Graph, outputs: str, actions: ActionCodec) -> str:
    best = []
    for part in actions.choices:
        own = graph.columns(outputs, range(part.start, part.stop))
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


def signature(model: bytes) -> list[str]:
    """A line for each input and output."""
    graph, lines = onnx.load_from_string(model).graph, []
    for role, ends in ("input", graph.input), ("output", graph.output):
        for end in ends:
            tensor = end.type.tensor_type
            axes = ", ".join(str(axis.dim_param or axis.dim_value) for axis in tensor.shape.dim)
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            lines.append(f"{role} {end.name}: {dtype} [{axes}]")
    return lines
