"""Envs, wrappers and values as a Python user has them in hand."""

import json
import linecache
import threading
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from rlsweep.envs.loading.importer import unload
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.errors import InputError
from rlsweep.spec.reading import read_experiment

CELL = """
import gymnasium as gym, numpy as np, pandas as pd
PAY = 1.0
def bonus():
    return 0.0
class Shop(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)
    def __init__(self, prices=None, file=None):
        self.prices, self.file = pd.DataFrame({"p": [2.0]}) if prices is None else prices, file
        self.rng, self.sold = np.random.default_rng(0), []
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sold.clear()
        return self.rng.random(1, np.float32), {}
    def step(self, action):
        self.sold.append(action)
        reward = PAY * self.prices["p"][0] + bonus()
        return self.rng.random(1, np.float32), reward, len(self.sold) == 3, False, {}
class Scale(gym.RewardWrapper):
    def __init__(self, env, by=10):
        super().__init__(env)
        self.by = by
    def reward(self, reward):
        return reward * self.by
"""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    unload()


def kernel(text=CELL):
    exec(compile(text, "<cell>", "exec"), namespace := {"__name__": "__main__"})
    return namespace


def variants(**settings):
    return read_experiment({"env": "CartPole-v1", "steps": 100} | settings).variants()


def loaded(env, **settings):
    return resolve(variants(env=env, **settings)[0].request)


def reward(resolved):
    (env := resolved.make()).reset(seed=0)
    return env.step(0)[1]


def stored(resolved):
    return ResolvedEnv.from_json(json.loads(json.dumps(resolved.to_json())), resolved.sources)


def prices(price, column="p"):
    return pd.DataFrame({"p": [price], column: [price]})


@pytest.mark.parametrize(
    "text, expected",
    [
        ("dict(env=Shop)", 2),
        ("dict(env=lambda: Shop(pd.DataFrame({'p': [3]})))", 3),
        ("dict(env=partial(Shop, prices=pd.DataFrame({'p': [3]})))", 3),
        ("dict(env=Scale(Shop(pd.DataFrame({'p': [3]}))))", 30),
        ("dict(env=Scale(gym.make('CartPole-v1'), 4))", 4),
        ("dict(env=Shop, env_config={'prices': {'p': np.array([5.0])}})", 5),
        ("dict(env=Shop, wrappers=[Scale, (Scale, {'by': 2}), {Scale: {'by': 3}}])", 120),
        ("dict(env='CartPole-v1', wrappers=partial(Scale, by=np.int64(7)))", 7),
        ("dict(env=Shop, wrappers=[(gym.wrappers.TransformReward, {'func': lambda r: -r})])", -2),
    ],
)
def test_it_is_rebuilt_from_what_is_stored_as_it_was(text, expected):
    names = kernel() | {"partial": partial}
    step, resolved = names["Shop"].step, loaded(**eval(text, names))
    names["Shop"].step.__globals__["PAY"] = 100
    assert reward(resolved) == reward(stored(resolved)) == expected
    assert names["Shop"].step is step


def test_an_env_that_needs_no_trust_takes_no_pickle_from_its_folder():
    recipe, sources = loaded("CartPole-v1").to_json(), loaded(kernel()["Shop"]).sources
    assert sources and ResolvedEnv.from_json(recipe, sources).factory.pickled is None


def test_copies_of_an_instance_share_nothing_and_follow_their_seeds():
    shop = kernel()["Shop"]()
    resolved = loaded(shop)
    a, b = resolved.make(), resolved.make()
    assert a.reset(seed=1)[0] != b.reset(seed=2)[0] == a.reset(seed=2)[0]
    a.step(1)
    assert (a.unwrapped.sold, b.unwrapped.sold, shop.sold) == ([1], [], [])


@pytest.mark.slow
@pytest.mark.parametrize("env", ["Scale(Shop())", "lambda: Shop()"])
def test_only_an_edit_of_what_the_env_uses_changes_its_hash(env):
    def source(text):
        return loaded(eval(env, kernel(text))).facts.source_hash

    first = source(CELL)
    assert source("OTHER = 3\n\n" + CELL) == first
    for old, new in ("PAY = 1.0", "PAY = 2.0"), ("return 0.0", "return 1.0"), ("== 3", "== 4"):
        assert source(CELL.replace(old, new)) != first


@pytest.mark.slow
def test_playing_with_an_instance_keeps_its_hash_and_changing_it_does_not():
    env = gym.make("CartPole-v1")
    first = loaded(env).facts.source_hash
    env.reset()
    env.step(env.action_space.sample())
    assert loaded(env).facts.source_hash == first
    env.unwrapped.gravity = 5
    assert loaded(env).facts.source_hash != first


def test_a_frame_counts_with_its_values_and_its_columns():
    frames = prices(1.0, "a"), prices(1.0, "b"), prices(2.0, "a"), prices(1.0, "a")
    texts = [variants(env_config={"prices": f})[0].settings.env_config["prices"] for f in frames]
    assert len(set(texts)) == 3 and texts[0] == texts[3]


def test_an_error_shows_the_line_of_its_cell(monkeypatch):
    text = CELL.replace("self.rng, self.sold =", "1 / 0; self.rng, self.sold =")
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, text.splitlines(True), "<cell>"))
    [variant] = variants(env=kernel(text)["Shop"])
    del linecache.cache["<cell>"]  # As in any other process.
    with pytest.raises(InputError, match=r"(?s)^<cell>:10: .*1 / 0; self"):
        resolve(variant.request)


def test_what_cannot_be_copied_or_configured_is_refused():
    shop = kernel()["Shop"]
    with pytest.raises(InputError, match=r"(?s)Shop, under env, cannot be copied.*lock.*lambda"):
        variants(env=shop(file=threading.Lock()))
    with pytest.raises(InputError, match="env_config cannot reach Shop"):
        loaded(shop(), env_config={"file": 1})
    with pytest.raises(InputError, match="stands for an object"):
        variants(env="<Shop 0123456789ab>")


def test_a_change_that_a_copy_would_lose_is_refused():
    text = CELL.replace("Shop(gym.Env)", "Shop(gym.Env, gym.utils.EzPickle)")
    text = text.replace("self.rng, ", "gym.utils.EzPickle.__init__(self); self.g = 9; self.rng, ")
    shop = kernel(text)["Shop"]()
    assert reward(loaded(shop)) == 2
    shop.g = 1
    with pytest.raises(InputError, match="lose the change to its g"):
        variants(env=shop)


def test_a_dict_says_what_its_yaml_says():
    Path("e.yaml").write_text(
        "env: CartPole-v1\nsteps: 100\nseeds: [0, 1]\nenv_config: {a: 0.1, b: true, c: d.csv}\n"
        "wrappers: [{FrameStackObservation: {stack_size: 2}}]\nparams: {hiddens: [8, 8]}\n"
        "sweep: {params.lr: [0.1, 0.2, 0.3], params.gamma: [0.9], num_envs: [1, 2]}"
    )
    written = variants(
        steps=np.int64(100),
        seeds=np.arange(2),
        env_config={"a": np.float32(0.1), "b": np.True_, "c": Path("d.csv")},
        wrappers=[(gym.wrappers.FrameStackObservation, {"stack_size": 2})],
        params={"hiddens": (8, 8)},
        sweep={
            "params.lr": np.arange(0.1, 0.35, 0.1),
            "params.gamma": pd.Series([0.9], dtype="float32"),
            "num_envs": range(1, 3),
        },
    )
    pairs = zip(written, read_experiment("e.yaml").variants(), strict=True)
    assert all((a.name, a.settings) == (b.name, b.settings) for a, b in pairs)


def test_a_path_reaches_the_env_as_one():
    env = loaded(kernel()["Shop"], env_config={"file": Path("d.csv")}).make()
    assert env.unwrapped.file == Path("d.csv")


def test_names_are_short_and_distinct():
    def names(key, options):
        return [v.name.partition("=")[2] for v in variants(sweep={key: options})]

    shop, scale = map(kernel().get, ("Shop", "Scale"))
    assert names("params.lr", np.logspace(-4, -3, 3)) == ["0.0001", "0.000316", "0.001"]
    assert names("params.lr", [1 / 3, 0.333]) == ["0.3333", "0.333"]
    assert names("env", [shop(), shop(prices(1)), partial(shop, file=3)]) == [
        *("Shop(1)", "Shop(2)", "Shop(file=3)")
    ]
    assert names("wrappers", [[], [scale]]) == ["[]", '["Scale"]']
    assert names("env_config.w", np.eye(2, dtype=int)) == ["[1,0]", "[0,1]"]


def test_a_dict_is_named_after_its_envs():
    assert read_experiment({"env": kernel()["Shop"]()}).name == "Shop"
    assert read_experiment({"sweep": {"env": ["A-v0", "b.py:B"]}}).name == "A-v0+B"
