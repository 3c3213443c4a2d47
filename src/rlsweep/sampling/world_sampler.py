"""Sampling from Worlds, whose agents' steps do not come as a rectangle.

A world is stepped until it has yielded enough transitions. They are laid out as one agent's stretch
after another, each closed by an Ending, and folded into the world's columns. Any surplus waits for
the next round, with the log-probability and the policy state that it was sampled with.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlsweep.envs.adapters.batch import MAX_REPLAY_STEPS, Saved
from rlsweep.envs.adapters.worlds import Tick, World
from rlsweep.envs.seeds import Stream, generator
from rlsweep.networks.heads import Stochastic
from rlsweep.networks.policy import Policy
from rlsweep.sampling.rollout import Ending, Rollout, join
from rlsweep.sampling.transitions import Log, extended, split

# An off-policy round may be a single step. Running ahead keeps stretches long for n-step returns.
OFF_POLICY_TICKS = 32


class WorldSampler:
    """A worker's worlds. Each draws its own noise, since it cannot be told how much it needs."""

    def __init__(self, worlds: Sequence[World]) -> None:
        self._runs = [_Run(world) for world in worlds]

    def start(self, saved: Sequence[Saved] | None) -> list[int]:
        lost, first = list[int](), self._runs[0].first_env
        for run in self._runs:
            if not run.start(None if saved is None else saved[run.first_env - first]):
                lost += range(run.first_env, run.first_env + run.world.width)
        return lost

    def save(self) -> list[Saved]:
        """One for each column, of which a world's first holds all."""
        return [s for run in self._runs for s in [run.save(), *[{}] * (run.world.width - 1)]]

    def sample(self, policy: Policy, noise: np.ndarray) -> Rollout:
        return join([run.sample(policy, len(noise)) for run in self._runs])


class _Run:
    def __init__(self, world: World) -> None:
        self.world, self.first_env = world, world.env.env_index
        self._rng = generator(world.env.trial_seed, Stream.ACTIONS, self.first_env + 1)
        self._log, self._states = Log(), dict[int, np.ndarray]()
        self._ready: Rollout | None = None
        # The actions for the latest tick, and those that have been taken since the last reset.
        self._chosen: np.ndarray | None = None
        self._taken: list[np.ndarray] | None = None
        self._tick: Tick | None = None
        self._episode_index = -1

    def sample(self, policy: Policy, steps: int) -> Rollout:
        missing = steps - (len(self._ready.rewards) if self._ready else 0)
        if missing > 0:
            ticks = 0 if isinstance(policy.head, Stochastic) else OFF_POLICY_TICKS
            self._play(policy, missing * self.world.width, ticks)
            more = self._log.take(self.world.width, self.first_env, bool(policy.network.memory))
            self._ready = extended(self._ready, more) if self._ready else more
        assert self._ready
        rollout, self._ready = split(self._ready, steps)
        return rollout

    def start(self, saved: Saved | None) -> bool:
        """Whether it goes on just where it was."""
        if saved is None:
            return True
        self._rng.bit_generator.state, self._episode_index = saved["rng"], saved["episode_index"]
        if saved["ready"]:
            endings, *arrays = saved["ready"]
            self._ready = Rollout([Ending(*ending) for ending in endings], *arrays)
        if self._episode_index >= 0 and not self._replays(saved):
            self._tick = None
            return False
        self._log, self._chosen = Log(*saved["log"]), saved["chosen"]
        self._states = dict(saved["states"])
        return True

    def save(self) -> Saved:
        taken = self._taken
        return {
            "rng": self._rng.bit_generator.state,
            "episode_index": self._episode_index,
            "ready": self._ready,
            "log": self._log.state(),
            "states": list(self._states.items()),
            "chosen": self._chosen,
            "rows": self._tick.rows if self._tick else None,
            "actions": np.concatenate(taken) if taken else None,
            "ticks": None if taken is None else len(taken),
        }

    def _replays(self, saved: Saved) -> bool:
        if saved["ticks"] is None:
            return False
        tick, rest, self._taken = self.world.reset(self._episode_index), saved["actions"], []
        for _ in range(saved["ticks"]):
            actions, rest = rest[: len(tick.rows)], rest[len(tick.rows) :]
            if tick.over or len(actions) < len(tick.rows):
                return False
            self._taken.append(actions)
            tick = self.world.step(actions)
        self._tick = tick
        return np.array_equal(tick.rows, saved["rows"])

    def _play(self, policy: Policy, transitions: int, least_ticks: int) -> None:
        head, found, played = policy.head, self._log.transitions, list[Any]()
        has_state = policy.initial_state(1) is not None
        while found < transitions or len(played) < least_ticks:
            tick = self._tick = self._advance()
            met = self._states_for(policy, tick) if has_state else None
            noise = head.noise(self._rng, len(tick.rows))
            self._chosen, outputs, after = policy.act(tick.rows, noise, met)
            if has_state:
                going = ~tick.done
                self._states.update(zip(tick.agents[going].tolist(), after[going], strict=True))
            played.append((tick, self._chosen, outputs, met))
            found += tick.steps
        if played:
            ticks, chosen, scores, states = zip(*played, strict=True)
            actions = np.concatenate(chosen)
            log_probs = head.log_probs([np.concatenate(scores)], actions)
            memory = np.concatenate(states) if policy.network.memory else None
            self._log.add(ticks, actions, None if log_probs is None else log_probs[0], memory)

    def _advance(self) -> Tick:
        if self._tick is None or self._tick.over:
            self._episode_index += 1
            # A Unity scene is never reset, so replaying it would take as long as the trial so far.
            self._taken = None if self.world.env.resolved.factory.is_unity else []
            return self.world.reset(self._episode_index)
        assert self._chosen is not None
        if self._taken is not None:
            self._taken.append(self._chosen)
            if len(self._taken) > MAX_REPLAY_STEPS:
                self._taken = None
        return self.world.step(self._chosen)

    def _states_for(self, policy: Policy, tick: Tick) -> np.ndarray:
        states: Any = policy.initial_state(len(tick.rows))
        for row, agent in enumerate(tick.agents.tolist()):
            states[row] = self._states.pop(agent, 0.0)
        return states
