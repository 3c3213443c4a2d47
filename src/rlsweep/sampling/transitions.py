"""Rollouts from a VecEnv whose rows do not all act on every step.

Its rows are queued until every env has enough transitions. An env's column holds them in order, or
with many agents, one agent's trajectory after another. Any surplus waits for the next round, with
the log-probability and the policy state that it was sampled with.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from rlsweep.envs.adapters.vec_env import MAX_REPLAY_STEPS, Sampler, Saved, TimeStep, VecEnv
from rlsweep.envs.goals import GoalFacts
from rlsweep.envs.seeds import Stream, generator
from rlsweep.networks.multi_policy import MultiPolicy
from rlsweep.networks.policy import Decision, Policy
from rlsweep.sampling.batching import Request, decide, run_together
from rlsweep.sampling.rollout import EarlyEnd, Rollout, encoded_infos
from rlsweep.sampling.row_queue import RowQueue

# An off-policy round may be a single step. Running ahead spreads the queue's cost over many, and
# keeps an agent's trajectory long for n-step returns.
OFF_POLICY_STEPS = 32


class Actor:
    """A policy for the Sampler, which carries each id's state. It is greedy without ``rng``."""

    def __init__(
        self,
        policy: Policy,
        rng: np.random.Generator | None,
        states: dict[int, np.ndarray],
        noise_rows: int = 0,
    ) -> None:
        """Noise is drawn for at least ``noise_rows`` at a time, which is quicker."""
        self._policy, self._rng, self._states = policy, rng, states
        self._noise: Any = ()
        self._noise_rows = noise_rows
        self._has_state = policy.initial_state(1) is not None

    def __call__(self, step: TimeStep) -> np.ndarray:
        return self.follow(step, decide(self._policy, self.request(step)))

    def request(self, step: TimeStep) -> Request:
        policy, count = self._policy, len(step.obs)
        state: Any = None
        if self._has_state:
            state = policy.initial_state(count)
            for row, key in enumerate(step.ids.tolist()):
                state[row] = self._states.pop(key, 0.0)
        noise = None
        if self._rng is not None:
            if len(self._noise) < count:
                self._noise = policy.noise(self._rng, max(count, self._noise_rows))
            noise, self._noise = self._noise[:count], self._noise[count:]
        return Request(step.obs, noise, state, step.agents)

    def follow(self, step: TimeStep, decision: Decision) -> np.ndarray:
        """Keeps the states that the step's request led to, and gives its actions."""
        if self._has_state:
            ids, states = step.ids[step.acts].tolist(), decision.state[step.acts]
            self._states.update(zip(ids, states, strict=True))
        return decision.actions


class QueueCollector:
    """It draws its own noise, since the learner cannot tell how much it will need."""

    def __init__(
        self, env: VecEnv, first_env: int, trial_seed: int, goals: GoalFacts | None = None
    ) -> None:
        self._goals = goals if goals and goals.info_size else None
        self.env, self._first_env, self._sampler = env, first_env, Sampler(env)
        self._rng = generator(trial_seed, Stream.ACTIONS, first_env + 1)
        self._queue, self._states = RowQueue(env), dict[int, np.ndarray]()
        self._ready: Rollout | None = None
        # The actions for the latest time step, and those taken since the last reset.
        self._chosen: Any = None
        self._taken: list[np.ndarray] | None = None

    @staticmethod
    def collect(
        collectors: Sequence["QueueCollector"], policy: Policy, steps: int, ended: list[EarlyEnd]
    ) -> Generator[None, None, list[Rollout]]:
        """As ``LockstepCollector.collect``, a rollout from each. They share the policy's calls."""
        runs = {c._first_env: c._collect(policy, steps, ended) for c in collectors}
        return run_together(policy, runs)

    def _collect(
        self, policy: Policy, steps: int, ended: list[EarlyEnd]
    ) -> Generator[Request, Decision, Rollout]:
        def on_end(step: TimeStep, lacking: int) -> None:
            t = min(steps - 1, max(0, steps - 1 - lacking // self.env.num_envs))
            for row, *_, record in step.ends:
                if record is not None:
                    index = self._first_env + int(step.ids[row]) * self.env.rows_are_envs
                    ended.append(EarlyEnd(t, index, {"env_index": self._first_env} | record))

        missing = steps - (len(self._ready.rewards) if self._ready else 0)
        if missing > 0:
            least = 0 if policy.has_log_probs else OFF_POLICY_STEPS
            yield from self._play(policy, missing, least, on_end)
            while self._queue.steps < missing:
                yield from self._play(policy, missing, 0, on_end)
            more = self._queue.take(self._first_env)
            self._ready = _extended(self._ready, more) if self._ready else more
        assert self._ready
        rollout, self._ready = _split(self._ready, steps)
        return rollout

    def start(self, saved: Sequence[Saved] | None) -> list[int]:
        """Returns the envs whose saved episode could not go on."""
        if saved is None:
            return []
        state, index = saved[0], saved[0]["episode_index"]
        self._rng.bit_generator.state = state["rng"]
        if state["ready"]:
            self._ready = Rollout.from_saved(state["ready"])
        if index >= 0 and not self._replays(state):
            self._sampler, self._taken = Sampler(self.env, index + 1), None
            if self._ready:
                for column in range(self.env.num_envs):
                    self._ready.cut(column, self._first_env)
            return list(range(self._first_env, self._first_env + self.env.num_envs))
        self._queue, self._chosen = RowQueue(self.env, *state["log"][:2]), state["chosen"]
        self._states = dict(state["states"])
        return []

    def save(self) -> list[Saved]:
        """One for each env, of which the first holds all."""
        taken, last = self._taken, self._sampler.last
        state = {
            "rng": self._rng.bit_generator.state,
            "episode_index": self._sampler.episode_index,
            "ready": self._ready,
            "log": self._queue.state(),
            "states": list(self._states.items()),
            "chosen": self._chosen,
            "rows": last.obs if last else None,
            "actions": np.concatenate(taken) if taken else None,
            "ticks": None if taken is None else len(taken),
        }
        return [state, *[{}] * (self.env.num_envs - 1)]

    def _play(
        self, policy: Policy, wanted: int, least_steps: int, on_end: Callable[[TimeStep, int], None]
    ) -> Generator[Request, Decision, None]:
        """Takes as many env steps as the queue lacks for ``wanted`` in each env."""
        lacking, played = (wanted - self._queue.steps) * self.env.num_envs, list[Any]()
        actor = Actor(policy, self._rng, self._states, lacking if self.env.rows_are_envs else 0)
        steps, infos = self._sampler.run(self._take_chosen), list[np.ndarray]()
        while lacking > 0 or len(played) < least_steps:
            if self._sampler.last is None or self._sampler.last.over:
                # To replay an endless env would take as long as the trial so far.
                self._taken = None if self.env.endless else []
            lacking -= (step := next(steps)).env_steps
            if step.ends:
                on_end(step, lacking)
            decision = yield (request := actor.request(step))
            self._chosen = actor.follow(step, decision)
            played.append((step, self._chosen, decision.outputs, request.state))
            if self._goals:
                infos += encoded_infos(self.env, step, self._goals)
        if played:
            time_steps, chosen, outputs, states = zip(*played, strict=True)
            actions = np.concatenate(chosen)
            agents: Any = ()
            if isinstance(policy, MultiPolicy):
                agents = (np.concatenate([step.agents for step in time_steps]),)
            log_probs = policy.log_probs([np.concatenate(outputs)], actions, *agents)
            memory = np.concatenate(states) if policy.has_memory else None
            first = None if log_probs is None else log_probs[0]
            read = np.array(infos) if infos else None
            self._queue.add(time_steps, actions, first, memory, read, *agents)

    def _take_chosen(self, _: TimeStep) -> np.ndarray:
        if self._taken is not None:
            self._taken.append(self._chosen)
            if len(self._taken) > MAX_REPLAY_STEPS:
                self._taken = None
        return self._chosen

    def _replays(self, saved: Saved) -> bool:
        if saved["ticks"] is None:
            return False
        sampler = self._sampler = Sampler(self.env, saved["episode_index"])
        taken = self._taken = list[np.ndarray]()

        def recorded() -> Iterator[np.ndarray]:
            rest = saved["actions"]
            while (last := sampler.last) and not last.over and len(rest) >= len(last.obs):
                taken.append(rest[: len(last.obs)])
                rest = rest[len(last.obs) :]
                yield taken[-1]

        [last] = deque(sampler.replay(islice(recorded(), saved["ticks"])), maxlen=1)
        return len(taken) == saved["ticks"] and np.array_equal(last.obs, saved["rows"])


def _extended(first: Rollout, second: Rollout) -> Rollout:
    steps = len(first.rewards)
    later = [ending._replace(t=ending.t + steps) for ending in second.endings]
    pairs: Any = zip(first[1:], second[1:], strict=True)
    arrays: list[Any] = [None if a is None else np.concatenate([a[:steps], b]) for a, b in pairs]
    return Rollout(first.endings + later, *arrays)


def _split(rollout: Rollout, steps: int) -> tuple[Rollout, Rollout | None]:
    """The first ``steps``, and any rest."""
    rest = len(rollout.rewards) - steps
    if not rest:
        return rollout, None
    columns: Any = rollout[1:]
    heads: list[Any] = [None if array is None else array[:-rest] for array in columns]
    tails: list[Any] = [None if array is None else array[steps:] for array in columns]
    early = [ending for ending in rollout.endings if ending.t < steps]
    late = [ending._replace(t=ending.t - steps) for ending in rollout.endings[len(early) :]]
    return Rollout(early, *heads), Rollout(late, *tails)
