"""One round's samples, as arrays shaped [time, env], and how envs in lockstep fill them."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlsweep.envs.adapters.vec_env import LockstepVecEnv, Sampler, Saved, TimeStep, VecEnv
from rlsweep.envs.goals import GoalFacts
from rlsweep.networks.policy import Policy, for_envs


class EpisodeEnd(NamedTuple):
    """An episode that ended at step ``t`` of the round, and the observation that it ended on."""

    t: int
    env_index: int
    terminated: bool
    observation: np.ndarray
    record: dict[str, Any] | None
    """None where only one agent's trajectory ends, and there is no episode to record."""
    state: np.ndarray | None = None
    """The policy's, on meeting that observation."""


class EarlyEnd(NamedTuple):
    """An episode of a round that is still being sampled. Out of lockstep, ``t`` is an estimate."""

    t: int
    env_index: int
    record: dict[str, Any]


class Rollout(NamedTuple):
    """``observations`` has one more step than the rest. After an ending it holds the reset."""

    endings: list[EpisodeEnd]
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    log_probs: np.ndarray | None = None
    states: np.ndarray | None = None
    """The policy's, on meeting each observation."""
    infos: np.ndarray | None = None
    """What a goal env's ``compute_reward`` reads of each step's info."""
    agents: np.ndarray | None = None
    """With several roles, whose each step is. Observations and actions are then padded."""

    @classmethod
    def from_saved(cls, saved: Sequence[Any]) -> "Rollout":
        """A checkpoint gives it back as plain lists."""
        endings, *arrays = saved
        return cls([EpisodeEnd(*ending) for ending in endings], *arrays)

    def flags(self) -> tuple[np.ndarray, np.ndarray]:
        """Which steps terminated an episode, and which ended one in either way."""
        terminated, done = np.zeros((2, *self.rewards.shape), bool)
        for ending in self.endings:
            done[ending.t, ending.env_index] = True
            terminated[ending.t, ending.env_index] = ending.terminated
        return terminated, done

    def dones_by_env(self) -> list[list[bool]]:
        """Which steps ended an episode, ``[env][time]``."""
        steps, envs = self.rewards.shape
        dones = [[False] * steps for _ in range(envs)]
        for ending in self.endings:
            dones[ending.env_index][ending.t] = True
        return dones

    def cut(self, column: int, first_env: int = 0) -> None:
        """End an env's open episode as a truncation, because its next step will not follow on."""
        t, env_index = len(self.rewards) - 1, first_env + column
        if (t, env_index) not in [ending[:2] for ending in self.endings]:
            state = None if self.states is None else self.states[-1, column]
            last = self.observations[-1, column].copy()
            self.endings.append(EpisodeEnd(t, env_index, False, last, None, state))

    def only(self, chosen: np.ndarray) -> "Rollout":
        """The ``chosen`` steps, which are whole trajectories, as if one env had taken them all.

        Those that are still open end as truncations, so that their values are bootstrapped.
        """
        whole = self._replace(endings=list(self.endings))
        for column in np.flatnonzero(chosen[-1]).tolist():
            whole.cut(column)
        envs, times = np.nonzero(chosen.T)
        places = np.zeros(chosen.shape, np.intp)
        places[times, envs] = np.arange(len(times))
        endings = [
            ending._replace(t=int(places[ending[:2]]), env_index=0)
            for ending in whole.endings
            if chosen[ending[:2]]
        ]

        def taken(array: Any) -> Any:
            more = len(array) - len(chosen)  # Observations and states have one step more.
            rows = array[np.append(times, times[-1:][:more]), np.append(envs, envs[-1:][:more])]
            return rows[:, None]

        arrays = (None if array is None else taken(array) for array in self[1:])
        return Rollout._make([sorted(endings, key=lambda ending: ending.t), *arrays])


def join(parts: list[Rollout]) -> Rollout:
    """The workers' shares, in env order, as one process would have sampled them."""
    if len(parts) == 1:
        return parts[0]
    endings = sorted((e for part in parts for e in part.endings), key=lambda e: e[:2])
    _, *columns = zip(*parts, strict=True)
    arrays: list[Any] = [None if c[0] is None else np.concatenate(c, axis=1) for c in columns]
    return Rollout(endings, *arrays)


def encoded_infos(env: VecEnv, step: TimeStep, goals: GoalFacts) -> list[np.ndarray]:
    """For each row of the env's latest time step. One that ended may show its reset already."""
    last = {end.row: end.info for end in step.ends}
    rows = range(len(step.ids))
    return [goals.encode_info(last[n] if n in last else env.raw(n).info) for n in rows]


class LockstepCollector:
    """Fills rollouts from envs whose every step is a row of the rollout."""

    def __init__(self, env: LockstepVecEnv, first_env: int, goals: GoalFacts | None = None) -> None:
        self._goals = goals if goals and goals.info_size else None
        self.env, self._first_env, self._sampler = env, first_env, Sampler(env)
        self._state: np.ndarray | None = None

    def start(self, saved: Sequence[Saved] | None) -> list[int]:
        """Returns the envs whose saved episode could not go on."""
        if saved is None:
            self._sampler.last = self.env.reset(0)
            return []
        self._sampler.last, lost = self.env.restore(saved)
        if "policy_state" in saved[0]:
            self._state = np.array([episode["policy_state"] for episode in saved])
            self._state[lost] = 0
        return [self._first_env + row for row in lost]

    def save(self) -> list[Saved]:
        saved = self.env.save()
        if self._state is None:
            return saved
        return [s | {"policy_state": own} for s, own in zip(saved, self._state, strict=True)]

    def collect(
        self, policy: Policy, noise: np.ndarray, ended: list[EarlyEnd]
    ) -> Generator[None, None, Rollout]:
        """Take one step in every env for each row of ``noise``, which is [time, env, ...].

        After each it adds to ``ended`` and yields, so that its caller can pause.
        """
        assert self._sampler.last
        policy = for_envs(policy, self._first_env)
        steps, obs = len(noise), self._sampler.last.obs
        observations = np.empty((steps + 1, *obs.shape), obs.dtype)
        observations[0] = obs
        state = policy.initial_state(len(obs)) if self._state is None else self._state
        actions: list[np.ndarray] = []
        outputs, rewards, endings, infos, states = [], [], [], [], [state]

        def act(step: TimeStep) -> np.ndarray:
            nonlocal state
            chosen, scores, state = policy.act(step.obs, noise[len(actions)], state)
            actions.append(chosen)
            outputs.append(scores)
            states.append(state)
            return chosen

        for t, step in zip(range(steps), self._sampler.run(act), strict=False):
            observations[t + 1] = step.obs
            rewards.append(step.rewards)
            if self._goals:
                infos.append(encoded_infos(self.env, step, self._goals))
            for row, terminated, last_obs, _, record in step.ends:
                own = None
                if state is not None:
                    own, state[row] = state[row].copy(), 0
                endings.append(
                    EpisodeEnd(t, self._first_env + row, terminated, last_obs, record, own)
                )
                if record is not None:
                    ended.append(EarlyEnd(t, self._first_env + row, record))
            yield
        self._state, taken = state, np.array(actions)
        log_probs = policy.log_probs(outputs, taken)
        memory = np.array(states) if policy.has_memory else None
        read = np.array(infos) if infos else None
        return Rollout(endings, observations, taken, np.array(rewards), log_probs, memory, read)
