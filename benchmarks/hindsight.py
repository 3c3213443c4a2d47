"""Goal envs, beside Stable-Baselines3: ``python benchmarks/hindsight.py [TASK ...]``.

We set only the env and the steps. Stable-Baselines3 has SAC with hindsight, and the settings of the
RL Baselines3 Zoo's her.yml. A seed's time is the CPU time of a whole process on one thread: it
starts, trains, and plays the last policy greedily.

It needs the ``bench`` extra. FetchReach needs MuJoCo 3.3 too, which can stand beside a newer one:
``pip install --no-deps --target DIR 'mujoco==3.3.*' etils importlib_resources zipp``, with DIR on
PYTHONPATH.
"""

import argparse
import os
import resource
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from harness import measured, verdict


class Task(NamedTuple):
    package: str
    env: str
    steps: int
    tuned: dict
    normalize: bool = False


TASKS = {
    "fetch-reach": Task(
        "gymnasium_robotics", "FetchReach-v4", 20_000, {"learning_starts": 1000}, normalize=True
    ),
    # Its buffer gives nothing before an episode has ended, which may take 500 steps.
    "parking": Task(
        "highway_env",
        "parking-v0",
        100_000,
        {"learning_starts": 501, "policy_kwargs": {"net_arch": [256] * 3}},
    ),
}
TASKS["quick-parking"] = TASKS["parking"]._replace(package="quick_parking")
GAMMA = 0.95


def ours(task, seed, episodes):
    evaluation = {"every": task.steps, "episodes": 1, "final_episodes": episodes, "greedy": True}
    beside = Path(__file__).with_name(f"{task.package}.py")
    package = str(beside) if beside.exists() else task.package
    experiment = {"imports": [package], "env": task.env, "steps": task.steps}
    with measured(experiment | {"seeds": [seed], "evaluation": evaluation}, "--in-process") as run:
        return run.results.trials["success_rate"].item()


def sb3(task, seed, episodes):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(train_sb3, task, seed, episodes).result()


def train_sb3(task, seed, episodes):
    import gymnasium as gym
    import torch
    from stable_baselines3 import SAC, HerReplayBuffer
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1)
    import_module(task.package)
    env = DummyVecEnv([lambda: gym.make(task.env)])
    env = VecNormalize(env, gamma=GAMMA) if task.normalize else env
    shared = {"gamma": GAMMA, "learning_rate": 1e-3, "replay_buffer_class": HerReplayBuffer}
    model = SAC("MultiInputPolicy", env, seed=seed, device="cpu", **shared, **task.tuned)
    model.learn(task.steps)

    scorer, successes = gym.make(task.env), []
    for episode in range(episodes):
        (observation, info), ends = scorer.reset(seed=1_000_000 * (seed + 1) + episode), []
        while not any(ends):
            seen = env.normalize_obs(observation) if task.normalize else observation
            observation, _, *ends, info = scorer.step(model.predict(seen, deterministic=True)[0])
        successes.append(bool(info["is_success"]))
    return fmean(successes)


SIDES = {"ours": ours, "sb3": sb3}


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def means(name, task, side, seeds, episodes):
    """The success rate and the CPU seconds. Each seed is printed as it ends."""
    rates, seconds = [], []
    for seed in seeds:
        before = children_cpu_s()
        rates.append(SIDES[side](task, seed, episodes))
        seconds.append(children_cpu_s() - before)
        print(f"{name}, {side}, seed {seed}: {rates[-1]:.0%} in {seconds[-1]:.0f} s", flush=True)
    print(f"{name}, {side}, mean: {fmean(rates):.1%} in {fmean(seconds):.0f} s", flush=True)
    return fmean(rates), fmean(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=" or ".join(TASKS))
    parser.add_argument("--side", choices=SIDES, help="by default both")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), metavar="SEED")
    parser.add_argument("--steps", type=int, help="in place of the task's own")
    parser.add_argument("--episodes", type=int, default=100, help="that score the last policy")
    given = parser.parse_args()
    if unknown := set(given.tasks) - set(TASKS):
        parser.error(f"no task {', '.join(unknown)}. Choose from {', '.join(TASKS)}.")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    for name in given.tasks or TASKS:
        task = TASKS[name]._replace(steps=given.steps or TASKS[name].steps)
        sides = [given.side] if given.side else SIDES
        found = [means(name, task, side, given.seeds, given.episodes) for side in sides]
        if not given.side:
            (rate, seconds), (their_rate, their_seconds) = found
            share = seconds / their_seconds
            measure = f"{rate:.1%} against {their_rate:.1%}, in {share:.0%} of the time"
            verdict(name, measure, "as much, in half", rate >= their_rate and share <= 0.5)


if __name__ == "__main__":
    main()
