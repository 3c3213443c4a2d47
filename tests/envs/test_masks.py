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
def test_loading_and_the_check_take_only_legal_actions(project, source):
    project.walk(**OFFERS[source], top="ILLEGAL = FileNotFoundError", step=STRICT)
    report = check_env(project.request(action_mask=True, max_episode_steps=9))
    assert report.warnings == [] and report.mean_episode_length == 5


@pytest.mark.parametrize("source", OFFERS)
def test_each_row_holds_its_mask_and_the_last_allows_everything(project, source):
    project.walk(**OFFERS[source])
    cycle = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
    expected = [*cycle, *cycle[:2], [1, 1, 1]]
    assert masks_of_an_episode(project.request(action_mask=True), 0) == expected


@pytest.mark.parametrize("source", OFFERS)
def test_an_ignored_mask_is_named_in_a_warning_and_in_the_error(project, source):
    [warning] = check_env(project.walk(**OFFERS[source])).warnings
    assert source in warning and "action_mask: true" in warning
    request = project.walk(**OFFERS[source], top="ILLEGAL = ValueError", step=STRICT)
    with pytest.raises(InputError, match="may have been a masked one"):
        check_env(request)
    with pytest.raises(TrialError, match="may have been a masked one"):
        masks_of_an_episode(request, 0)


def multi(project, mask, **settings):
    project.walk(
        init="self.action_space = gym.spaces.MultiDiscrete([2, 3])",
        bottom=f"Walk.action_masks = lambda self: {mask}" if mask else "",
    )
    source = (project.folder / "walk.py").read_text().replace("5, action]", "5, action[1]]")
    project.write("walk.py", source)
    return project.request(action_mask=True, **settings)


@pytest.mark.parametrize("mask", ["[1, 0, 0, 1, 1]", "([True, False], np.int8([0, 1, 1]))"])
def test_a_mask_of_several_components_is_flat_or_in_parts(project, mask):
    assert masks_of_an_episode(multi(project, mask), [0, 1])[0] == [1, 0, 0, 1, 1]


def test_a_truncated_step_keeps_its_mask_unless_nothing_is_legal(project):
    request = multi(project, "[1, 0, 0, 0, self.t < 3]", max_episode_steps=2)
    assert masks_of_an_episode(request, [0, 2])[-1] == [1, 0, 0, 0, 1]
    request = multi(project, "[1, 0, 0, 0, self.t < 3]", max_episode_steps=3)
    assert masks_of_an_episode(request, [0, 2])[-1] == [1] * 5


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (None, "the env offers no mask"),
        ("[1, 1]", "has 2 values, but should have 5"),
        ("[[1, 1, 1], [1, 1]]", r"has sizes \(3, 2\)"),
        ("[0, 0, 0, -np.inf, 0]", "not only 0 and 1"),
        ("[1, 1, self.t < 2, 0, 0]", r"no legal action for component 1 \(.*step 2\)"),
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
