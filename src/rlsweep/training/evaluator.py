"""A trial's evaluations: the periodic ones, the choice of how to play and with which policy, and
the final scores. Each has episodes of its own."""

import time
from dataclasses import replace
from functools import cache, partial
from typing import Any

from rlsweep.envs.seeds import Stream
from rlsweep.evaluation.selection import PlayEpisodes, Row, episode_key, is_better, wins
from rlsweep.networks.multi_policy import StoredPolicy
from rlsweep.networks.policy_file import played, read_policy
from rlsweep.results.records import scoring_key
from rlsweep.results.summary import beside_random_play, mean_return, score_figures
from rlsweep.spec.settings import Evaluation
from rlsweep.training.engine import Engine
from rlsweep.training.recorder import Recorder


class Evaluator:
    """Policies come and go as policy files."""

    def __init__(self, settings: Evaluation, engine: Engine, recorder: Recorder) -> None:
        self.settings, self._engine, self._recorder = settings, engine, recorder
        self._totals, self._budget = recorder.totals, (settings.episodes, settings.final_episodes)
        self._played = cache(self._play)
        envs = engine.job.resolved, engine.job.evaluation_env or engine.job.resolved
        self._held_out = len({scoring_key(env.to_json(), greedy=True) for env in envs}) > 1
        self._env, self._facts = envs[1], envs[1].facts

    def periodic(self, data: bytes, env_steps: int) -> None:
        """Add a point to the curve, and keep the policy with the highest."""
        totals, episodes = self._totals, range(self.settings.episodes)
        policy, *sampled = self._ways_to_play(self._read(data))
        rows = self._play(policy, Stream.SELECT, False, episodes)
        # Training samples its actions, so it shows when that is worth a try.
        trained = self._recorder.recent_return()
        if sampled and trained is not None and mean_return(rows) < trained:
            others = self._play(sampled[0], Stream.SELECT, False, episodes)
            if is_better(others, rows):
                policy, rows = sampled[0], others
        self._recorder.add_evaluation(env_steps, "periodic", rows, score := mean_return(rows))
        totals.evaluated_at = env_steps
        # On a tie the later policy wins: it has had more training.
        if totals.best_policy is None or score >= totals.best_score:
            totals.best_score, totals.best_env_steps = score, env_steps
            totals.best_policy = played(data, greedy=policy.greedy)
            totals.best_episodes = [episode_key(row) for row in rows]

    def begin_again(self) -> None:
        """Scores from two envs cannot be compared. Of the past policies, only the best is left."""
        totals = self._totals
        data, env_steps = totals.best_policy, totals.best_env_steps
        totals.best_policy, totals.best_env_steps, totals.evaluated_at = None, None, 0
        if data and env_steps is not None and self._ways_to_play(self._read(data)):
            self.periodic(data, env_steps)

    def final(self, data: bytes, env_steps: int) -> tuple[dict[str, bytes], dict[str, Any]]:
        """The last and the best policy, and the ``Summary`` fields of their scores."""
        totals, settings = self._totals, self.settings
        if totals.evaluated_at < env_steps:
            self.periodic(data, env_steps)
        last = self._last(data)
        policies = dict.fromkeys(["last", "best"], played(data, greedy=last.greedy))
        best, best_at = last, env_steps
        if totals.best_policy and (at := totals.best_env_steps or 0) != env_steps:
            earlier = self._read(totals.best_policy)
            earlier = replace(earlier, greedy=earlier.greedy or settings.greedy is True)
            if self._proves_better(earlier, last):
                best, best_at = earlier, at
                policies["best"] = played(totals.best_policy, greedy=best.greedy)

        episodes = self._episodes(settings.final_episodes)
        final, best_rows = (self._played(p, Stream.FINAL, False, episodes) for p in (last, best))
        self._recorder.add_evaluation(env_steps, "final", final, mean_return(final))
        self._recorder.add_evaluation(best_at, "best", best_rows, mean_return(best_rows))
        figures = score_figures(final, self._engine.job.settings.record_info)
        at_random = partial(self._play, None, Stream.FINAL, False, episodes)
        figures |= beside_random_play(self._env, final, at_random)
        return policies, figures | {
            "greedy": last.greedy,
            "best_return": mean_return(best_rows),
            "best_env_steps": best_at,
        }

    def final_return(self, data: bytes) -> float:
        """What a policy would score as the last one. Nothing is chosen or recorded by it."""
        policy, episodes = self._read(data), self._episodes(self.settings.final_episodes)
        return mean_return(self._play(self._ways_to_play(policy)[0], Stream.FINAL, False, episodes))

    def _last(self, data: bytes) -> StoredPolicy:
        """Chosen on the training env, so that held-out data has no part in its score."""
        last, *sampled = self._ways_to_play(self._read(data))
        play = partial(self._validation, on_training_env=self._held_out)
        return sampled[0] if sampled and wins(play(sampled[0]), play(last), *self._budget) else last

    def _proves_better(self, earlier: StoredPolicy, last: StoredPolicy) -> bool:
        players = self._validation(earlier), self._validation(last)
        return wins(*players, *self._budget, self._held_out, self._totals.best_episodes)

    def _validation(self, policy: StoredPolicy, on_training_env: bool = False) -> PlayEpisodes:
        return partial(self._played, policy, Stream.VALIDATE, on_training_env)

    def _episodes(self, count: int) -> range:
        return range(count)

    def _read(self, data: bytes) -> StoredPolicy:
        """With the job's own network: a checkpoint's code may be someone else's."""
        return read_policy(data, network=self._engine.job.network)

    def _ways_to_play(self, policy: StoredPolicy) -> list[StoredPolicy]:
        """Those that the settings allow and the policy has, greedy first."""
        greedy = self.settings.greedy
        ways = (True, False) if greedy == "auto" else (bool(greedy),)
        return [replace(policy, greedy=way) for way in ways if way or policy.can_sample]

    def _play(
        self,
        policy: StoredPolicy | None,
        stream: Stream,
        on_training_env: bool,
        episodes: range,
        opponent: StoredPolicy | None = None,
    ) -> list[Row]:
        started = time.perf_counter()
        rows = self._engine.score(policy, stream, episodes, on_training_env, opponent)
        self._totals.eval_time_s += time.perf_counter() - started
        return rows
