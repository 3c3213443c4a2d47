"""One toy env in the shape of every adapter, and a few envs that bend an adapter's rules."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper


class Stairs(gym.Env):
    """Climb 0 to 2 stairs, until the 8th. Two are allowed only on even steps."""

    observation_space = spaces.Dict(t=spaces.Box(0, 99, (1,)), height=spaces.Discrete(10))
    action_space = spaces.Discrete(3)

    def __init__(self, fault=None):
        self.fault = fault

    def action_masks(self):
        return np.array([True, True, self.t % 2 == 0])

    def reset(self, *, seed=None, options=None):
        self.t = self.height = 0
        return self.look(), {}

    def step(self, action):
        self.t, self.height = self.t + 1, self.height + int(action)
        fault = self.t == 2 and self.fault
        reward = np.nan if fault == "nan" else self.height / (fault != "raise")
        return self.look(), reward, self.height >= 8, False, {"height": self.height}

    def look(self):
        return {"t": np.float32([self.t]), "height": self.height}


class Pays(gym.Wrapper):
    """It keeps state within an episode."""

    def reset(self, **arguments):
        self.count = 0
        return self.env.reset(**arguments)

    def step(self, action):
        *result, info = self.env.step(action)
        self.count += 1
        return *result, {**info, "paid": float(self.count == self.unwrapped.t)}


class PerLife(gym.Wrapper):
    last = None

    def reset(self, **arguments):
        return self.env.reset(**arguments) if self.last is None else (self.last, {})

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.last = None if terminated else obs
        return obs, reward, terminated or self.unwrapped.t % 2 == 0, truncated, info


def single(limit=20, fault=None):
    return gym.wrappers.TimeLimit(Pays(Stairs(fault)), limit)


def vector(num_envs, mode, listed=False, limit=20, fault=None):
    envs = gym.vector.SyncVectorEnv([lambda: single(limit, fault)] * num_envs, autoreset_mode=mode)
    return gym.wrappers.vector.DictInfoToList(envs) if listed else envs


def uneven(num_envs):
    return gym.vector.SyncVectorEnv([lambda n=n: single(1 + 9 * n) for n in range(num_envs)])


def masked_outside(num_envs):
    envs = gym.vector.VectorWrapper(vector(num_envs, "NextStep"))
    envs.action_masks = lambda: np.tile([1, 0, 0], (num_envs, 1))
    return envs


def undeclared(num_envs, mode, limit=20):
    class Undeclared(gym.vector.VectorEnv):
        def __init__(self, held):
            self.num_envs, self.reset, self.step = num_envs, held.reset, held.step
            self.action_masks = lambda: held.call("action_masks")
            self.observation_space, self.action_space = held.observation_space, held.action_space
            self.single_observation_space = Stairs.observation_space
            self.single_action_space = Stairs.action_space

    return Undeclared(vector(num_envs, mode, limit=limit))


class Silent(gym.vector.VectorEnv):
    """Three steps, of which only the first pays. It resets within the last, with no info."""

    single_observation_space, single_action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(3)

    def __init__(self, num_envs, pays, random_start):
        self.num_envs, self.pays, self.random_start = num_envs, pays, random_start
        self.observation_space = spaces.Box(0, 9, (num_envs, 2))
        self.action_space = spaces.MultiDiscrete([3] * num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.begin(), {}

    def begin(self):
        self.obs = np.zeros((self.num_envs, 2), np.float32)
        self.obs[:, 1] = self.np_random.random(self.num_envs) * self.random_start
        return self.obs

    def step(self, actions):
        rewards = (self.obs[:, 0] == 0) * actions * float(self.pays)
        self.obs = self.obs + np.stack([np.ones(self.num_envs), actions], 1)
        done = self.obs[:, 0] == 3
        return self.begin() if done.all() else self.obs, rewards, np.zeros_like(done), done, None


class Agents(ParallelEnv):
    possible_agents = ("a",)

    def __init__(self, limit=20, fault=None):
        self.game = single(limit, fault)

    def observation_space(self, agent):
        return Stairs.observation_space

    def action_space(self, agent):
        return Stairs.action_space

    def reset(self, seed=None, options=None):
        self.agents = ["a"]
        return self.each(*self.game.reset())

    def step(self, actions):
        result = self.game.step(actions["a"])
        self.agents = [] if any(result[2:4]) else ["a"]
        return self.each(*result)

    def each(self, *result):
        info = {**result[-1], "action_mask": self.game.unwrapped.action_masks()}
        return tuple({"a": value} for value in (*result[:-1], info))


agents = Agents


class Turns:
    """A bare class with PettingZoo's turn-based API."""

    possible_agents = ("a",)
    observation_space, action_space = Agents.observation_space, Agents.action_space

    def __init__(self, limit=20, fault=None):
        self.game = Agents(limit, fault)

    def reset(self, seed=None):
        self.agents, self.agent_selection = ["a"], "a"
        self.seen, self.infos = self.game.reset()
        self.rewards, self.terminations, self.truncations = {"a": 0}, {"a": False}, {"a": False}

    def observe(self, agent):
        return self.seen[agent]

    def step(self, action):
        result = self.game.step({"a": action})
        self.seen, self.rewards, self.terminations, self.truncations, self.infos = result


class Dicts:
    """A bare class with the API of RLlib's MultiAgentEnv."""

    def __init__(self, config):
        self.game = Agents(**config)
        self.observation_spaces = {"a": Stairs.observation_space}
        self.action_spaces = {"a": Stairs.action_space}

    def reset(self, *, seed=None, options=None):
        return self.game.reset()

    def step(self, actions):
        seen, rewards, ended, cut, infos = self.game.step(actions)
        return seen, rewards, {"__all__": ended["a"]}, {"__all__": cut["a"]}, infos


class Mislabelled(Agents):
    def observation_space(self, agent):
        return spaces.Box(0, 9, (2,))

    def reset(self, seed=None, options=None):
        return super().reset()


class Respawn(Agents):
    """Six steps. Each costs a 1. Each that b plays costs it 5, and it misses the next."""

    possible_agents = ("a", "b")

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["a", "b"]
        return dict.fromkeys("ab", self.game.reset()[0]), {}

    def step(self, actions):
        self.t += 1
        self.agents = [] if self.t == 6 else ["a"] if "b" in actions else ["a", "b"]
        rewards = {"a": -1.0, "b": -5.0 * ("b" in actions)}
        ended = {name: name not in self.agents for name in "ab"}
        return dict.fromkeys("ab", self.game.unwrapped.look()), rewards, ended, {}, {}


class Meddler(BaseParallelWrapper):
    def __init__(self, env, how):
        super().__init__(env)
        self.how = how

    def step(self, actions):
        result = self.env.step(actions)
        if self.how == "resets":
            return result if self.env.agents else (self.env.reset()[0], *result[1:])
        if not self.env.agents:
            return result
        obs, rewards, *rest = self.env.step({"a": 0})
        return obs, {"a": rewards["a"] + result[1]["a"] * (self.how == "sums")}, *rest


def meddled(how):
    return Meddler(Agents(), how)
