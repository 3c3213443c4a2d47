"""PettingZoo's parallel API, in which every agent of ``env.agents`` acts on every step."""

from __future__ import annotations

from typing import Any

from .agents import AgentsAdapter, first_result, step_result
from .gym_compat import UnsupportedEnvError


class ParallelEnvAdapter(AgentsAdapter):
    def step(self, actions: dict[Any, Any]) -> Any:
        return self._reports(*step_result(self.inner.step(actions)))

    def _begin(self, result: Any) -> Any:
        seen, infos = first_result(result)
        if not getattr(self.inner, "agents", None):
            cause = "the env has no agents after reset."
            raise UnsupportedEnvError(cause, "List them in self.agents.")
        return self._reports(seen, {}, {}, {}, infos)

    def _reports(self, seen: Any, rewards: Any, ended: Any, cut: Any, infos: Any) -> Any:
        present, reports = dict.fromkeys(self.inner.agents), []

        for agent in {**self._live, **present}:
            truncated = bool(cut.get(agent) or cut.get("__all__"))
            terminated = bool(ended.get(agent) or ended.get("__all__"))
            terminated = terminated or not (agent in present or truncated)
            if (terminated or truncated) and agent not in self._live:
                continue
            if not (terminated or truncated or agent in seen):
                remedy = "Return one for every agent in self.agents."
                raise UnsupportedEnvError(f"there is no observation for {agent}.", remedy)
            if agent in rewards:
                self._pay(agent, rewards[agent])
            elif rewards:
                self._require_agents(agent, rewards)
            seen_now, info = seen.get(agent), infos.get(agent)
            reports.append(self._report(agent, seen_now, terminated, truncated, info))
        self._live = {report[0]: report[1] for report in reports if not any(report[3:5])}
        return reports, not self._live

    def _require_agents(self, unpaid: Any, rewards: Any) -> None:
        known = getattr(self.inner, "possible_agents", None) or rewards
        if others := [key for key in rewards if key not in known]:
            cause = f"rewards has nothing for agent {unpaid!r}, and {others[0]!r} is no agent."
            raise UnsupportedEnvError(cause, "Use the names in self.agents as its keys.")
