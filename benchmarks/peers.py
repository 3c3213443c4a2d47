"""The reference workloads on Stable-Baselines3, on RLlib as it ships, and under plain Ray Tune.

speed.py runs each in a process of its own: ``python peers.py NAME STEPS``. The last line printed
is the result.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import harmonic_mean

import torch

LEARNING_STARTS = 1000


def sb3_ppo(steps):
    from stable_baselines3 import PPO

    return timed_rate(
        PPO("MlpPolicy", copies("CartPole-v1", 16), 1e-3, 128, 256, 4, device="cpu"), steps
    )


def sb3_dqn(steps):
    from stable_baselines3 import DQN

    model = DQN(
        "MlpPolicy",
        copies("CartPole-v1", 4),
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
    return timed_rate(model, steps, LEARNING_STARTS)


def timed_rate(model, steps, warm_up=0):
    if warm_up:
        model.learn(warm_up)
    before, started = model.num_timesteps, time.perf_counter()
    model.learn(steps - warm_up, reset_num_timesteps=not warm_up)
    return (model.num_timesteps - before) / (time.perf_counter() - started)


def copies(env, count):
    from stable_baselines3.common.env_util import make_vec_env

    return make_vec_env(env, count)


def sb3_script(steps):
    """All that a user's script would do for one row of a table."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    model = PPO("MlpPolicy", copies("CartPole-v1", 16), 1e-3, 128, 256, 4, device="cpu")
    return evaluate_policy(model.learn(steps), copies("CartPole-v1", 1), 1)[0]


def sb3_camera(steps):
    from stable_baselines3 import PPO
    from workload_envs import Camera

    return timed_rate(PPO("CnnPolicy", copies(Camera, 16), 1e-3, 32, 128, 4, device="cpu"), steps)


def sb3_sac(steps, width):
    from stable_baselines3 import SAC

    options = {"learning_starts": 500, "policy_kwargs": {"net_arch": [width] * 2}, "device": "cpu"}
    return timed_rate(SAC("MlpPolicy", "Pendulum-v1", 1e-3, **options), steps, warm_up=500)


def sb3_masks(steps):
    from sb3_contrib import MaskablePPO
    from scheduler import Scheduler

    envs = copies(lambda: Scheduler(jobs=8), 16)
    return timed_rate(MaskablePPO("MlpPolicy", envs, 1e-3, 128, 128, 10, device="cpu"), steps)


def sb3_memory(steps):
    from sb3_contrib import RecurrentPPO
    from t_maze import TMaze

    options = {"policy_kwargs": {"lstm_hidden_size": 64}, "device": "cpu"}
    model = RecurrentPPO("MlpLstmPolicy", copies(TMaze, 16), 1e-3, 128, 256, 4, **options)
    return timed_rate(model, steps)


def sb3_network(steps, name):
    import workload_networks
    from stable_baselines3 import PPO
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    class Extractor(BaseFeaturesExtractor):
        def __init__(self, space):
            module = getattr(workload_networks, name)(space)
            super().__init__(space, module(torch.zeros(1, *space.shape)).shape[1])
            self.module = module

        def forward(self, observations):
            return self.module(observations)

    options = {"policy_kwargs": {"features_extractor_class": Extractor}, "device": "cpu"}
    models = (
        PPO("MlpPolicy", copies("CartPole-v1", 16), 1e-3, 128, 256, 4, seed=seed, **options)
        for seed in range(5)
    )
    return harmonic_mean([timed_rate(model, steps) for model in models])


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
    from rlsweep.sweep.driver import workarounds

    workarounds.start_ray(os.cpu_count(), {}, workers=0)


PEERS = {
    "sb3-ppo": sb3_ppo,
    "sb3-dqn": sb3_dqn,
    "sb3-script": sb3_script,
    "sb3-camera": sb3_camera,
    "sb3-sac-64": lambda steps: sb3_sac(steps, 64),
    "sb3-sac-256": lambda steps: sb3_sac(steps, 256),
    "sb3-masks": sb3_masks,
    "sb3-memory": sb3_memory,
    "sb3-network-Dense": lambda steps: sb3_network(steps, "Dense"),
    "sb3-network-Attention": lambda steps: sb3_network(steps, "Attention"),
    "rllib-ppo": lambda steps: rllib_rate(ppo_config(), steps, warm_up=False),
    "rllib-dqn": lambda steps: rllib_rate(dqn_config(), steps, warm_up=True),
    "tune": plain_tune,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    sys.path.append(str(Path(__file__).parents[1] / "envs"))
    result = PEERS[sys.argv[1]](int(sys.argv[2]))
    print(f"\nresult {result}")
