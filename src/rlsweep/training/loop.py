"""The fast engine's round. It names no algorithm."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from rlsweep.sampling.rollout import Ending, Rollout, join
from rlsweep.training.engine import Engine


class TrainingLoop(Engine):
    _ahead: Rollout | None = None
    """With ``overlap``: the next round's rollout, sampled while this round's was learned from."""

    def run_round(self) -> None:
        """Send the policy, sample, learn, and record the episodes that ended."""
        started, round_start, batch = perf_counter(), self.env_steps, self.job.batch
        rollout, sample_s = (self._ahead, 0.0) if self._ahead else self._sample(round_start)()
        self.env_steps += batch.steps_per_round
        next_round = self._sample(self.env_steps) if self.job.settings.overlap else None

        learning = perf_counter()
        self.agent.learn(rollout, round_start)
        learn_s = perf_counter() - learning

        for ending in rollout.endings:
            if ending.record is not None:
                at = round_start + ending.t * batch.num_envs + ending.env_index + 1
                self.episodes.append({**ending.record, "env_steps": at})
        if next_round:
            self._ahead, ahead_s = next_round()
            sample_s += ahead_s
        self._add_times(perf_counter() - started, sample_s, learn_s)

    def start(self, state: dict[str, Any] | None) -> None:
        self.agent.lags = self.job.settings.overlap
        if state and state.get("ahead"):
            endings, *arrays = state["ahead"]
            self._ahead = Rollout([Ending(*ending) for ending in endings], *arrays)
        super().start(state)

    def checkpoint_state(self) -> dict[str, Any]:
        return super().checkpoint_state() | {"ahead": self._ahead}

    def _sample(self, round_start: int) -> Callable[[], tuple[Rollout, float]]:
        """Set the workers going with the policy as it is now. The function waits for them."""
        policy = self.agent.policy(round_start)
        noise = self.agent.noise(policy)
        sample_requests = [(policy, noise[:, share.start : share.stop]) for share in self.shares]
        answers = self.pool.submit("sample", sample_requests)

        def wait() -> tuple[Rollout, float]:
            parts, seconds = answers()
            return join(parts), seconds

        return wait

    def _episode_lost(self, env_index: int) -> None:
        if self._ahead:
            self._ahead.cut(env_index)
        else:
            super()._episode_lost(env_index)
