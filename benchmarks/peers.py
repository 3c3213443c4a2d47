"""The reference workloads on Stable-Baselines3, on RLlib as it ships, and under plain Ray Tune.

speed.py runs each in a process of its own: ``python peers.py NAME STEPS``. The last line printed
is the result.
"""

import sys
import tempfile
import time

import torch

LEARNING_STARTS = 1000


def sb3_ppo(steps):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    envs = make_vec_env("CartPole-v1", 16)
    model = PPO("MlpPolicy", envs, 1e-3, n_steps=128, batch_size=256, n_epochs=4, device="cpu")
    started = time.perf_counter()
    model.learn(steps)
    return model.num_timesteps / (time.perf_counter() - started)


def sb3_dqn(steps):
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_vec_env

    model = DQN(
        "MlpPolicy",
        make_vec_env("CartPole-v1", 4),
        1e-3,
        buffer_size=50_000,
        learning_starts=LEARNING_STARTS,
        batch_size=64,
        train_freq=1,
        gradient_steps=1,
        target_update_interval=500,
        exploration_fraction=1.0,
        device="cpu",
    )
    model.learn(LEARNING_STARTS)
    started = time.perf_counter()
    model.learn(steps - LEARNING_STARTS, reset_num_timesteps=False)
    return (model.num_timesteps - LEARNING_STARTS) / (time.perf_counter() - started)


def ppo_config():
    from ray.rllib.algorithms.ppo import PPOConfig

    return (
        PPOConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
        .training(train_batch_size_per_learner=2048, minibatch_size=256, num_epochs=4, lr=1e-3)
        .rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": False})
    )


def dqn_config():
    from ray.rllib.algorithms.dqn import DQNConfig

    return (
        DQNConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=4, rollout_fragment_length=1)
        .training(
            train_batch_size_per_learner=64,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 50_000},
            num_steps_sampled_before_learning_starts=LEARNING_STARTS,
            target_network_update_freq=500,
            lr=1e-3,
            double_q=False,
            dueling=False,
        )
        .rl_module(model_config={"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"})
    )


def rllib_rate(config, steps, warm_up):
    def iterate():
        return algorithm.train()["env_runners"]["num_env_steps_sampled_lifetime"]

    start_ray()
    algorithm = config.build_algo()
    first = done = iterate() if warm_up else 0
    started = time.perf_counter()
    while done < steps:
        done = iterate()
    return (done - first) / (time.perf_counter() - started)


def plain_tune(trials):
    from ray import tune

    start_ray()
    config = ppo_config().debugging(seed=tune.grid_search(list(range(trials))))
    with tempfile.TemporaryDirectory() as folder:
        run = tune.RunConfig(stop={"training_iteration": 1}, storage_path=folder, verbose=0)
        results = tune.Tuner("PPO", param_space=config, run_config=run).fit()
    return len(results) - results.num_errors


def start_ray():
    import ray

    ray.init(address="local", include_dashboard=False)


PEERS = {
    "sb3-ppo": sb3_ppo,
    "sb3-dqn": sb3_dqn,
    "rllib-ppo": lambda steps: rllib_rate(ppo_config(), steps, warm_up=False),
    "rllib-dqn": lambda steps: rllib_rate(dqn_config(), steps, warm_up=True),
    "tune": plain_tune,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    result = PEERS[sys.argv[1]](int(sys.argv[2]))
    print(f"\nresult {result}")
