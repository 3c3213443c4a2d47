"""A PettingZoo parallel env as an env with many agents.

Its ``reset`` and ``step`` give reports, and whether the whole episode is over. A
report is (agent, observation, reward, terminated, truncated, info). ``step`` takes an action for
each agent whose report was neither terminated nor truncated.
"""

from __future__ import annotations

from typing import Any

from .gym_compat import UnsupportedEnvError, describe


class ParallelEnvAdapter:
    many_agents = True

    def __init__(self, inner: Any) -> None:
        if hasattr(inner, "agent_iter"):
            raise UnsupportedEnvError(
                "this PettingZoo env takes turns, and only parallel ones can be trained.",
                "Name its parallel_env, or return pettingzoo.utils.aec_to_parallel(env) from a "
                "factory if it allows that.",
            )
        self.inner, self.metadata = inner, dict(getattr(inner, "metadata", {}))
        self._live: dict[Any, Any] = {}  # Each agent's last observation.

    def spaces(self) -> tuple[Any, Any]:
        env = self.inner
        if not getattr(env, "possible_agents", None):
            self.reset(0)
        first, *others = getattr(env, "possible_agents", None) or env.agents
        for name in ("observation_space", "action_space"):
            space = getattr(env, name)
            for agent in others:
                if space(agent) != space(first):
                    raise UnsupportedEnvError(
                        f"one policy cannot serve {first} and {agent}: the {name} of one is "
                        f"{space(first)}, and of the other {space(agent)}.",
                        "Give all agents the same spaces in a factory, by padding if need be.",
                    )
        return describe(env.observation_space(first)), describe(env.action_space(first))

    def reset(self, seed: int | None) -> Any:
        result = self.inner.reset(seed=seed)
        observations, infos = result if isinstance(result, tuple) else (result, {})
        self._live = {}
        if not self.inner.agents:
            raise UnsupportedEnvError(
                "the env has no agents after reset.", "List them in self.agents."
            )
        return self._reports(observations, {}, {}, {}, infos or {})

    def step(self, actions: dict[Any, Any]) -> Any:
        result = self.inner.step(actions)
        if len(result) == 4:  # Before PettingZoo 1.21, an end was one flag.
            result = (*result[:3], {}, result[3])
        return self._reports(*result)

    def render(self) -> Any:
        return self.inner.render()

    def close(self) -> None:
        self.inner.close()

    def _reports(self, seen: Any, rewards: Any, ended: Any, cut: Any, infos: Any) -> Any:
        present, before, reports = dict.fromkeys(self.inner.agents), self._live, []
        self._live = {}
        for agent in {**before, **present}:
            truncated = bool(cut.get(agent))
            terminated = bool(ended.get(agent)) or not (agent in present or truncated)
            if terminated or truncated:
                if agent not in before:
                    continue
                observation = seen.get(agent, before[agent])
            elif agent in seen:
                observation = self._live[agent] = seen[agent]
            else:
                remedy = "Return one for every agent in self.agents."
                raise UnsupportedEnvError(f"there is no observation for {agent}.", remedy)
            reward, info = rewards.get(agent, 0.0), infos.get(agent) or {}
            reports.append((agent, observation, reward, terminated, truncated, info))
        return reports, not self._live
