"""Cloning demonstrations: the policy is fitted to their actions, and the critics to their returns.

On-policy, a limit on each update's KL then keeps it near. Off-policy, a ``Rehearsal`` does.
"""

import math
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.utils.torch_utils import convert_to_torch_tensor

from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.base import DivergedError
from rlsweep.algorithms.cloning import SPREAD, cloning_losses
from rlsweep.algorithms.learner import Tensors
from rlsweep.sampling.rollout import Rollout

_ROWS, _CAMERA_ROWS = 128, 32
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 20, 300, 1500
_LR, _DEEP_LR = 5e-3, 1e-3


def clone(agent: Agent, demonstrations: Rollout) -> None:
    """``demonstrations`` are whole episodes of one env, end to end."""
    learner: Any = agent.learner
    task, module, rows = agent.task, learner.network, demonstrations.observations[:-1, 0]
    actions = demonstrations.actions[:, 0]
    episodes = np.split(np.arange(len(rows)), [e.t + 1 for e in demonstrations.endings[:-1]])
    rewards = _scaled_rewards(agent, demonstrations)
    returns = discounted_returns(demonstrations, rewards, task.params.gamma)
    if agent.normalizer:
        for chunk in task.observations.chunks(len(rows)):
            agent.normalizer.add(task.observations.vector(rows[chunk]))
    # About one other choice in an episode: most still go well, and RL has something to compare.
    smoothing = float(np.clip(len(episodes) / len(rows), 0.02, 0.1))
    if getattr(module, "log_std", None) is not None:
        module.log_std.data.clamp_(max=math.log(SPREAD))

    adam, lr = cloning_adam(module), _DEEP_LR if task.observations.cameras or task.network else _LR
    size, memory = cloning_rows(agent), task.params.memory_size
    steps = int(np.clip(_EPOCHS * len(rows) // _ROWS, _FEWEST_STEPS, _MOST_STEPS))
    for step in range(steps):
        more: dict[str, np.ndarray] = {}
        if memory:
            drawn, more["starts"] = _whole_episodes(agent.rng, episodes, size)
            more["states"] = np.zeros((len(drawn), 2 * memory), np.float32)
        else:
            drawn = agent.rng.integers(len(rows), size=size)
        if task.params.replay_size and task.actions.continuous:
            more["other_actions"] = agent.rng.uniform(-1, 1, actions[drawn].shape).astype("f")
        batch = cloning_batch(agent, rows[drawn], actions[drawn], returns=returns[drawn], **more)
        acting, valuing = cloning_losses(module, batch, smoothing)
        descend(adam, acting + valuing, lr * min(1, 2 - 2 * step / steps))
    for online, target in module.target_pairs():
        target.load_state_dict(online.state_dict())


def discounted_returns(demonstrations: Rollout, rewards: np.ndarray, gamma: float) -> np.ndarray:
    """An episode that was truncated is taken to go on paying as its second half did."""
    returns, start = np.zeros(len(rewards), np.float32), 0
    for ending in demonstrations.endings:
        stop = ending.t + 1
        horizon = 1 / (1 - gamma) if gamma < 1 else stop - start
        total = 0.0 if ending.terminated else rewards[(start + stop) // 2 : stop].mean() * horizon
        for t in range(ending.t, start - 1, -1):
            returns[t] = total = rewards[t] + gamma * total
        start = stop
    return returns


def _scaled_rewards(agent: Agent, demonstrations: Rollout) -> np.ndarray:
    """The reward scaler takes them in first."""
    rewards, scaler = demonstrations.rewards[:, 0], agent.reward_scaler
    if scaler is None:
        return rewards
    # As the first env's steps. They end with an episode, so they leave it no running return.
    idle: list[list[Any]] = [[]] * (agent.task.batch.num_envs - 1)
    scaler.observe([rewards.tolist(), *idle], [*demonstrations.dones_by_env(), *idle])
    return scaler.scaled(rewards)


def _whole_episodes(
    rng: np.random.Generator, episodes: list[np.ndarray], size: int
) -> tuple[np.ndarray, np.ndarray]:
    """At least ``size`` rows, and which of them begin an episode."""
    drawn: list[np.ndarray] = []
    while sum(map(len, drawn)) < size:
        drawn.append(episodes[rng.integers(len(episodes))])
    return np.concatenate(drawn), np.concatenate([rows == rows[0] for rows in drawn])


def cloning_rows(agent: Agent) -> int:
    return _CAMERA_ROWS if agent.task.observations.cameras else _ROWS


def cloning_batch(
    agent: Agent, rows: np.ndarray, actions: np.ndarray, **more: np.ndarray
) -> Tensors:
    learner: Any = agent.learner
    codec = agent.task.observations
    columns = {Columns.OBS: agent.inputs(rows), Columns.ACTIONS: actions.reshape(len(rows), -1)}
    masks = {"mask": codec.masks(rows)} if codec.mask_size else {}
    return convert_to_torch_tensor(columns | masks | more, learner.device)


def cloning_adam(module: Any) -> torch.optim.Adam:
    """Apart from RL's. It changes the weights in place, where the NumPy step sees them too."""
    parameters = [parameter for group in module.trained().values() for parameter in group]
    return torch.optim.Adam(parameters, eps=1e-5, foreach=True)


def descend(adam: torch.optim.Adam, loss: torch.Tensor, lr: float) -> None:
    if not math.isfinite(loss.item()):
        raise DivergedError
    adam.param_groups[0]["lr"] = lr
    adam.zero_grad()
    loss.backward()
    adam.step()
