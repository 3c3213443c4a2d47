"""Each path really learns."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from jobs import make_job

DUNGEON = {"env": "Dungeon-v0", "imports": str(Path(__file__).parents[2] / "envs" / "dungeon.py")}


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_the_defaults_solve_cartpole(trainer, tmp_path, algorithm):
    job = make_job(
        tmp_path, {"algorithm": algorithm, "steps": "100k", "evaluation": {"every": "100k"}}
    )
    assert trainer.train(job).summary.final_return >= 475


@pytest.mark.parametrize(
    ("engine", "autograd"), [pytest.param("stock", False, marks=pytest.mark.ray), ("fast", True)]
)
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_rllibs_own_learner_finds_the_dungeons_goal(trainer, tmp_path, algorithm, engine, autograd):
    params = {
        "ppo": {"steps_per_round": 256, "minibatch_size": 64, "num_epochs": 4, "lr": 3e-3},
        "dqn": {"updates_per_step": 0.15, "minibatch_size": 32, "gamma": 0.7, "lr": 3e-3},
    }[algorithm]
    settings = DUNGEON | {"env_config": {"n": 2}, "steps": 2500, "engine": engine, "params": params}
    summary = trainer.train(
        make_job(tmp_path, settings | {"algorithm": algorithm}, autograd=autograd)
    ).summary
    assert summary.outcomes == {"goal": 1.0}


class Approach(gym.Env):
    """A push costs now and pays only on the next steps, so it takes the discount to learn it."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.choice([-1.0, 1.0]), 0
        return np.float32([self.x]), {}

    def step(self, action):
        reward = -abs(self.x) - 0.05 * float(action[0]) ** 2
        self.x, self.t = self.x + 0.25 * float(action[0]), self.t + 1
        return np.float32([self.x]), reward, False, self.t == 12, {}


@pytest.mark.parametrize(("gamma", "low", "high"), [(0.9, -3.5, 0), (0, -30, -7)])
def test_continuous_control_needs_the_discount(trainer, tmp_path, gamma, low, high):
    """Going straight to 0 returns -2.7, and standing still -12."""
    params = {"gamma": gamma, "steps_per_round": 512, "lr": 3e-3, "num_epochs": 4}
    params["noise_correlation"] = 0  # Or an action would share in the credit of those before it.
    settings = {"env": Approach, "algorithm": "ppo", "steps": "12k", "params": params}
    assert low < trainer.train(make_job(tmp_path, settings)).summary.final_return < high
