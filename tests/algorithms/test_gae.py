import numpy as np
import pytest

from rlsweep.algorithms.ppo.agent import gae, standardized


def column(*values):
    return np.array(values)[:, None]


@pytest.mark.parametrize(("terminated", "expected"), [(True, [1.75, -1, 3]), (False, [2.75, 3, 3])])
def test_a_truncation_bootstraps_and_a_termination_does_not(terminated, expected):
    # The episode ends at t=1 on an observation worth 8. With gamma = lambda = 0.5 the deltas are
    # 2 + 1 - 1, then 1 - 2 (+ 4 if bootstrapped), then 3 + 3 - 3; nothing flows back over the end.
    found = gae(
        rewards=column(2.0, 1, 3),
        values=column(1.0, 2, 3),
        next_values=column(2.0, 8, 6),
        terminated=column(False, terminated, False),
        done=column(False, True, False),
        gamma=0.5,
        gae_lambda=0.5,
    )
    assert found[:, 0].tolist() == expected


def test_equal_advantages_standardise_to_zero():
    assert standardized(np.full(4, 3.0)).tolist() == [0, 0, 0, 0]
