"""A policy and a Learner are known only by their protocols, and an algorithm only by its entry."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from jobs import make_job

import rlsweep
from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.ppo.learner import PPOLearner
from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.envs.seeds import Stream
from rlsweep.networks.policy import Decision


class Recall(gym.Env):
    """It shows a sign, and ``delay`` blank steps later pays 1 for the action that matches it."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, delay=0):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.t = self.np_random.choice([-1, 1]), 0
        return np.float32([self.sign]), {}

    def step(self, action):
        self.t += 1
        done = self.t > self.delay
        return np.float32([0]), float(done and action == (self.sign > 0)), done, False, {}


def recall_rate(trainer, folder, steps, delay=0, **params):
    params = {"steps_per_round": 128, "num_epochs": 4, "lr": 0.01, "hiddens": [8], **params}
    settings = {"env": Recall, "env_config": {"delay": delay}, "algorithm": "ppo", "params": params}
    engine = trainer.build(make_job(folder, settings))
    engine.start(None)
    while engine.env_steps < steps:
        engine.run_round()
    scores = engine.score(engine.policy(), Stream.FINAL, range(40))
    return np.mean([score["episode_return"] for score in scores])


class TorchPolicy:
    greedy, has_memory, has_log_probs = True, False, False

    def __init__(self, task, module):
        self.observations, self.actions, self.module = task.observations, task.actions, module

    def initial_state(self, count):
        return None

    def noise(self, rng, *shape):
        return rng.gumbel(size=(*shape, self.actions.outputs))

    def act(self, rows, noise=None, state=None):
        logits = self.module(torch.tensor(self.observations.vector(rows))).detach().numpy()
        return Decision((logits if noise is None else logits + noise).argmax(1), logits, None)

    def log_probs(self, steps, actions):
        return None


class ReinforceLearner:
    """Nothing of RLlib's or of our networks. Its first policy always takes action 0."""

    def __init__(self, task):
        self.task, self.module = task, torch.nn.Linear(1, 2, bias=False)
        torch.nn.init.zeros_(self.module.weight)
        self.optimizer = torch.optim.SGD(self.module.parameters(), lr=1)

    @classmethod
    def from_task(cls, task):
        return cls(task)

    def policy(self, env_steps, normalizer, pretrained):
        return TorchPolicy(self.task, self.module)

    def begin_round(self, round_start, env_steps):
        self.optimizer.zero_grad()

    def learn(self, observations, actions, rewards):
        log_probs = torch.distributions.Categorical(logits=self.module(observations)).log_prob
        (-log_probs(actions) * rewards).mean().backward()
        self.optimizer.step()


class ReinforceAgent(Agent):
    learner_class = ReinforceLearner

    def update(self, rollout):
        columns = rollout.observations[:-1], rollout.actions, rollout.rewards
        self.learner.learn(*map(torch.tensor, columns))


@pytest.mark.parametrize(("steps", "learns"), [(0, False), (256, True)])
def test_a_torch_policy_and_its_own_learner_train(trainer, tmp_path, monkeypatch, steps, learns):
    entry = replace(ALGORITHMS["ppo"], agent=f"{__name__}:ReinforceAgent")
    monkeypatch.setitem(ALGORITHMS, "ppo", entry)
    assert (recall_rate(trainer, tmp_path, steps) == 1) == learns
    assert isinstance(trainer.engine.policy(), TorchPolicy)


def test_a_learner_needs_no_numpy_step(trainer, tmp_path, monkeypatch):
    monkeypatch.setattr(PPOLearner, "numpy_step_class", None)
    assert recall_rate(trainer, tmp_path, 512) == 1
    agent = trainer.engine.agent
    assert not agent.task.autograd and agent.learner.numpy_step is None
    assert agent.get_state()["losses"]["grad_norm"] > 0


@pytest.mark.parametrize(("lstm_size", "low", "high"), [(8, 1, 1), (None, 0, 0.75)])
def test_only_an_lstm_learns_to_remember(trainer, tmp_path, lstm_size, low, high):
    assert low <= recall_rate(trainer, tmp_path, 1536, delay=2, lstm_size=lstm_size) <= high


def names_in(path):
    """The algorithms that a file's code names, as a string or in an import. Prose may."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value.lower()
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module or "").split(".")
            yield from (alias.name.lower() for alias in node.names)


@pytest.mark.slow
def test_an_algorithm_is_named_only_in_its_folder_and_the_registry():
    root = Path(rlsweep.__file__).parent
    found = {
        f"{path.relative_to(root)}: {name}"
        for path in root.rglob("*.py")
        if path != root / "algorithms" / "registry.py"
        # Its folder, or its file in the stock engine.
        and not {path.parent.name, path.stem} & set(ALGORITHMS)
        for name in names_in(path)
        if name in ALGORITHMS or (name == "replayparams" and "algorithms" not in path.parts)
    }
    assert not found


def test_nothing_guesses_the_algorithm_from_its_params():
    guess = re.compile(r"""(get|has)attr\([\w.]*params, ["']""")
    files = Path(rlsweep.__file__).parent.rglob("*.py")
    assert not [path.name for path in files if guess.search(path.read_text())]
