"""Beginning a trial with a clone of its demonstrations."""

from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.base import DivergedError
from rlsweep.algorithms.imitation import clone
from rlsweep.algorithms.rehearsal import Rehearsal
from rlsweep.errors import InputError, TrialError
from rlsweep.evaluation.demonstrations import as_rollout, opened
from rlsweep.training.job import Job


def learn_from_demonstrations(job: Job, agent: Agent, resumed: bool) -> None:
    """Call it before the engine starts. A resumed trial has the clone in its checkpoint."""
    assert job.demonstrations is not None
    rollout, timeout_s = None, job.settings.recovery.env_timeout
    if not resumed:
        try:
            with opened(job.resolved, job.seed, timeout_s) as env:
                rollout = as_rollout(job.demonstrations.trajectories(env, timeout_s))
            clone(agent, rollout)
        except InputError as error:
            raise TrialError(str(error)) from error
        except DivergedError:
            raise TrialError(
                "the loss became NaN or infinite while the demonstrations were cloned.\n"
                "Leave params.normalize_observations and params.normalize_rewards on."
            ) from None
    if agent.params.replay_size:
        agent.rehearsal = agent.parts["rehearsal"] = Rehearsal(agent, rollout)
