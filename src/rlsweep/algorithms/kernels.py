"""The passes of an MLP and of Adam, as kernels for ``kernel_compiler.bind``.

A layer's values are ``[panels, units, PANEL]``: the minibatch is cut into panels of rows, and
a vector holds one unit's values for the rows of a panel.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from rlsweep.algorithms.kernel_compiler import LANES, Array, Value

PANEL = max(16, 2 * LANES)
# The sums that a product works on at once. More would not fit in AVX2's 16 registers.
UNITS, GRADIENT_TILE = 6, (4, 2)
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class Panel:
    """One panel of an array, indexed by unit. A 1-D array holds numbers that all rows share."""

    def __init__(self, array: Array, panel: Value) -> None:
        self._array, self._panel, self._is_shared = array, panel, len(array.shape) == 1
        self.units = array.shape[0 if self._is_shared else 1]

    def __getitem__(self, unit: Value | int) -> Value:
        if self._is_shared:
            return self._array.broadcast(PANEL, unit)
        return self._array.load(PANEL, self._panel, unit)

    def __setitem__(self, unit: Value | int, value: Value) -> None:
        self._array[self._panel, unit] = value


def each_panel(*arrays: Array, function: Callable[..., None], **constants: Any) -> None:
    arrays[0].shape[0].loop(lambda n: function(*(Panel(a, n) for a in arrays), **constants))


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """2^n and e^r - 1, where e^x = 2^n e^r for a whole n and a small r."""
    x = x.at_least(-60).at_most(60)
    # Adding this rounds to a whole number, and leaves the exponent of 2^n in the lowest bits.
    rounder = 1.5 * 2**23 + 127
    rounded = x.multiply_add(1 / math.log(2), rounder)
    r = (rounded - rounder).multiply_add(-math.log(2), x)
    series = r.like(1 / math.factorial(6))
    for power in range(5, 0, -1):
        series = series.multiply_add(r, 1 / math.factorial(power))
    return rounded.shift_bits(23), series * r


def exp(x: Value) -> Value:
    scale, rest = _exp_parts(x)
    return scale.multiply_add(rest, scale)


def expm1(x: Value) -> Value:
    scale, rest = _exp_parts(x)
    return scale.multiply_add(rest, scale - 1)


def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(0 - x))


def tanh(x: Value) -> Value:
    grown = expm1(x + x)
    return grown / (grown + 2)


def _silu_grad(x: Value) -> Value:
    gate = sigmoid(x)
    return gate * (1 + x * (1 - gate))


class Activation(NamedTuple):
    function: Callable[[Value], Value]
    grad: Callable[[Value], Value]
    """The derivative, from the function's result, or with ``keeps_input`` from its input."""
    keeps_input: bool = False


ACTIVATIONS = {
    "relu": Activation(lambda x: x.at_least(0), lambda y: y.like(0).if_below(y, 1, 0)),
    "tanh": Activation(tanh, lambda y: 1 - y * y),
    "elu": Activation(lambda x: x.if_below(0, expm1(x), x), lambda y: y.at_most(0) + 1),
    "silu": Activation(lambda x: x * sigmoid(x), _silu_grad, keeps_input=True),
}


def _product(weights: Array, values: Array, finish: Callable[..., None], units: int) -> None:
    """``weights[out, in]`` times ``values``. ``finish(panel, units, sums)`` stores each tile."""
    outputs, inputs = weights.shape

    def tile(panel: Value, first: Value) -> None:
        # Past the edge, a tile works on the last unit again.
        tiled = [(first + n).at_most(outputs - 1) for n in range(units)]

        def add(index: Value, *sums: Value) -> list[Value]:
            value = values.load(PANEL, panel, index)
            return [
                value.multiply_add(weights.broadcast(PANEL, unit, index), total)
                for unit, total in zip(tiled, sums, strict=True)
            ]

        finish(panel, tiled, inputs.loop(add, *[values.zeros(PANEL)] * units))

    values.shape[0].loop(lambda panel: outputs.loop(lambda n: tile(panel, n), step=units))


def linear(weights: Array, values: Array, out: Array) -> None:
    """For a net's few outputs."""

    def finish(panel: Value, units: list[Value], sums: list[Value]) -> None:
        for unit, total in zip(units, sums, strict=True):
            out[panel, unit] = total

    _product(weights, values, finish, 2)


def forward(weights: Array, values: Array, out: Array, kept: Array, activation: Activation) -> None:
    def finish(panel: Value, units: list[Value], sums: list[Value]) -> None:
        for unit, total in zip(units, sums, strict=True):
            if activation.keeps_input:
                kept[panel, unit] = total
            out[panel, unit] = activation.function(total)

    _product(weights, values, finish, UNITS)


def backward(weights: Array, delta: Array, out: Array, kept: Array, activation: Activation) -> None:
    """The loss's derivative for the layer below, before its activation. ``out`` may be ``kept``."""

    def finish(panel: Value, units: list[Value], sums: list[Value]) -> None:
        grads = [activation.grad(kept.load(PANEL, panel, unit)) for unit in units]
        for unit, total, grad in zip(units, sums, grads, strict=True):
            out[panel, unit] = total * grad

    _product(weights, delta, finish, UNITS)


def weight_gradient(values: Array, delta: Array, out: Array) -> None:
    """``out[i, j]`` is the sum over the rows of ``values``' unit i times ``delta``'s unit j."""
    (inputs, outputs), (height, width), panels = out.shape, GRADIENT_TILE, values.shape[0]

    def tile(first_input: Value, first_output: Value) -> None:
        ins = [(first_input + n).at_most(inputs - 1) for n in range(height)]
        outs = [(first_output + n).at_most(outputs - 1) for n in range(width)]

        def add(panel: Value, *sums: Value) -> list[Value]:
            factors = product(
                [values.load(PANEL, panel, i) for i in ins],
                [delta.load(PANEL, panel, j) for j in outs],
            )
            totals = []
            for (x, y), total in zip(factors, sums, strict=True):
                for lane in range(0, PANEL, LANES):
                    lanes = range(lane, lane + LANES)
                    total = x.pick(x, lanes).multiply_add(y.pick(y, lanes), total)
                totals.append(total)
            return totals

        sums = panels.loop(add, *[values.zeros(LANES)] * (height * width))
        for column, j in enumerate(outs):
            totals = _totals(*sums[column::width])
            for row, i in enumerate(ins):
                out[i, j] = totals.pick(totals, [row])

    inputs.loop(lambda i: outputs.loop(lambda j: tile(i, j), step=width), step=height)


def _totals(a: Value, b: Value, c: Value, d: Value) -> Value:
    """Four lanes: the sum of each vector's."""

    def pairs(x: Value, y: Value) -> Value:
        # Within groups of four lanes, which is what x86 shuffles quickly.
        even = [g + n for g in range(0, LANES, 4) for n in (0, 2, LANES, LANES + 2)]
        return x.pick(y, even) + x.pick(y, [lane + 1 for lane in even])

    sums = pairs(pairs(a, b), pairs(c, d))
    first, *others = (sums.pick(sums, range(g, g + 4)) for g in range(0, LANES, 4))
    return sum(others, first)


def adam(weights: Array, gradients: Array, mean: Array, square: Array, factors: Array) -> None:
    """On ``[vectors, LANES]``. ``factors`` is the clipping's scale, epsilon and the step size."""
    clip, epsilon, step_size = (factors.broadcast(LANES, n) for n in range(3))

    def update(index: Value) -> None:
        gradient = gradients.load(LANES, index) * clip
        first = mean.load(LANES, index).multiply_add(BETA1, gradient * (1 - BETA1))
        second = square.load(LANES, index).multiply_add(BETA2, gradient * gradient * (1 - BETA2))
        weights[index] = weights.load(LANES, index) - step_size * first / (second.sqrt() + epsilon)
        # A dead unit's averages would decay into denormal numbers, which many CPUs are slow at.
        mean[index] = abs(first).if_below(1e-25, 0, first)
        square[index] = second.if_below(1e-35, 0, second)

    weights.shape[0].loop(update)


def polyak(target: Array, online: Array, tau: Array) -> None:
    """On ``[vectors, LANES]``."""
    share = tau.broadcast(LANES, 0)

    def update(index: Value) -> None:
        old = target.load(LANES, index)
        target[index] = (online.load(LANES, index) - old).multiply_add(share, old)

    target.shape[0].loop(update)
