"""What ``demonstrations`` can name, and what a policy is given to clone."""

import json
import shutil

import gymnasium as gym
import minari
import numpy as np
import pytest
from commands import command_here, write_experiment
from jobs import make_job, toy
from minari.data_collector import EpisodeBuffer
from trial_cases import DEMONSTRATORS

import rlsweep
from rlsweep.errors import InputError
from rlsweep.evaluation.demonstrations import as_rollout, opened, recorded
from rlsweep.spec.reading import read_experiment
from rlsweep.sweep.plan import make_plan

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Writes a dataset with Minari, and gives its folder."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))

    def episode(env, rule, seed):
        observations, actions, steps = [env.reset(seed=seed)[0]], [], []
        while not (steps and any(steps[-1][1:])):
            actions.append(rule(observations[-1]))
            observation, *rest, _ = env.step(actions[-1])
            observations.append(observation)
            steps.append(rest)
        columns = map(list, zip(*steps, strict=True))
        return EpisodeBuffer(None, seed, None, observations, actions, *columns, {})

    def write(name="poles-v0", rule=balance, env="CartPole-v1", **options):
        env = gym.make(env, max_episode_steps=60)
        episodes = [episode(env, rule, seed) for seed in range(6)]
        minari.create_dataset_from_buffers(name, episodes, env, **options)
        return tmp_path / "minari" / name

    return write


def balance(observation):
    return int(observation[2] + 0.5 * observation[3] > 0)


def rollout_of(tmp_path, source, seed=0, **settings):
    job = make_job(tmp_path, {"demonstrations": str(source), **settings})
    with opened(job.resolved, seed, None) as env:
        return as_rollout(job.demonstrations.trajectories(env, None))


def planned(source, **settings):
    settings = {"env": "CartPole-v1", "steps": 10, "demonstrations": str(source), **settings}
    return make_plan(read_experiment(settings), None, in_process=True)


def test_a_rule_plays_other_episodes_for_each_seed(tmp_path):
    first, again, other = (
        rollout_of(tmp_path, f"{DEMONSTRATORS}:choose", seed, **toy()) for seed in (0, 0, 1)
    )
    assert np.array_equal(first.observations, again.observations)
    assert not np.array_equal(first.observations[0], other.observations[0])
    assert np.array_equal(first.actions[:, 0], np.where(first.observations[:-1, 0, 1] > 5, 0, 2))
    assert {ending.terminated for ending in first.endings} == {True, False}


@pytest.mark.parametrize(
    "wrappers", [[], [{"RescaleAction": {"min_action": 0.0, "max_action": 1.0}}]]
)
def test_a_rules_actions_are_put_in_the_policys_range(tmp_path, wrappers):
    settings = {"env": f"{DEMONSTRATORS}:Tightrope", "wrappers": wrappers}
    rollout = rollout_of(tmp_path, f"{DEMONSTRATORS}:lean", **settings)
    assert np.allclose(rollout.actions[:, 0, 0], rollout.observations[:-1, 0, 0] / 2)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_a_dataset_gives_the_steps_that_minari_reads(tmp_path, record, data_format):
    record(data_format=data_format)
    rollout, episodes = rollout_of(tmp_path, "poles-v0"), list(minari.load_dataset("poles-v0"))
    observations = np.concatenate([episode.observations[:-1] for episode in episodes])
    assert np.array_equal(rollout.observations[:-1, 0], observations)
    assert rollout.actions[:, 0].tolist() == [a for episode in episodes for a in episode.actions]
    assert [(e.t, e.terminated) for e in rollout.endings] == [
        (t, False) for t in range(59, 360, 60)
    ]


def test_a_large_dataset_is_sampled_by_whole_episodes(tmp_path, record, monkeypatch):
    monkeypatch.setattr(recorded, "MAX_STEPS", 100)
    assert len(rollout_of(tmp_path, record()).rewards) == 120


def test_a_trials_id_follows_the_episodes_and_not_their_place(tmp_path, record):
    folder, other = record(), record("other-v0", lambda _: 0)
    moved = shutil.copytree(folder, tmp_path / "moved")
    sources = folder, "poles-v0", moved, moved / "data" / "main_data.hdf5", other
    *same, different = (planned(source).variants[0].identity for source in sources)
    assert len(set(same)) == 1
    assert different not in same


@pytest.mark.parametrize(
    ("source", "settings", "expected"),
    [
        (f"{DEMONSTRATORS}:illegal", {}, "the demonstrator .*7"),
        (f"{DEMONSTRATORS}:broken", {}, r"(?s)ZeroDivisionError.*demonstrators.py"),
        (f"{DEMONSTRATORS}:chose", {}, "choose"),
        (DEMONSTRATORS, {}, r"demonstrators.py:NAME"),
        ("episodes.csv", {}, "no function, saved policy or Minari dataset"),
        ("absent/door-v2", {}, "minari download absent/door-v2"),
        (f"{DEMONSTRATORS}:side", {"engine": "stock"}, "stock engine, which has no demonstrations"),
    ],
)
def test_planning_refuses_what_cannot_be_cloned(source, settings, expected):
    with pytest.raises(InputError, match=expected):
        planned(source, **settings)


@pytest.mark.parametrize(("params", "expected"), [({}, 0.02), ({"target_kl": 0.5}, 0.5)])
def test_ppos_updates_of_a_clone_are_limited(params, expected):
    [variant] = planned(f"{DEMONSTRATORS}:side", algorithm="ppo", params=params).variants
    assert variant.settings.params.target_kl == expected


def test_planning_refuses_a_dataset_that_is_unfit(record):
    folder = record()
    with pytest.raises(InputError, match="has the observation space"):
        planned(folder, env="MountainCar-v0")
    with pytest.raises(InputError, match="own observations, which FrameStackObservation changes"):
        planned(folder, wrappers=[{"FrameStackObservation": {"stack_size": 2}}])
    (folder / "data" / "main_data.hdf5").write_bytes(b"cut short")
    with pytest.raises(InputError, match="could not be read"):
        planned(folder)


def test_reading_a_dataset_never_builds_the_env_that_it_names(record):
    file = record() / "data" / "metadata.json"
    metadata = json.loads(file.read_text())
    del metadata["action_space"]
    file.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="does not give its spaces"):
        planned(file.parent)


@pytest.mark.slow
def test_the_table_and_the_page_give_the_demonstrator_the_clone_and_the_end(tmp_path, record):
    settings = {"env": "CartPole-v1", "max_episode_steps": 60, "algorithm": "ppo", "steps": 512}
    settings |= {"seeds": 1, "evaluation": {"episodes": 2, "final_episodes": 3}}
    (tmp_path / "rules.py").write_text("def balance(o):\n    return int(o[2] + o[3] / 2 > 0)\n")
    sweep = {"demonstrations": ["rules.py:balance", str(record())]}
    file, out = write_experiment(tmp_path / "pole.yaml", **settings, sweep=sweep), tmp_path / "out"
    command_here("run", file, "--out", out, "--in-process")
    results = rlsweep.load(out)
    assert results.trials["clone_return"].tolist() == [60, 60]
    for text in (results.summary(verbose=True), (out / "report.html").read_text()):
        text = " ".join(text.split())
        assert "The demonstrator scores 60, its clone 60, and the final policy" in text
        assert "recorded return is 60. Their clone scores 60, and the final policy" in text
