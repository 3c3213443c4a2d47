import numpy as np
import pytest

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.seeds import Stream
from rlsweep.errors import InputError, TrialError

THREE = "self.action_space = gym.spaces.Discrete(3)"
MASK = "np.arange(3) != self.t % 3"
# Loading lets a FileNotFoundError through, so that one shows an illegal move there too.
STRICT = "if action == (self.t - 1) % 3: raise ILLEGAL('illegal')"
SPACE = "gym.spaces.Dict(x=self.observation_space, action_mask=gym.spaces.MultiBinary(3))"
OFFERS = {
    "action_masks()": {"init": THREE, "bottom": f"Walk.action_masks = lambda self: {MASK}"},
    'info["action_mask"]': {
        "init": THREE,
        "reset_result": f"obs, {{'action_mask': {MASK}}}",
        "step_result": f"obs, reward, done, False, {{}} if done else {{'action_mask': {MASK}}}",
    },
    'observation["action_mask"]': {
        "init": f"{THREE}; self.observation_space = {SPACE}",
        "reset_result": f"dict(x=obs, action_mask={MASK}), {{}}",
        "step_result": f"dict(x=obs, action_mask={MASK}), reward, done, False, info",
    },
}


def masks_of_an_episode(request, action):
    env = SeededEnv(resolve(request), 0, Stream.TRAIN, 0)
    rows, done = [env.reset(0)], False
    while not done:
        row, _, *ends = env.step(action)
        rows, done = [*rows, row], any(ends)
    return env.resolved.observations.masks(np.array(rows)).tolist()


@pytest.mark.parametrize("source", OFFERS)
@pytest.mark.slow
def test_loading_and_the_check_take_only_legal_actions(project, source):
    project.walk(**OFFERS[source], top="ILLEGAL = FileNotFoundError", step=STRICT)
    report = check_env(project.request(max_episode_steps=9))
    assert report.warnings == [] and report.mean_episode_length == 5
    assert "offers an action mask" in report.resolved.notes[0]


@pytest.mark.parametrize("source", OFFERS)
def test_each_row_holds_its_mask_and_the_last_allows_everything(project, source):
    project.walk(**OFFERS[source])
    cycle = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
    expected = [*cycle, *cycle[:2], [1, 1, 1]]
    assert masks_of_an_episode(project.request(), 0) == expected


@pytest.mark.parametrize("source", OFFERS)
@pytest.mark.slow
def test_a_mask_that_was_turned_off_is_named_in_the_error(project, source):
    project.walk(**OFFERS[source])
    report = check_env(request := project.request(action_mask=False))
    assert report.warnings == [] and not report.resolved.observations.mask_size
    project.walk(**OFFERS[source], top="ILLEGAL = ValueError", step=STRICT)
    with pytest.raises(InputError, match="may have been a masked one"):
        check_env(request)
    with pytest.raises(TrialError, match="may have been a masked one"):
        masks_of_an_episode(request, 0)


def test_an_env_without_a_mask_gets_none(project):
    resolved = check_env(project.walk()).resolved
    assert (resolved.observations.mask_size, resolved.notes) == (0, ())


def test_taxi_is_masked(project):
    env = SeededEnv(resolve(project.request("Taxi-v3")), 0, Stream.TRAIN, 0)
    mask, taxi = env.resolved.observations.masks(env.reset(0)), env.env.unwrapped
    assert mask.tolist() == taxi.action_mask(taxi.s).tolist() and not mask.all()


def test_a_mask_that_reset_leaves_out_is_used_from_the_first_step(project):
    request = project.walk(**OFFERS['info["action_mask"]'] | {"reset_result": "obs, {}"})
    assert masks_of_an_episode(request, 0)[:3] == [[1, 1, 1], [1, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize("source", OFFERS)
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.slow
def test_the_masks_in_a_vector_env_are_used(project, source, mode):
    pieces = OFFERS[source]
    make = f"def make(): return gym.vector.SyncVectorEnv([Walk] * 2, autoreset_mode={mode!r})"
    pieces = pieces | {"bottom": f"{pieces.get('bottom', '')}\n{make}"}
    project.walk(**pieces, top="ILLEGAL = ValueError", step=STRICT)
    report = check_env(project.request("walk.py:make"))
    assert report.warnings == [] and report.resolved.observations.mask_size == 3


def test_a_mask_for_continuous_actions_is_a_warning(project):
    box = "self.action_space = gym.spaces.Box(-1, 1, ())"
    report = check_env(project.walk(init=box, bottom="Walk.action_masks = lambda self: [1]"))
    [warning] = report.warnings
    assert "action_masks()" in warning and not report.resolved.observations.mask_size


@pytest.mark.parametrize(("last_step", "warnings"), [(4, 0), (2, 1)])
@pytest.mark.slow
def test_with_nothing_legal_any_action_is_taken(project, last_step, warnings):
    request = project.walk(bottom=f"Walk.action_masks = lambda self: [self.t < {last_step}, 0]")
    assert masks_of_an_episode(request, 0)[last_step - 1 : last_step + 1] == [[1, 0], [1, 1]]
    assert len(check_env(request).warnings) == warnings


def multi(project, mask, **settings):
    project.walk(
        init="self.action_space = gym.spaces.MultiDiscrete([2, 3])",
        bottom=f"Walk.action_masks = lambda self: {mask}" if mask else "",
    )
    source = (project.folder / "walk.py").read_text().replace("5, action]", "5, action[1]]")
    project.write("walk.py", source)
    return project.request(action_mask=None if mask else True, **settings)


@pytest.mark.parametrize("mask", ["[1, 0, 0, 1, 1]", "([True, False], np.int8([0, 1, 1]))"])
def test_a_mask_of_several_components_is_flat_or_in_parts(project, mask):
    assert masks_of_an_episode(multi(project, mask), [0, 1])[0] == [1, 0, 0, 1, 1]


def test_a_truncated_step_keeps_its_mask_unless_nothing_is_legal(project):
    request = multi(project, "[1, 0, 0, 0, self.t < 3]", max_episode_steps=2)
    assert masks_of_an_episode(request, [0, 2])[-1] == [1, 0, 0, 0, 1]
    request = multi(project, "[1, 0, 0, 0, self.t < 3]", max_episode_steps=3)
    assert masks_of_an_episode(request, [0, 2])[-1] == [1, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (None, "gave no action mask"),
        ("[1, 1]", "has 2 values, but should have 5"),
        ("[[1, 1, 1], [1, 1]]", r"has sizes \(3, 2\)"),
        ("[0, 0, 0, -np.inf, 0]", "not only 0 and 1"),
    ],
)
def test_a_bad_mask_is_explained_in_the_check_and_in_training(project, mask, message):
    request = multi(project, mask)
    with pytest.raises(InputError, match=message):
        check_env(request)
    with pytest.raises(TrialError, match=message):
        masks_of_an_episode(request, [0, 0])


def test_mixed_actions_pass_the_check_but_take_no_mask(project):
    space = "gym.spaces.Dict(gear=self.action_space, pedal=gym.spaces.Box(0, 1, (1,)))"
    project.walk(init=f"self.action_space = {space}", step="reward = action['pedal'][0]")
    source = (project.folder / "walk.py").read_text().replace("5, action]", "5, action['gear']]")
    project.write("walk.py", source)
    report = check_env(project.request())
    assert report.warnings == [] and report.resolved.facts.action_kind == "mixed"
    with pytest.raises(InputError, match="action_mask needs Discrete or MultiDiscrete"):
        resolve(project.request(action_mask=True))


def test_each_of_many_agents_gets_its_own_mask(project):
    source = """
        import gymnasium as gym
        from pettingzoo import ParallelEnv

        class Pair(ParallelEnv):
            possible_agents = (0, 1)
            observation_space = action_space = lambda self, agent: gym.spaces.Discrete(2)
            infos = {n: {"action_mask": [n == 0, n == 1]} for n in (0, 1)}

            def reset(self, seed=None, options=None):
                self.agents = [0, 1]
                return {0: 0, 1: 0}, self.infos

            def step(self, actions):
                self.agents, paid = [], {n: float(actions[n] == n) for n in (0, 1)}
                return {0: 0, 1: 0}, paid, {0: True, 1: True}, {}, self.infos
    """
    project.write("pair.py", source)
    assert check_env(project.request("pair.py:Pair")).random_return == 1
    assert check_env(project.request("pair.py:Pair", action_mask=False)).random_return < 0.6
