"""PettingZoo's turn-based (AEC) API, in which ``env.agent_selection`` names the one to move.

Rewards are summed from ``env.rewards`` after each move, so a bare class needs neither ``last`` nor
``_cumulative_rewards``. Nor does it need ``truncations``, ``infos``, or a step for dead agents,
unless it selects one while others play on.
"""

from __future__ import annotations

import math
from typing import Any

from .agents import AgentsAdapter, by_agent
from .gym_compat import UnsupportedEnvError

_REQUIRED = {
    "agents": "the list of those in the game",
    "agent_selection": "the agent to move",
    "rewards": "a dict with what each agent got for the last move",
    "terminations": "a dict that says for each agent whether its game is over",
}
_CHECKS = ("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper")


class AECEnvAdapter(AgentsAdapter):
    def __init__(self, inner: Any) -> None:
        super().__init__(inner)
        self._accumulates = False
        self._state = _beneath_checks(inner)
        """Where its attributes are read. Its methods are called through every wrapper."""

    def takes_turns(self) -> bool:
        return True

    def step(self, actions: dict[Any, Any]) -> Any:
        [action] = actions.values()
        self.inner.step(action)
        return self._reports()

    def _begin(self, result: Any) -> Any:
        for name, meaning in _REQUIRED.items():
            if not hasattr(self.inner, name):
                remedy = f"In reset, set self.{name} to {meaning}."
                raise UnsupportedEnvError(f"the game has no {name} after reset.", remedy)
        self._ended: set[Any] = set()
        reports, over = self._reports()
        if over:
            cause = "the game is over right after reset."
            raise UnsupportedEnvError(cause, "Have reset restore agents and terminations.")
        return reports, over

    def _reports(self) -> Any:
        """Up to the next move. An agent that is done may be paid until it is selected or gone."""
        env, reports = self._state, []
        rewards, flags = by_agent("rewards", env.rewards), self._flags()
        self._ended = {agent for agent in self._ended if any(flags.get(agent, [True]))}
        for agent in {**dict.fromkeys(self._in_game()), **flags}:
            if agent in rewards and agent not in self._ended:
                self._pay(agent, rewards[agent])
            elif agent in flags and agent not in self._ended:
                raise _missing("rewards", agent, "0 if it got nothing")
        while True:
            over, agent = all(map(any, flags.values())), env.agent_selection
            for each in self._in_game():
                if over or each not in flags or (each == agent and any(flags[each])):
                    reports.append(self._last_report(each, flags))
            if over:
                return reports, True
            if agent not in flags:
                cause = f"agent_selection is {agent!r}, which is not among the agents {[*flags]}."
                raise UnsupportedEnvError(cause, "Set it to the name of the agent to move.")
            if not any(flags[agent]):
                return [*reports, self._turn(agent)], False
            try:
                self.inner.step(None)
            except (LookupError, TypeError, ValueError) as error:
                raise _not_removed(agent) from error
            if agent in (flags := self._flags()):
                raise _not_removed(agent)

    def _flags(self) -> dict[Any, tuple[bool, bool]]:
        """Terminated and truncated, for each agent that is listed."""
        ended = by_agent("terminations", self._state.terminations)
        cut = by_agent("truncations", getattr(self._state, "truncations", {}))
        try:
            return {a: (bool(ended[a]), bool(cut.get(a))) for a in self._state.agents}
        except KeyError as error:
            raise _missing("terminations", error.args[0], "False while it plays") from None

    def _turn(self, agent: Any) -> Any:
        self._compare_with_last(agent)
        if (seen := self.inner.observe(agent)) is None:
            cause = f"observe({agent!r}) returned None."
            raise UnsupportedEnvError(cause, "Return what that agent sees.")
        info = self._info(agent)
        if (masks := getattr(self._state, "action_masks", None)) is not None and callable(masks):
            info = {**(info or {}), "action_mask": masks()}
        return self._report(agent, seen, False, False, info)

    def _last_report(self, agent: Any, flags: dict[Any, tuple[bool, bool]]) -> Any:
        self._ended.add(agent)
        if agent not in flags:
            truncated = bool(getattr(self._state, "truncations", {}).get(agent))
            return self._report(agent, None, not truncated, truncated, self._info(agent))
        return self._report(agent, self._view(agent), *flags[agent], self._info(agent))

    def _view(self, agent: Any) -> Any:
        return self.inner.observe(agent)

    def _info(self, agent: Any) -> Any:
        return by_agent("infos", getattr(self._state, "infos", {})).get(agent)

    def _compare_with_last(self, agent: Any) -> None:
        """If the env keeps a sum of its own and it differs, there is no telling which is meant."""
        theirs = getattr(self._state, "_cumulative_rewards", {}).get(agent, 0)
        self._accumulates = self._accumulates or bool(theirs)
        ours = self._owed.get(agent, 0.0)
        if self._accumulates and not math.isclose(ours, theirs, rel_tol=1e-3, abs_tol=1e-4):
            raise UnsupportedEnvError(
                f"since its last move, agent {agent!r} got {ours:g} in rewards, but last() gives "
                f"it {float(theirs):g}.",
                "Begin step with `self._cumulative_rewards[self.agent_selection] = 0` and "
                "`self._clear_rewards()`, and end it with `self._accumulate_rewards()`.",
            )


def _beneath_checks(env: Any) -> Any:
    """PettingZoo's usual wrappers hold no game state, and each passes on a read only slowly."""
    while type(env).__name__ in _CHECKS and type(env).__module__.startswith("pettingzoo."):
        env = env.env
    return env


def _not_removed(agent: Any) -> UnsupportedEnvError:
    return UnsupportedEnvError(
        f"agent {agent!r} is selected, but its game is over while others play on.",
        "End the game for every agent, or select one that can move, or have step(None) remove "
        f"{agent!r} from self.agents, as PettingZoo's _was_dead_step does.",
    )


def _missing(name: str, agent: Any, default: str) -> UnsupportedEnvError:
    cause = f"{name} has no entry for agent {agent!r}."
    return UnsupportedEnvError(cause, f"Give every agent of self.agents one: {default}.")
