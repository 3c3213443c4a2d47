"""Vector envs and envs with many agents, whose observations say who made them and when."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Count(gym.Env):
    """Observes (step, length). An episode of odd length terminates, and another is truncated."""

    observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.length = 0, int(self.np_random.integers(2, 8))
        return np.float32([0, self.length]), {}

    def step(self, action):
        self.t += 1
        end, odd = self.t == self.length, self.length % 2 == 1
        info = {"paid": 1.0, "is_success": odd}
        return np.float32([self.t, self.length]), float(self.t), end and odd, end and not odd, info


def counts(num_envs, mode="NextStep"):
    return gym.vector.SyncVectorEnv([Count] * num_envs, autoreset_mode=mode)


def pool(num_envs, seed):
    import envpool

    return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs, seed=seed, num_threads=1)


def shifts(uneven=False):
    """Agent n joins at step n, and plays one episode of Count, of n + 4 steps."""
    from pettingzoo import ParallelEnv

    class Shifts(ParallelEnv):
        possible_agents = (0, 1, 2)

        def observation_space(self, agent):
            return Count.observation_space

        def action_space(self, agent):
            return spaces.Discrete(2 + agent * uneven)

        def reset(self, seed=None, options=None):
            self.t, self.agents = 0, [0]
            return {0: np.float32([0, 4])}, {}

        def step(self, actions):
            assert list(actions) == self.agents
            self.t += 1
            here = self.agents + [self.t] * (self.t < 3)
            ended = [n for n in here if self.t - n == n + 4]
            self.agents = [n for n in here if n not in ended]
            return (
                {n: np.float32([self.t - n, n + 4]) for n in here},
                {n: float(self.t - n) for n in here},
                {n: n % 2 == 1 for n in ended},
                {n: n % 2 == 0 for n in ended},
                {},
            )

    return Shifts()
