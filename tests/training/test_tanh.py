import numpy as np

from rlsweep.training.tanh import tanh_by_sigmoid


def test_tanh_by_sigmoid_is_tanh():
    values = np.array([*np.linspace(-12, 12, 100_001), -1e30, 1e30, np.inf, np.nan], np.float32)
    expected = np.tanh(values.astype(np.float64))
    tanh_by_sigmoid(values)
    np.testing.assert_allclose(values, expected, rtol=0, atol=3e-7)
