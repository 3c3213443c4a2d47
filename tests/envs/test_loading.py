"""Each way of giving an env."""

import sys

import gymnasium as gym
import numpy as np
import pytest

from rlsweep.envs.loading.resolve import resolve
from rlsweep.errors import InputError

REGISTER = "gym.register('Walk-v0', entry_point=Walk, reward_threshold=4, max_episode_steps=3)"
PAYS = {"init": "self.pay = pay", "step": "reward = self.pay"}


def rewards(resolved):
    env, found = resolved.make(), []
    env.reset(seed=0)
    while True:
        _, reward, terminated, truncated, _ = env.step(0)
        found.append(reward)
        if terminated or truncated:
            return found


def test_a_gymnasium_id_has_no_sources(project):
    resolved = resolve(project.request("CartPole-v1"))
    assert (resolved.facts.reward_threshold, resolved.facts.observation_size) == (475, 4)
    assert resolved.sources == {} and resolved.time_limit == 500


@pytest.mark.parametrize(
    ("env", "imports"),
    [("Walk-v0", ("walk.py",)), ("Walk", ("walk",)), ("walk:Walk-v0", ()), ("walk.py:Walk-v0", ())],
)
def test_a_registered_id_keeps_its_limit_and_threshold(project, env, imports):
    project.walk(bottom=REGISTER)
    resolved = resolve(project.request(env, imports=imports))
    assert (resolved.facts.name, resolved.facts.reward_threshold) == ("Walk-v0", 4)
    assert len(rewards(resolved)) == 3


@pytest.mark.parametrize(("env", "limit"), [("walk.py:Walk", 2), ("walk.py:Walk-v0", 4)])
def test_the_experiment_sets_the_time_limit(project, env, limit):
    project.walk(bottom=REGISTER)
    assert len(rewards(resolve(project.request(env, max_episode_steps=limit)))) == limit


@pytest.mark.parametrize("env", ["walk.py:Walk", "walk.py:Walk-v0", "walk.py:make"])
@pytest.mark.parametrize(
    ("arguments", "init"),
    [(", pay", "self.pay = pay"), (", env_config=None", "self.pay = env_config['pay']")],
)
def test_config_arrives_as_keywords_or_as_one_dict(project, env, arguments, init):
    name = arguments[2:].partition("=")[0]
    factory = f"def make({name}): return Walk({name})"
    project.walk(**PAYS | {"arguments": arguments, "init": init}, bottom=f"{REGISTER}\n{factory}")
    assert rewards(resolve(project.request(env, config={"pay": 7})))[0] == 7


def test_an_env_cannot_spoil_the_config_of_the_next_copy(project):
    project.walk(arguments=", pays", init="self.pay = pays.pop()", step="reward = self.pay")
    resolved = resolve(project.request(config={"pays": [1, 2]}))
    assert rewards(resolved)[0] == rewards(resolved)[0] == 2


def test_a_package_folder_with_relative_imports(project):
    project.write("game/rules.py", "PAY = 3")
    project.write("game/__init__.py", "import gymnasium\ngymnasium.register('G-v0', 'game.w:Walk')")
    project.walk("game/w.py", top="from .rules import PAY", step="reward = PAY")
    for request in (project.request("G-v0", imports=("game",)), project.request("game/w.py:Walk")):
        resolved = resolve(request)
        assert set(resolved.sources) == {"game/__init__.py", "game/rules.py", "game/w.py"}
        assert rewards(resolved)[0] == 3


def test_an_installed_package_is_not_the_users_source(project, monkeypatch):
    project.walk("site/installed_walks.py", bottom=REGISTER.replace("Walk-v0", "Installed-v0"))
    project.write("site/installed_walks-1.dist-info/RECORD", "installed_walks.py,,")
    monkeypatch.syspath_prepend(project.folder / "site")
    first, second = (
        resolve(project.request("Installed-v0", imports=("installed_walks",))) for _ in range(2)
    )
    assert first.sources == {} and first.facts == second.facts
    assert len(rewards(second)) == 3
    del gym.registry["Installed-v0"], sys.modules["installed_walks"]


def test_a_class_from_a_module_that_the_script_imported(project, monkeypatch):
    project.write("pays.py", "PAY = 5")
    project.walk("mine.py", top="import pays", step="reward = pays.PAY")
    monkeypatch.syspath_prepend(project.folder)
    import mine

    resolved = resolve(project.request(mine.Walk))
    assert set(resolved.sources) == {"mine.py", "pays.py"} and rewards(resolved)[0] == 5
    assert sys.modules.pop("mine") is mine and sys.modules.pop("pays") is mine.pays


@pytest.mark.parametrize("file", ["my-env.py", "2048.py", "mes jeux/défi v1.2.py"])
def test_an_env_file_may_have_any_name(project, file):
    assert len(rewards(resolve(project.walk(file)))) == 5


def test_an_env_file_may_share_its_name_with_a_library(project):
    import queue

    resolved = resolve(project.walk("queue.py", top="from queue import Queue"))
    assert len(rewards(resolved)) == 5 and sys.modules["queue"] is queue


@pytest.mark.parametrize("path", ["Path(__file__).with_name('pay.txt')", "Path('pay.txt')"])
def test_a_data_file_is_found_from_any_folder(project, path, monkeypatch):
    project.write("envs/pay.txt", "6")
    reading = f"self.pay = float({path}.read_text())"
    request = project.walk(
        "envs/w.py", top="from pathlib import Path", reset=reading, step="reward = self.pay"
    )
    resolved = resolve(request)
    monkeypatch.chdir("/")
    assert set(resolved.sources) == {"w.py", "pay.txt"} and rewards(resolved)[0] == 6


def test_wrappers_apply_in_order_with_their_arguments(project):
    project.walk()
    project.write(
        "extra.py",
        """
        import gymnasium as gym
        class Add(gym.RewardWrapper):
            def __init__(self, env, amount):
                super().__init__(env)
                self.amount = amount
            def reward(self, reward):
                return reward + self.amount
        """,
    )
    wrappers = (
        ("extra.py:Add", {"amount": 9}),
        ("ClipReward", {"max_reward": 4}),
        ("extra:Add", {"amount": 1}),
        ("gymnasium.wrappers:FrameStackObservation", {"stack_size": 3}),
    )
    resolved = resolve(project.request(wrappers=wrappers))
    assert rewards(resolved)[0] == 5 and resolved.facts.observation_size == 6
    assert set(resolved.sources) == {"walk.py", "extra.py"}


def test_a_frame_stack_is_safe_from_a_reused_array(project):
    project.walk(init="self.obs = np.zeros(2, 'f')", step="self.obs[:] = obs; obs = self.obs")
    env = resolve(project.request(wrappers=(("FrameStackObservation", {"stack_size": 2}),))).make()
    env.reset(seed=0)
    env.step(0)
    assert np.array_equal(env.step(1)[0], [[1, 0], [2, 1]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"env": "Cartpole-v1"},
            "no env is registered as Cartpole-v1.\n  Did you mean CartPole-v1?",
        ),
        ({"env": "Zzqq-v0"}, "List the file or package that registers it under imports"),
        ({"env": "wlak.py:Walk"}, "Did you mean walk.py?"),
        ({"env": "walk.py:Wlak"}, "Did you mean Walk?"),
        ({"env": "walk.py"}, "Write walk.py:ClassName"),
        ({"imports": ("no_such_module",)}, "there is no module named no_such_module"),
        ({"config": {"sise": 1}}, "not an argument of Walk.\n  Did you mean size?"),
        ({"wrappers": (("FrameStack", {}),)}, "Did you mean FrameStackObservation?"),
        ({"wrappers": (("FrameStackObservation", {}),)}, "needs the argument stack_size"),
    ],
)
def test_a_mistake_in_the_experiment_names_its_line(project, settings, message):
    project.walk(arguments=", size=1")
    with pytest.raises(InputError) as caught:
        resolve(project.request(**settings))
    assert caught.value.place == "exp.yaml:1" and message in str(caught.value)


@pytest.mark.parametrize(
    ("pieces", "line", "message"),
    [
        ({"top": "def broken(:"}, "broken", "SyntaxError"),
        ({"top": "raise ModuleNotFoundError(name='gym')"}, "name='gym'", "pip install gym"),
        ({"top": "import no_such_module"}, "no_such", "not installed"),
        ({"top": "sys.exit(3)"}, "sys.exit", "SystemExit"),
        ({"init": "1 / 0"}, "1 / 0", "ZeroDivisionError"),
        ({"init": "gym.spaces.Discrete(8 / 2)"}, "8 / 2", "must be integers"),
        ({"init": "gym.spaces.Discrete(['up'])"}, "'up'", "use len(moves)"),
        ({"init": "gym.spaces.Box(0, 1, (2.0,))"}, "(2.0,)", "must be integers"),
        ({"init": "del self.action_space"}, "__init__", "Walk has no action_space"),
        ({"init": "self.observation_space = 4"}, "__init__", "not a Gymnasium space"),
        ({"init": "self.action_space = ['up', 'down']"}, "__init__", "Number the moves"),
        ({"init": "self.action_space = gym.spaces.Text(4)"}, "__init__", "Number the moves"),
        ({"init": "self.observation_space = gym.spaces.Text(4)"}, "__init__", "FilterObservation"),
        ({"bottom": "class Walk:\n  def __init__(self): pass"}, "__init__", "not a gymnasium.Env"),
    ],
)
def test_a_mistake_in_the_env_names_its_line(project, pieces, line, message):
    with pytest.raises(InputError) as caught:
        resolve(project.walk(**pieces))
    assert caught.value.place.endswith(project.line(line)) and message in str(caught.value)


def test_a_gymnasium_env_with_old_spaces_is_refused(project):
    with pytest.raises(InputError, match=r"old gym\.spaces"):
        resolve(
            project.walk(top="import gym as old", init="self.action_space = old.spaces.Discrete(2)")
        )


def test_what_an_env_prints_stays_off_standard_output(project, capsys):
    resolve(project.walk(top="print('hello')"))
    assert capsys.readouterr() == ("", "hello\n")
