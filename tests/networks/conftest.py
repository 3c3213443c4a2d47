import numpy as np
import pytest

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.networks.description import Network, new_network
from rlsweep.networks.policy import Head, NumpyPolicy


@pytest.fixture
def random_policy():
    def make(observation_space, action_space, activation="tanh", hiddens=(16,)):
        rng = np.random.default_rng(0)
        observations = ObservationCodec.from_space(observation_space)
        actions = ActionCodec.from_space(action_space)
        network = new_network(observations, hiddens, activation, actions.outputs)
        for layer in (*network.layers, *(conv for convs in network.cameras for conv in convs)):
            layer.weight[...] = rng.normal(0, 2 / np.sqrt(layer.weight[0].size), layer.weight.shape)
            layer.bias[...] = rng.normal(0, 0.1, len(layer.bias))
        mean = rng.normal(size=observations.vector_size).astype(np.float32)
        scale = rng.uniform(0.5, 6, observations.vector_size).astype(np.float32)
        return NumpyPolicy(Network(**vars(network) | {"mean": mean, "scale": scale}), Head(actions))

    return make
