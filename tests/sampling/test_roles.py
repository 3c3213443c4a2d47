import numpy as np

from rlsweep.sampling.rollout import EpisodeEnd, Rollout


def test_a_roles_steps_keep_their_ends_and_open_trajectories_are_bootstrapped():
    # Env 0: agent 0 for two steps, then agent 1. Env 1: agent 1 for one step, then agent 0.
    agents = np.array([[0, 1], [0, 0], [1, 0]])
    observations = np.float32([[0, 10], [1, 11], [2, 12], [3, 13]])[..., None]
    steps = observations[:-1, :, 0]
    endings = [
        EpisodeEnd(0, 1, False, np.float32([-10]), None),
        EpisodeEnd(1, 0, True, np.float32([-1]), {"episode_return": 1}),
    ]
    rollout = Rollout(endings, observations, steps, steps, agents=agents)

    def ends(own):
        return [(e.t, e.env_index, e.terminated, e.observation.item()) for e in own.endings]

    first, second = rollout.only(agents == 0), rollout.only(agents == 1)
    assert first.rewards.tolist() == first.observations[:-1, 0].tolist() == [[0], [1], [11], [12]]
    assert ends(first) == [(1, 0, True, -1), (3, 0, False, 13)]
    assert second.actions.tolist() == [[2], [10]]
    assert ends(second) == [(0, 0, False, 3), (1, 0, False, -10)]
    assert len(rollout.endings) == 2
