"""Stable-Baselines3 with the RL Baselines3 Zoo's tuned settings, from its hyperparams folder.

defaults.py runs ``python zoo.py TASK SEED STEPS EVERY EPISODES``. Each evaluation prints the time
and the mean return, and training stops at the Zoo's score.
"""

import sys
import time

from tasks import TASKS


def falling(start):
    return lambda remaining: remaining * start


WIDE = {"policy_kwargs": {"net_arch": [256, 256]}}
_ACROBOT_AND_LANDER = WIDE | {
    "learning_rate": 6.3e-4,
    "batch_size": 128,
    "buffer_size": 50_000,
    "learning_starts": 0,
    "target_update_interval": 250,
    "train_freq": 4,
    "gradient_steps": -1,
    "exploration_fraction": 0.12,
    "exploration_final_eps": 0.1,
}
# Values that are Stable-Baselines3's defaults are left out.
TUNED = {
    "cartpole-ppo": {
        "n_envs": 8,
        "n_steps": 32,
        "batch_size": 256,
        "gae_lambda": 0.8,
        "gamma": 0.98,
        "n_epochs": 20,
        "learning_rate": falling(1e-3),
        "clip_range": falling(0.2),
    },
    "cartpole-dqn": WIDE
    | {
        "learning_rate": 2.3e-3,
        "batch_size": 64,
        "buffer_size": 100_000,
        "learning_starts": 1000,
        "target_update_interval": 10,
        "train_freq": 256,
        "gradient_steps": 128,
        "exploration_fraction": 0.16,
        "exploration_final_eps": 0.04,
    },
    "pendulum-ppo": {
        "n_envs": 4,
        "n_steps": 1024,
        "gamma": 0.9,
        "learning_rate": 1e-3,
        "use_sde": True,
        "sde_sample_freq": 4,
    },
    "pendulum-sac": {"learning_rate": 1e-3},
    "continuous-car-ppo": {
        "normalize": True,
        "batch_size": 256,
        "n_steps": 8,
        "gamma": 0.9999,
        "learning_rate": 7.77e-5,
        "ent_coef": 0.00429,
        "clip_range": 0.1,
        "gae_lambda": 0.9,
        "max_grad_norm": 5,
        "vf_coef": 0.19,
        "use_sde": True,
        "policy_kwargs": {"log_std_init": -3.29, "ortho_init": False},
    },
    "mountain-car-dqn": WIDE
    | {
        "learning_rate": 4e-3,
        "batch_size": 128,
        "buffer_size": 10_000,
        "learning_starts": 1000,
        "gamma": 0.98,
        "target_update_interval": 600,
        "train_freq": 16,
        "gradient_steps": 8,
        "exploration_fraction": 0.2,
        "exploration_final_eps": 0.07,
    },
    "mountain-car-ppo": {
        "normalize": True,
        "n_envs": 16,
        "n_steps": 16,
        "gae_lambda": 0.98,
        "n_epochs": 4,
    },
    "acrobot-dqn": _ACROBOT_AND_LANDER,
    "lunar-lander-dqn": _ACROBOT_AND_LANDER,
}


def train(name, seed, steps, every, episodes):
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    task, settings = TASKS[name], dict(TUNED[name])
    env = make_vec_env(task.env, settings.pop("n_envs", 1), seed)
    # Side by side, which is its quickest way to evaluate.
    scorer = make_vec_env(task.env, episodes, seed + 1_000_000)
    if settings.pop("normalize", False):
        env = VecNormalize(env, gamma=settings.get("gamma", 0.99))
        scorer = VecNormalize(scorer, training=False, norm_reward=False)
        scorer.obs_rms = env.obs_rms
    algorithm = getattr(stable_baselines3, task.algorithm.upper())
    model = algorithm("MlpPolicy", env, seed=seed, device="cpu", **settings)

    def goes_on(*_):
        if model.num_timesteps % every >= env.num_envs:
            return True
        score = evaluate_policy(model, scorer, episodes)[0]
        print(time.time(), score, flush=True)
        return score < task.score

    model.learn(steps, goes_on)
    print(time.time(), "nan")


if __name__ == "__main__":
    train(sys.argv[1], *map(int, sys.argv[2:]))
