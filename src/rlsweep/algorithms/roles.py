"""An Agent for each role, which the round loop sees as one."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from statistics import fmean
from typing import Any, cast

import numpy as np

from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.base import Task
from rlsweep.envs.seeds import Stream, episode_seed
from rlsweep.envs.spaces import Padding
from rlsweep.networks.multi_policy import MultiPolicy
from rlsweep.networks.policy import NumpyPolicy, Policy
from rlsweep.sampling.rollout import Rollout


class RoleAgents:
    """Each learns from its own role's steps, however many of them a round has.

    Schedules follow the trial's env steps, which count the steps of all the roles.
    """

    def __init__(self, agent_class: type[Agent], task: Task, padding: Padding) -> None:
        self.task, self._padding = task, padding
        self.agents = {
            role.name: agent_class(_role_task(task, padding, index))
            for index, role in enumerate(padding.roles)
        }

    @property
    def gradient_steps(self) -> int:
        return sum(agent.gradient_steps for agent in self.agents.values())

    def policy(self, env_steps: int) -> Policy:
        policies = {name: cast(NumpyPolicy, a.policy(env_steps)) for name, a in self.agents.items()}
        members = {role.name: role.agents for role in self._padding.roles}
        return MultiPolicy(policies, members, self._padding.agents)

    def noise(self, policy: Policy) -> np.ndarray:
        """It has only a round's shape, since an env with many agents draws its own."""
        return np.empty((self.task.batch.steps_per_env, self.task.batch.num_envs, 0))

    def learn(self, rollout: Rollout, round_start: int) -> None:
        assert rollout.agents is not None
        padding = self._padding
        roles = padding.role_of[rollout.agents]
        for index, agent in enumerate(self.agents.values()):
            if (is_own := roles == index).any():
                agent.learn(_unpadded(rollout.only(is_own), padding, index), round_start)

    def losses(self) -> dict[str, float]:
        """Each figure's mean over the roles, and each role's own as ``figure.ROLE``."""
        own, by_figure = {}, defaultdict(list)
        for role, agent in self.agents.items():
            for figure, value in agent.losses().items():
                own[f"{figure}.{role}"] = value
                by_figure[figure].append(value)
        return {figure: fmean(values) for figure, values in by_figure.items()} | own

    def episode_lost(self, env_index: int) -> None:
        """No role has an open trajectory: ``Rollout.only`` cuts them all at the round's end."""

    def set_lesson(self, attributes: Mapping[str, Any]) -> None:
        for agent in self.agents.values():
            agent.set_lesson(attributes)

    def close(self) -> None:
        for agent in self.agents.values():
            agent.close()

    def get_state(self) -> dict[str, Any]:
        return {"roles": [agent.get_state() for agent in self.agents.values()]}

    def set_state(self, state: dict[str, Any]) -> None:
        for agent, own in zip(self.agents.values(), state["roles"], strict=True):
            agent.set_state(own)


def role_agents(agent: Agent | RoleAgents) -> list[Agent]:
    return list(agent.agents.values()) if isinstance(agent, RoleAgents) else [agent]


def _role_task(task: Task, padding: Padding, index: int) -> Task:
    role, updates = padding.roles[index], task.batch.gradient_steps_per_round
    if task.params.replay_size:  # These follow the trial's env steps, and not the role's own.
        updates *= Fraction(len(role.agents), len(padding.agents))
    return replace(
        task,
        batch=replace(task.batch, num_envs=1, gradient_steps_per_round=updates),
        observations=role.observations,
        actions=role.actions,
        seed=episode_seed(task.seed, Stream.WEIGHTS, index, 0),
    )


def _unpadded(rollout: Rollout, padding: Padding, index: int) -> Rollout:
    codec = padding.roles[index].actions
    actions = rollout.actions[..., 0 if codec.kind == "discrete" else slice(codec.width)]
    return rollout._replace(
        endings=[
            ending._replace(observation=padding.obs(index, ending.observation))
            for ending in rollout.endings
        ],
        observations=np.ascontiguousarray(padding.obs(index, rollout.observations)),
        actions=actions.astype(np.float32 if codec.kind in ("box", "mixed") else np.int64),
    )
