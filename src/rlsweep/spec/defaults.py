"""What an experiment gets where it is silent. None of it depends on ``workers`` or ``steps``.

A results folder stores the defaults that it began with, so a change here spares existing sweeps.
"""

from typing import Any

DEFAULTS: dict[str, dict[str, Any]] = {
    "ppo": {
        "num_envs": 16,
        "params": {
            "steps_per_round": 2048,
            "minibatch_size": 128,
            "lr": 1e-3,
            "gamma": 0.99,
            "grad_clip": 0.5,
            "hiddens": [64, 64],
            "activation": "tanh",
            "normalize_observations": True,
            "num_epochs": 10,
            "gae_lambda": 0.95,
            "clip_param": 0.2,
            "entropy_coeff": 0.0,
            "vf_loss_coeff": 0.5,
            "normalize_rewards": True,
        },
    },
    "dqn": {
        "num_envs": 16,
        "params": {
            "steps_per_round": 64,
            "minibatch_size": 128,
            "lr": [[0, 4e-3], [30_000, 4e-3], [100_000, 5e-4]],
            "gamma": 0.99,
            "grad_clip": 10.0,
            "hiddens": [64, 64],
            "activation": "relu",
            "normalize_observations": False,
            "updates_per_step": 0.125,
            "buffer_size": 100_000,
            "learning_starts": 1000,
            "target_update_steps": 500,
            "epsilon": [[0, 1.0], [10_000, 0.05]],
            "double_q": True,
            "dueling": True,
            "n_step": 10,
            "prioritized": False,
        },
    },
}
