"""What a registration holds besides its class, and wrappers that YAML cannot describe."""

import sys
from contextlib import closing

import pytest

from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.resolve import resolve
from rlsweep.errors import InputError

VECTOR = """
class Many(gym.vector.SyncVectorEnv):
    def __init__(self, num_envs=1, max_episode_steps=None):
        super().__init__([lambda: {copy}] * num_envs)
gym.register("Walk-v0", {entry}vector_entry_point=Many, reward_threshold=3)
"""


def vector(project, copy="Walk()", entry="Walk, ", step="", **settings):
    project.walk(step=step, bottom=VECTOR.format(copy=copy, entry=entry))
    return project.request("Walk-v0", imports=("walk.py",), **settings)


@pytest.mark.parametrize("vectorize", [False, True])
def test_a_vector_entry_point_may_stand_alone(project, vectorize):
    report = check_env(vector(project, entry="", vectorize=vectorize))
    facts = report.resolved.facts
    assert (facts.kind, facts.reward_threshold, report.mean_episode_length) == ("vector", 3, 5)


@pytest.mark.parametrize(
    ("copy", "how"),
    [
        ("gym.wrappers.TransformReward(Walk(), lambda r: 2 * r)", "another reward at step 1"),
        ("gym.wrappers.TimeLimit(Walk(), 3)", "another ending at step 3"),
        ("gym.wrappers.TimeAwareObservation(gym.make('CartPole-v1'))", "its observation_space is"),
    ],
)
def test_a_vector_entry_point_that_differs_is_refused(project, copy, how):
    with pytest.raises(InputError, match=f"differs from its entry_point.*{how}"):
        resolve(vector(project, copy, vectorize=True))


def test_one_that_agrees_or_draws_other_random_numbers_is_not(project):
    assert resolve(project.request("CartPole-v1", vectorize=True)).notes == ()
    copy = "type('Other', (Walk,), {'draws': 2})()"
    step = "reward = self.np_random.random(getattr(self, 'draws', 1))[-1]"
    [note] = resolve(vector(project, copy, step=step, vectorize=True)).notes
    assert "only their spaces could be compared" in note


WRAPPED = """
class Twice(gym.Wrapper):
    def __init__(self, env, bonus):
        super().__init__(env)
        self.bonus = bonus
    def step(self, action):
        self.env.step(action)
        obs, reward, *rest = self.env.step(action)
        return obs, reward + self.bonus, *rest
    def action_masks(self):
        return [0, 1]
spec = gym.envs.registration.WrapperSpec("Twice", "walk:Twice", {"bonus": 2})
gym.register("Walk-v0", Walk, max_episode_steps=4, additional_wrappers=(spec,))
"""


@pytest.mark.slow
def test_env_python_applies_the_registered_wrappers_and_reads_their_mask(project):
    project.walk(bottom=WRAPPED)
    resolved = resolve(project.request("Walk-v0", imports=("walk.py",), env_python=sys.executable))
    with closing(resolved.make()) as env:
        assert env.reset(seed=0)[1]["action_mask"] == [0, 1]
        assert [tuple(env.step(1)[1:4]) for _ in range(2)] == [(3, False, False), (3, False, True)]
    assert resolved.observations.mask_size == 2


OLD_SPEC = """
old = dict(id="Old-v0", entry_point=Walk, max_episode_steps=None, _kwargs={"pay": 7})
gym.spec = lambda name: types.SimpleNamespace(**old)  # as in gym 0.21
"""


@pytest.mark.slow
def test_env_python_passes_the_kwargs_that_an_old_gym_registered(project):
    pieces = {"arguments": ", pay=1", "init": "self.pay = pay", "step": "reward = self.pay"}
    project.walk(top="import types", bottom=OLD_SPEC, **pieces)
    resolved = resolve(project.request("Old-v0", imports=("walk.py",), env_python=sys.executable))
    with closing(resolved.make()) as env:
        env.reset(seed=0)
        assert env.step(0)[1] == 7


SHAPED = """
class Shaped(gym.RewardWrapper):
    def __init__(self, env, shape):
        super().__init__(env)
        self.reward = shape
"""


@pytest.mark.parametrize(
    "wrapper",
    [
        ("TransformReward", {"func": "lambda r: 2 * r"}),
        ("TransformReward", {}),
        ("TransformObservation", {"func": "abs", "observation_space": None}),
        ("RescaleObservation", {"min_obs": [0, 0], "max_obs": [1, 1]}),
        ("walk.py:Shaped", {"shape": "abs"}),
    ],
)
def test_a_wrapper_that_needs_an_object_is_told_how_to_get_one(project, wrapper):
    project.walk(bottom=SHAPED)
    with pytest.raises(InputError, match=r"wrappers: \[FILE.py:wrap\]"):
        check_env(project.request(wrappers=(wrapper,)))


def test_a_list_stands_for_a_tuple_and_a_name_for_a_dtype(project):
    project.walk()
    wrappers = ("ReshapeObservation", {"shape": [2, 1]}), ("DtypeObservation", {"dtype": "float64"})
    seen, _ = resolve(project.request(wrappers=wrappers)).make().reset(seed=0)
    assert (seen.shape, seen.dtype) == ((2, 1), "float64")


def test_a_function_can_apply_such_a_wrapper(project):
    project.walk(bottom="def wrap(env): return gym.wrappers.TransformReward(env, lambda r: 2 * r)")
    assert check_env(project.request(wrappers=(("walk.py:wrap", {}),))).random_return == 10
