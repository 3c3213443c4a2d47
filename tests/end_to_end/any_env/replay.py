"""Plays each trial's final episodes on the raw env, with no Ray, no torch and no pickle."""

import json
import sys
from functools import reduce
from operator import getitem

import gymnasium as gym
import numpy as np
import onnxruntime
from signals import Negated, Signal

import rlsweep
from rlsweep.api import stored_policy
from rlsweep.envs.seeds import Stream, episode_seed
from rlsweep.networks.onnx_graph import input_name, to_onnx
from rlsweep.results.store import Store


def refuse_pickle(event, arguments):
    assert event != "pickle.find_class", arguments


def mean_return(env, act):
    total = 0.0
    for episode in range(30):
        observation, _ = env.reset(seed=episode_seed(0, Stream.FINAL, 0, episode))
        done = False
        while not done:
            observation, reward, done, _, _ = env.step(act(observation))
            total += reward
    return total / 30


def through_onnx(policy):
    session = onnxruntime.InferenceSession(to_onnx(policy))

    def act(raw):
        parts = policy.observations.parts
        inputs = {input_name(p): np.array([reduce(getitem, p.path, raw)], p.dtype) for p in parts}
        return session.run(["action"], inputs)[0][0, ...]

    return act


sys.addaudithook(refuse_pickle)
scores = {}
for trial in rlsweep.load("out").trials.itertuples():
    case = trial.group.rpartition("-")[0]
    if case == "beacons" or trial.status != "finished":
        continue
    env = Signal(case)
    if case == "wrappers":
        env = gym.wrappers.FrameStackObservation(Negated(env), 2)
    policy = rlsweep.load_policy("out", trial.trial)
    exported = through_onnx(stored_policy(Store("out"), trial.trial, "best")[1])
    scores[trial.trial] = {"policy": mean_return(env, policy), "onnx": mean_return(env, exported)}
assert not {"ray", "torch"} & set(sys.modules)
print(json.dumps(scores))
