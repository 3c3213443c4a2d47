import importlib
import pickle
import shutil
import sys
from contextlib import closing
from functools import partial
from textwrap import dedent

import numpy as np
import pytest
from gymnasium import spaces

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream
from rlsweep.envs.spaces import ActionCodec
from rlsweep.errors import InputError
from rlsweep.evaluation import scoring
from rlsweep.evaluation.baselines import RANDOM
from rlsweep.evaluation.baselines.actions import IllegalActionError, legal_action
from rlsweep.evaluation.baselines.copies import OwnRandomState
from rlsweep.evaluation.baselines.sources import load_baseline
from rlsweep.evaluation.scoring import score
from rlsweep.networks.description import Dense, Network
from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.networks.policy import NumpyPolicy, Stochastic

ENVS = """
import random, gymnasium as gym, numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

class Shop(gym.Env):
    '''Pays what is ordered. It hands out its own state, and draws from the global generator.'''
    observation_space = spaces.Dict(day=spaces.Discrete(5), stock=spaces.Box(0, 999, (1,), int))
    action_space = spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.state, self.info = {"day": 0, "stock": np.array([7])}, {"prices": [2]}
        return self.state, self.info

    def action_masks(self):
        return np.array([True, True, True, self.state["day"] != 2])

    def step(self, action):
        import late
        assert type(action) is int and self.info["prices"] == [late.PRICE]
        self.state["day"] += 1
        self.state["stock"] += int(abs(np.random.normal(0, 30))) + random.randrange(30)
        return self.state, float(action), self.state["day"] == 4, False, self.info

class Valve(gym.Env):
    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Box(-0.3, 1, (1,))

    def reset(self, seed=None, options=None):
        return np.full(2, 0.5, np.float32), {}

    def step(self, action):
        return np.zeros(2, np.float32), float(action[0]), True, False, {}

class Pair(ParallelEnv):
    metadata, possible_agents = {}, ["a", "b"]
    observation_space = lambda self, agent: spaces.Discrete(4)
    action_space = lambda self, agent: spaces.Discrete(9)

    def reset(self, seed=None, options=None):
        self.agents, self.t = ["a", "b"], 0
        return dict(a=0, b=0), dict(a={}, b={})

    def step(self, actions):
        self.t += 1
        self.agents = self.agents if self.t < 3 else []
        each = lambda value: dict(a=value, b=value)
        return each(self.t), actions, each(self.t == 3), each(False), each({})
"""
COUNTERS = {
    "global": "n = 0\ndef rule(obs):\n    global n\n    n += 1\n    return n",
    "default": "def rule(obs, seen=[]):\n    seen.append(obs)\n    return len(seen)",
    "class": "class rule:\n    seen = []\n    def __call__(self, obs):\n"
    "        self.seen.append(obs)\n        return len(self.seen)",
    "instance with a lock": "import threading\nclass Rule:\n    def __init__(self):\n"
    "        self.n, self.lock = 0, threading.Lock()\n    def __call__(self, obs):\n"
    "        self.n += 1\n        return self.n\nrule = Rule()",
}
DRAWS = {
    "numpy": "def rule(obs): return np.random.randint(3)",
    "random": "from random import randrange\ndef rule(obs): return randrange(3)",
    "module's": "rng = np.random.default_rng()\ndef rule(obs): return rng.integers(3)",
    "given": "def rule(obs, rng): return rng.integers(3)",
    "space": "def rule(obs, action_space, mask): return action_space.sample(mask.astype(np.int8))",
    "instance's": "class rule:\n    def __init__(self): self.rng = np.random.default_rng()\n"
    "    def __call__(self, obs): return self.rng.integers(3)",
}


@pytest.fixture(scope="module")
def envs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("envs")
    (folder / "shops.py").write_text(ENVS)
    (folder / "late.py").write_text("PRICE = 2")
    found = {}

    def get(name, *wrappers):
        if (key := repr((name, wrappers))) not in found:
            found[key] = resolve(EnvRequest(f"shops.py:{name}", folder, wrappers=wrappers))
        return found[key]

    return get


@pytest.fixture
def rule(tmp_path):
    def load(code, folder=tmp_path):
        (folder / "rules.py").write_text("import numpy as np\n" + dedent(code))
        return load_baseline("mine", "rules.py:rule", folder, "exp.yaml:3")

    return load


def played(baseline, resolved, episodes=range(3), **options):
    with closing(SeededEnv(resolved, 0, Stream.FINAL, 0)) as env:
        return pickle.loads(pickle.dumps(baseline)).score(env, episodes, **options)


def returns(*arguments):
    return [row["episode_return"] for row in played(*arguments)]


def test_a_rule_gets_the_envs_own_values_and_cannot_spoil_them(rule, envs):
    vandal = rule("""
        def rule(obs, info, mask):
            assert type(obs["day"]) is int and obs["stock"].dtype == int and obs["stock"] >= 7
            obs["day"], obs["stock"][:], info["prices"][:] = 0, 0, []
            return float(np.flatnonzero(mask)[-1])
    """)
    assert returns(vandal, envs("Shop")) == [3 + 3 + 2 + 3] * 3


@pytest.mark.parametrize("name", COUNTERS)
def test_state_lasts_one_episode_and_belongs_to_one_agent(rule, envs, name):
    assert returns(rule(COUNTERS[name]), envs("Pair")) == [1 + 2 + 3] * 3


@pytest.mark.parametrize("name", DRAWS)
def test_a_rule_that_draws_repeats_itself_and_leaves_the_episodes_alone(rule, envs, name):
    baseline, env = rule(DRAWS[name]), envs("Shop")
    rows = played(baseline, env, range(6))
    assert rows[3:] == played(baseline, env, range(3, 6))
    assert len({row["episode_return"] for row in rows}) > 1
    at_random = played(RANDOM, env, range(6))
    assert [row["trajectory"] for row in rows] == [row["trajectory"] for row in at_random]


def test_generators_are_swapped_only_once_something_draws(rule, envs, monkeypatch):
    swaps, in_use = [], OwnRandomState.in_use
    monkeypatch.setattr(OwnRandomState, "in_use", lambda own: swaps.append(1) or in_use(own))
    assert returns(rule("def rule(obs): return 1"), envs("Valve")) == [1] * 3 and not swaps
    at_times = rule("def rule(obs, rng): return np.random.rand() if rng.random() < 0.3 else 1")
    quick = returns(at_times, envs("Valve"), range(12))
    assert 0 < len(swaps) < 12 and len(set(quick)) > 2
    monkeypatch.setattr(scoring, "_has_drawn", lambda seed: True)
    assert returns(at_times, envs("Valve"), range(12)) == quick


def test_a_saved_policy_scores_as_the_agent_did(envs, tmp_path):
    env = envs("Shop")
    layer = Dense(np.zeros((4, env.observations.size), np.float32), np.zeros(4, np.float32))
    policy = NumpyPolicy(
        Network(env.observations, (layer,), "tanh"), Stochastic(env.actions), False
    )
    LoadedPolicy(policy).save(tmp_path / "policy.zip")
    with closing(SeededEnv(env, 0, Stream.FINAL, 0)) as seeded:
        rows = score(policy, seeded, range(3), sample=True)
    for source in ("policy.zip", LoadedPolicy(policy)):
        old = load_baseline("old", source, tmp_path, "")
        assert played(old, env) == rows
    with pytest.raises(InputError, match=r"old .* does not fit this env"):
        played(old, envs("Valve"))


def test_a_rule_acts_beneath_the_wrappers_but_their_rewards_count(rule, envs):
    wrapped = envs(
        "Valve",
        ("FrameStackObservation", {"stack_size": 3}),
        ("RescaleAction", {"min_action": np.float32(10), "max_action": np.float32(20)}),
        ("ClipReward", {"min_reward": 0.0, "max_reward": 0.25}),
    )
    assert returns(rule("def rule(obs): return obs.sum() / 8"), wrapped) == [0.125] * 3
    assert returns(rule("def rule(obs): return 1"), wrapped) == [0.25] * 3


def test_a_continuous_action_arrives_exactly(rule, envs):
    assert returns(rule("def rule(obs): return 0"), envs("Valve")) == [0.0] * 3


def test_callables_from_python_are_left_as_they_were(envs, tmp_path):
    class Counter:
        n = 0

        def __call__(self, obs, step=1):
            self.n += step
            return self.n

    counter, method = Counter(), Counter.__call__
    sources = [Counter, counter, partial(counter, step=2), lambda obs, agent: agent == "a"]
    baselines = [load_baseline("mine", source, tmp_path, "") for source in sources]
    assert [returns(each, envs("Pair"))[-1] for each in baselines] == [6, 6, 12, 1.5]
    assert len({each.identity for each in baselines}) == 4
    assert counter.n == 0 and Counter.__call__ is method


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def rule(o):\n    return 1 // (1 - o['day'])", r"0, step 2: ZeroDiv.*\n.*rules.py:3"),
        ("def rule(o):\n    return 3", r"played 3 in episode 0, step 3.*only 0, 1, 2.*\n.*py:3"),
        ("def rule(o):\n    return 4", r"from 0 to 3.*\n.*Discrete\(4\), at .*rules.py:3"),
        ("def rule(o): pass", "played None .* not a number"),
        ("def rule(o): raise SystemExit", "raised an error .* SystemExit"),
        ("def rule(o):\n    while True: pass", "outlasted the time limit in episode 0, step 1"),
        ("def rule(o, level): pass", "needs an argument level"),
        ("class rule: pass", "no __call__"),
        ("def rules(o): pass", "Did you mean rules"),
        ("import nowhere", r"No module named 'nowhere'.*\n.*rules.py:2"),
    ],
)
def test_a_faulty_rule_is_named_with_its_line(rule, envs, code, words):
    with pytest.raises(InputError, match=f"(?s)^exp.yaml:3: the baseline mine.*{words}"):
        played(rule(code), envs("Shop"), timeout_s=0.2 if "while" in code else None)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("rules.py", "Write rules.py:NAME"),
        ("gone.zip", "could not be read"),
        ("gone.py:rule", "no Python file"),
        (5, "5 cannot play"),
        ({"path": "a.zip"}, "has the keys path"),
    ],
)
def test_what_names_no_baseline_is_refused(tmp_path, source, words):
    with pytest.raises(InputError, match=words):
        load_baseline("mine", source, tmp_path, "")


MIXED = spaces.Dict(a=spaces.Discrete(2, start=1), b=spaces.Box(0, 0.1, (1,)))


@pytest.mark.parametrize(
    ("space", "given", "wrong"),
    [
        (spaces.Discrete(3, start=-1), np.array([-1.0]), 0.5),
        (spaces.Box(0, 0.1, (1,)), 0.1, np.nan),
        (spaces.Box(0, 9, (2, 3), int), [1.0] * 6, np.ones((3, 2))),
        (spaces.MultiBinary(2), [True, False], [1, 2]),
        (MIXED, {"b": 0, "a": 2}, {"a": 1}),
        (spaces.Tuple([MIXED, spaces.Discrete(2)]), [{"b": 0, "a": 1}, 0], [{"b": 0, "a": 0}, 0]),
    ],
)
def test_actions_are_taken_where_their_meaning_is_plain(space, given, wrong):
    codec = ActionCodec.from_space(space)
    mask = np.ones(sum(codec.sizes), bool)
    assert space.contains(legal_action(given, codec, mask))
    with pytest.raises(IllegalActionError):
        legal_action(wrong, codec, mask)


def test_identity_follows_code_modules_and_data_and_they_all_travel(rule, envs, tmp_path):
    (project := tmp_path / "project").mkdir()
    files = {"first.txt": "1", "later.txt": "0", "helper.py": "EXTRA = 0"}
    for name, text in files.items():
        (project / name).write_text(text)
    code = """
        from pathlib import Path
        FIRST = int(Path("first.txt").read_text())
        def rule(obs):
            import helper
            return FIRST + helper.EXTRA + int((Path(__file__).parent / "later.txt").read_text())
    """
    first = rule(code, project)
    (project / "notes.txt").write_text("not read")
    moved = shutil.copytree(project, tmp_path / "moved")
    identities = [rule(code, moved).identity, rule(code + "    # edited", moved).identity]
    assert identities[0] == first.identity
    for name, text in files.items():
        (moved / name).write_text(text[:-1] + "2")
        identities.append(rule(code, moved).identity)
    assert len(set(identities)) == 5
    shutil.rmtree(project)
    assert returns(first, envs("Shop")) == [4] * 3


@pytest.mark.parametrize(
    ("code", "counts"),
    [
        ('def rule(obs): return int(open("stats.csv").readline())', True),
        ('NAME = "stats.csv"\ndef rule(obs): return int(next(open(NAME)))', True),
        (
            'def rule(obs):\n    np.savetxt("log.txt", [1])\n    return np.loadtxt("stats.csv")',
            True,
        ),
        ('NAME = "stats.csv"\ndef rule(obs): return print(obs, file=open(NAME, "a")) or 0', False),
    ],
)
def test_a_file_named_like_a_log_counts_unless_it_may_be_one(rule, tmp_path, code, counts):
    identities = set()
    for text in "12":
        (tmp_path / "stats.csv").write_text(text)
        identities.add(rule(code).identity)
    assert len(identities) == 1 + counts


def test_identity_follows_a_module_as_it_is_in_memory(envs, tmp_path, monkeypatch):
    (tmp_path / "my_levels.py").write_text("LEVEL = 1\ndef order(obs): return LEVEL")
    monkeypatch.syspath_prepend(tmp_path)
    levels, found = importlib.import_module("my_levels"), {}
    for level in (1, 2, 1):
        monkeypatch.setitem(sys.modules, "my_levels", levels)
        levels.LEVEL = level
        baseline = load_baseline("mine", lambda obs: levels.order(obs), tmp_path, "")
        found[baseline.identity] = returns(baseline, envs("Shop"))[0]
    assert list(found.values()) == [4, 8]
