"""Envs that are not Gymnasium's, or not in this interpreter, behind Gymnasium's methods."""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from rlsweep.envs.adapters.interpreter import Answer, Interpreter


class EnvAdapter(gym.Env):
    """``inner`` is one of the kinds in ``envs/subprocess_env``.

    With ``many_agents``, reset and step pass reports, as ``subprocess_env/agents.py`` describes.
    ``note`` says what was adapted, if the user should know.
    """

    def __init__(self, inner: Any, note: str = "") -> None:
        self.inner, self.note = inner, note
        self.many_agents, self.metadata = inner.many_agents, inner.metadata

    def __getattr__(self, name: str) -> Any:
        # On demand, since a Unity build has to be started to tell its spaces.
        if name in ("observation_space", "action_space"):
            return self._spaces[name == "action_space"]
        raise AttributeError(name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.inner.reset(seed)

    def step(self, action: Any) -> Any:
        return self.inner.step(action)

    def render(self) -> Any:
        return self.inner.render()

    def close(self) -> None:
        self.inner.close()

    def ask(self, method: str) -> Any:
        """Calls one of ``inner``'s other methods, whichever interpreter has it."""
        is_remote = isinstance(self.inner, Remote)
        return self.inner.call(method) if is_remote else getattr(self.inner, method)()

    @cached_property
    def agent_spaces(self) -> dict[str, tuple[gym.Space, gym.Space]]:
        """With ``many_agents``: the observation and action space of each that it lists."""
        described = self.ask("agent_spaces")
        return {agent: (_space(*seen), _space(*done)) for agent, seen, done in described}

    @cached_property
    def _spaces(self) -> Sequence[gym.Space]:
        if self.many_agents and self.agent_spaces:
            return next(iter(self.agent_spaces.values()))
        return [_space(*described) for described in self.inner.spaces()]


class Remote:
    """An env in another interpreter."""

    def __init__(self, python: str, *request: Any) -> None:
        self.interpreter, self._key = Interpreter.for_env(python)
        self._answer: Answer | None = None
        self._share: Any = None
        try:
            self.facts = self.interpreter.ask("open", self._key, *request)
        except BaseException:
            self.interpreter.release(self._key)
            raise
        self.many_agents, self.metadata = self.facts["many_agents"], self.facts["metadata"]

    @staticmethod
    def step_together(share: Sequence["Remote"], actions: Sequence[Any]) -> None:
        """Makes the first one's next step take them all, in one exchange. Each keeps its answer."""
        share[0]._share = share, actions

    def call(self, method: str, *arguments: Any) -> Any:
        return self.interpreter.ask("call", self._key, method, *arguments)

    def spaces(self) -> Any:
        return self.call("spaces")

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls the server's method, not the env's."""
        return self.interpreter.ask(method, self._key, *arguments)

    def reset(self, seed: int | None) -> Any:
        return self.call("reset", seed)

    def step(self, action: Any) -> Any:
        if self._share:
            (share, actions), self._share = self._share, None
            calls = [("call", env._key, "step", a) for env, a in zip(share, actions, strict=True)]
            for env, given in zip(share, self.interpreter.exchange(calls), strict=False):
                env._answer = given
        answer, self._answer = self._answer, None
        return self.interpreter.result(answer) if answer else self.call("step", action)

    def render(self) -> Any:
        return self.call("render")

    def close(self) -> None:
        try:
            self.call("close")
        finally:
            self.interpreter.release(self._key)


def remote_of(env: gym.Env) -> Remote | None:
    bare = env.unwrapped
    return bare.inner if isinstance(bare, EnvAdapter) and isinstance(bare.inner, Remote) else None


def innermost(env: gym.Env) -> Any:
    """The env's own object, inside any wrapper or adapter, if it is in this interpreter."""
    bare = env.unwrapped
    adapted = getattr(bare.inner, "inner", bare) if isinstance(bare, EnvAdapter) else bare
    return getattr(adapted, "unwrapped", adapted)


def has_many_agents(env: gym.Env) -> bool:
    return agents_of(env) is not None


def agents_of(env: gym.Env) -> EnvAdapter | None:
    """The adapter, if it is that of an env with many agents."""
    bare = env.unwrapped
    return bare if isinstance(bare, EnvAdapter) and bare.many_agents else None


def spaces_of(env: gym.Env, agent: Any) -> tuple[gym.Space, gym.Space]:
    """An agent's observation and action space, or else the env's."""
    own = adapter.agent_spaces.get(str(agent)) if (adapter := agents_of(env)) else None
    return own or (env.observation_space, env.action_space)


def old_gym_spec(name: str) -> EnvSpec | None:
    """What the old gym package has registered as ``name``, if the user's code has imported it."""
    registry: Any = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    if (old := getattr(registry, "env_specs", registry).get(name)) is None:
        return None
    kwargs = getattr(old, "kwargs", None) or getattr(old, "_kwargs", {})
    limit, threshold = old.max_episode_steps, old.reward_threshold
    return EnvSpec(name, old.entry_point, threshold, max_episode_steps=limit, kwargs=kwargs)


def _space(kind: str, *arguments: Any) -> gym.Space:
    if kind == "Dict":
        return spaces.Dict([(key, _space(*part)) for key, part in arguments[0]])
    if kind == "Tuple":
        return spaces.Tuple([_space(*part) for part in arguments[0]])
    if kind in ("Discrete", "MultiDiscrete"):
        return getattr(spaces, kind)(arguments[0], start=arguments[1])
    return getattr(spaces, kind)(*arguments)
