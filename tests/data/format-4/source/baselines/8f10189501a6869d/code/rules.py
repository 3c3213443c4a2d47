def lean(observation):
    return int(observation[2] > 0)
