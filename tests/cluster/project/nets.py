from torch import nn


def net(observation_space, width):
    return nn.Sequential(nn.Linear(observation_space.shape[0], width), nn.Tanh())
