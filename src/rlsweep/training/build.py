"""A job as an RLlib config and Algorithm."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rlsweep.envs.spaces import ActionCodec
from rlsweep.fastpath.priorities import ALPHA, BETA
from rlsweep.spec.params import DQNParams, PPOParams
from rlsweep.training.array_learners import ArrayDQNLearner, ArrayPPOLearner
from rlsweep.training.fast import ArrayRunner, FastDQN, FastPPO
from rlsweep.training.job import Job
from rlsweep.training.learners import DQNLearner, PPOLearner
from rlsweep.training.modules import DQNModule, PPOModule
from rlsweep.training.rounds import Rounds
from rlsweep.training.stock import StockDQN, StockPPO
from rlsweep.training.stock_runner import StockRunner

_PARTS: dict[tuple[str, str], tuple[Any, Any, Any]] = {
    ("fast", "ppo"): (FastPPO, ArrayRunner, ArrayPPOLearner),
    ("fast", "dqn"): (FastDQN, ArrayRunner, ArrayDQNLearner),
    ("stock", "ppo"): (StockPPO, StockRunner, PPOLearner),
    ("stock", "dqn"): (StockDQN, StockRunner, DQNLearner),
}


def build_algorithm(job: Job, earlier: Any = None) -> Rounds:
    """Takes over the ``earlier`` Algorithm's worker processes if they suit, and else ends them."""
    runners = None
    if earlier is not None:
        same = (earlier.job.engine, earlier.job.bundles) == (job.engine, job.bundles)
        if same and earlier.job.settings.workers == job.settings.workers > 0:
            runners, earlier.env_runner_group = earlier.env_runner_group, None
        earlier.stop()
    algorithm: Rounds = _PARTS[job.engine, job.settings.algorithm][0](rllib_config(job), runners)
    return algorithm


def rllib_config(job: Job) -> Any:
    settings, params = job.settings, job.settings.params
    _, runner, learner = _PARTS[job.engine, settings.algorithm]
    config = _ppo(params) if isinstance(params, PPOParams) else _dqn(params, job.engine)
    module = PPOModule if isinstance(params, PPOParams) else DQNModule
    observations = gym.spaces.Box(-np.inf, np.inf, (job.resolved.observations.size,), np.float32)
    return (
        config.environment(
            env_config={"job": job},
            observation_space=observations,
            action_space=_action_space(job.resolved.actions),
            normalize_actions=False,
            clip_actions=False,
        )
        .env_runners(
            env_runner_cls=runner,
            num_env_runners=settings.workers,
            num_cpus_per_env_runner=job.bundles[-1]["CPU"] if len(job.bundles) > 1 else 0,
            create_local_env_runner=True,
        )
        .learners(learner_class=learner, num_gpus_per_learner=settings.resources.gpus)
        .rl_module(rl_module_spec=RLModuleSpec(module_class=module, model_config={"job": job}))
        .training(gamma=params.gamma, grad_clip=params.grad_clip, grad_clip_by="global_norm")
        .reporting(min_sample_timesteps_per_iteration=0)
        .debugging(log_sys_usage=False)
        # A lost worker rolls the trial back to its checkpoint instead.
        .fault_tolerance(restart_failed_env_runners=False)
        .update_from_dict(settings.rllib)
    )


def _ppo(params: PPOParams) -> Any:
    return PPOConfig().training(
        lambda_=params.gae_lambda,
        clip_param=params.clip_param,
        vf_loss_coeff=params.vf_loss_coeff,
        vf_clip_param=math.inf,
        use_kl_loss=False,
    )


def _dqn(params: Any, engine: str) -> Any:
    assert isinstance(params, DQNParams)
    buffer: dict[str, Any] = {"type": "EpisodeReplayBuffer", "capacity": params.buffer_size}
    if params.prioritized and engine == "stock":
        buffer |= {"type": "PrioritizedEpisodeReplayBuffer", "alpha": ALPHA, "beta": BETA}
    return DQNConfig().training(
        double_q=params.double_q,
        target_network_update_freq=params.target_update_steps,
        replay_buffer_config=buffer,
    )


def _action_space(codec: ActionCodec) -> gym.Space:
    """The codec maps these to the env's own actions."""
    if codec.kind == "box":
        return gym.spaces.Box(-1, 1, (codec.width,), np.float32)
    if codec.kind == "discrete":
        return gym.spaces.Discrete(codec.sizes[0])
    return gym.spaces.MultiDiscrete(list(codec.sizes))
