"""RLlib's MultiAgentEnv, in which those act that were given an observation.

Any agent may be paid on any step. ``__all__`` among the terminations or truncations ends them all.
"""

from __future__ import annotations

from typing import Any

from .agents import AgentsAdapter, first_result, step_result
from .gym_compat import UnsupportedEnvError

_MOST_IDLE_STEPS = 100_000


class RLlibEnvAdapter(AgentsAdapter):
    def takes_turns(self) -> bool:
        reports, _ = self.reset(0)
        return len(reports) == 1 and len(getattr(self.inner, "agents", None) or self._names()) > 1

    def step(self, actions: dict[Any, Any]) -> Any:
        for _ in range(_MOST_IDLE_STEPS):
            reports, over = self._reports(*step_result(self.inner.step(actions)))
            if reports:
                return reports, over
            actions = {}  # Time passes with nobody to act.
        raise UnsupportedEnvError(
            f"no agent got an observation in {_MOST_IDLE_STEPS:,} steps.",
            'Return that of the agent to move, or end the episode with "__all__": True.',
        )

    def _begin(self, result: Any) -> Any:
        seen, infos = first_result(result)
        if not seen:
            cause = "reset gave no agent an observation."
            raise UnsupportedEnvError(cause, "Return one for each agent that is to act.")
        self._ended: set[Any] = set()
        return self._reports(seen, {}, {}, {}, infos)

    def _reports(self, seen: Any, rewards: Any, ended: Any, cut: Any, infos: Any) -> Any:
        known, reports = getattr(self.inner, "possible_agents", None), []
        for name, keys in (("observations", seen), ("rewards", rewards)):
            if known and (others := [key for key in keys if key not in known]):
                cause = f"{name} has an entry for {others[0]!r}, which is not an agent."
                raise UnsupportedEnvError(cause, f"The possible_agents are {known}.")
        for agent, reward in rewards.items():
            self._pay(agent, reward)
        for agent in {**seen, **self._live, **self._owed}:
            terminated = bool(ended.get(agent) or ended.get("__all__"))
            truncated = bool(cut.get(agent) or cut.get("__all__"))
            ends = terminated or truncated
            if agent in self._ended and (ends or agent not in seen):
                if self._owed.pop(agent, 0.0):
                    cause = f"agent {agent!r} got a reward after its episode had ended."
                    raise UnsupportedEnvError(cause, "Pay it by the step that ends it.")
            elif ends or agent in seen:
                (self._ended.add if ends else self._ended.discard)(agent)
                seen_now, info = seen.get(agent), infos.get(agent)
                reports.append(self._report(agent, seen_now, terminated, truncated, info))
        over = not self._live
        return (reports + self.truncate() if over else reports), over
