"""The fast engine's round. It names no algorithm."""

from time import perf_counter

from rlsweep.sampling.rollout import join
from rlsweep.training.engine import Engine


class TrainingLoop(Engine):
    def run_round(self) -> None:
        """Send the policy, sample, learn, and record the episodes that ended."""
        started, round_start = perf_counter(), self.env_steps
        policy = self.agent.policy(round_start)
        noise = self.agent.noise(policy)
        sample_requests = [(policy, noise[:, share.start : share.stop]) for share in self.shares]
        parts, sample_time_s = self.pool.call_workers("sample", sample_requests)
        sampled = perf_counter()

        rollout = join(parts)
        self.env_steps += rollout.rewards.size
        self.agent.learn(rollout, round_start)

        num_envs = self.job.batch.num_envs
        for ending in rollout.endings:
            if ending.record is not None:
                at = round_start + ending.t * num_envs + ending.env_index + 1
                self.episodes.append({**ending.record, "env_steps": at})
        self._add_times(started, sampled, sample_time_s)
