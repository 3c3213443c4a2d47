"""The quickest tanh on this CPU, for the tuned update."""

import numpy as np
import torch

from rlsweep.fastpath.mlp import InPlace, numpy_tanh

_ONE = np.float32(1)


def quickest_tanh() -> InPlace:
    """NumPy's looks its terms up in a table, which AVX2 is slow at."""
    return tanh_by_sigmoid if torch.backends.cpu.get_cpu_capability() == "AVX2" else numpy_tanh


def tanh_by_sigmoid(values: np.ndarray) -> None:
    """tanh(x) = 2 sigmoid(2 x) - 1, to within 3e-7."""
    values += values
    torch.from_numpy(values).sigmoid_()
    values += values
    values -= _ONE
