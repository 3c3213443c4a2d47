import numpy as np
import pytest

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.evaluation.policy import Conv, Dense, Policy


@pytest.fixture
def random_policy():
    def make(observation_space, action_space, activation="tanh"):
        rng = np.random.default_rng(0)
        observations = ObservationCodec.from_space(observation_space)
        actions = ActionCodec.from_space(action_space)

        def weights(*shape):
            scale = 2 / np.sqrt(np.prod(shape[1:]))
            return rng.normal(0, scale, shape), rng.normal(0, 0.1, shape[0])

        cameras, features = [], observations.vector_size
        for shape in observations.images:
            convs = (Conv(*weights(4, shape[0], 4, 3), 2, 1), Conv(*weights(2, 4, 3, 3), 1, 0))
            features += convs[1](convs[0](np.zeros(shape, np.float32))).size
            cameras.append(convs)
        layers = (Dense(*weights(16, features)), Dense(*weights(actions.outputs, 16)))
        mean = rng.normal(size=observations.vector_size)
        scale = rng.uniform(0.5, 6, observations.vector_size)
        return Policy(observations, actions, layers, activation, tuple(cameras), mean, scale)

    return make
