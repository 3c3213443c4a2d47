"""The compiled kernels against float64 arithmetic, with each CPU's width of vector."""

from itertools import pairwise

import numpy as np
import pytest
import torch

from rlsweep.algorithms import kernel_compiler, kernels, numpy_step
from rlsweep.algorithms.numpy_step import Adam, NumpyMLP, Passes, call, inputs_for, per_row, rowwise


@pytest.fixture(params=[4, 8, 16], ids=["NEON", "AVX2", "AVX-512"])
def any_width(request, monkeypatch):
    """LLVM splits vectors that are wider than this CPU's."""
    for module in kernels, numpy_step:
        monkeypatch.setattr(module, "LANES", request.param)
        monkeypatch.setattr(module, "PANEL", max(16, 2 * request.param))
    uncached = kernel_compiler._compile.__wrapped__
    monkeypatch.setattr(kernel_compiler, "_compile", kernel_compiler.cache(uncached))


def mlp(sizes):
    layers = [m for pair in pairwise(sizes) for m in (torch.nn.Linear(*pair), torch.nn.SiLU())]
    module = torch.nn.Sequential(*layers[:-1])
    module.activation = "silu"
    return module


def test_shapes_that_fill_no_tile_or_panel(any_width):
    torch.manual_seed(0)
    for sizes, rows in ([1, 1], 1), ([3, 1, 2], 15), ([5, 7, 13, 3], 33), ([9, 64, 64, 1], 150):
        module, exact = mlp(sizes), mlp(sizes).double()
        exact.load_state_dict(module.state_dict())
        x, delta = torch.randn(rows, sizes[0]).double(), torch.randn(rows, sizes[-1]).double()
        (output := exact(x.requires_grad_())).backward(delta)
        torch.optim.Adam(exact.parameters(), 0.1).step()

        adam, inputs = Adam(module.parameters(), None), inputs_for(sizes[0], rows)
        passes, input_grad = Passes(NumpyMLP(module, adam), inputs), per_row(sizes[0], rows)
        inputs[:-1], passes.delta[:] = x.detach().numpy().T, delta.numpy().T
        call([*passes.forward, *passes.to_inputs(input_grad), *passes.forward, *passes.backward])
        predicted = NumpyMLP(module, adam).predict(x.detach().numpy())
        adam.step(0.1)

        np.testing.assert_allclose(passes.output.T, output.detach(), atol=1e-6)
        np.testing.assert_array_equal(predicted, passes.output)
        np.testing.assert_allclose(input_grad.T, x.grad, atol=1e-6)
        gradients = numpy_step.views(adam.gradients, adam.parameters)
        for gradient, ours, theirs in zip(
            gradients, module.parameters(), exact.parameters(), strict=True
        ):
            np.testing.assert_allclose(gradient, theirs.grad, atol=1e-5)
            np.testing.assert_allclose(ours.detach(), theirs.detach(), atol=1e-4)


def apply(x, out, name):
    out[0] = kernels.ACTIVATIONS[name].function(x[0])


@pytest.mark.parametrize("name", kernels.ACTIVATIONS)
def test_activations_are_accurate_and_pass_a_nan_on(name):
    small = np.geomspace(1e-12, 1, 1000)
    values = [*np.linspace(-100, 100, 100_001), *small, *-small, -1e9, 1e30, np.nan]
    x, out = per_row(1, len(values)), per_row(1, len(values))
    x[0] = values
    rowwise(apply, x, out, name=name)()
    expected = getattr(torch.nn.functional, name)(torch.tensor(x).double())
    np.testing.assert_allclose(out, expected, rtol=1e-6, atol=1e-16)


def test_a_dead_units_averages_never_become_denormal():
    adam = Adam([torch.nn.Parameter(torch.zeros(3))], None)
    adam.gradients[:] = 1e-15
    adam.step(1e-3)
    assert adam.mean.all() and adam.square.all()
    adam.gradients[:] = 0
    for _ in range(5000):
        adam.step(1e-3)
    assert not adam.mean.any() and not adam.square.any()
