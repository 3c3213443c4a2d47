"""Curricula: as they are written, checked, trained with and reported."""

import sys
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from jobs import assert_same_trial, episodes_of, make_job
from trial_cases import dqn, ppo

import rlsweep
from rlsweep.envs.adapters.lessons import set_attributes
from rlsweep.envs.checks.check import check_env
from rlsweep.errors import InputError
from rlsweep.results.store import Store
from rlsweep.spec.reading import read_experiment
from rlsweep.training.curriculum import LessonTracker
from rlsweep.training.engine import FastEngine
from rlsweep.training.pool import LocalWorker

ENVS = Path(__file__).parents[1] / "data" / "lesson_envs.py"
LOCK = Path(__file__).parents[2] / "envs" / "lock.py"
SCHEDULE = {"level": [[0, 1], [900, 5]]}
MARK = {"lessons": {"level": [1, 2, 3, 5]}, "success_rate": 0.3, "episodes": 20}


def variant(curriculum, env="Paid"):
    given = {"env": f"{ENVS}:{env}", "steps": 1000, "algorithm": "ppo", "curriculum": curriculum}
    return read_experiment(given).variants()[0]


def case(curriculum, env="Paid", base=ppo, **settings):
    return base({"env": f"{ENVS}:{env}"}) | {"curriculum": curriculum, "record_info": []} | settings


def test_a_schedule_keeps_whole_numbers_whole_and_holds_what_is_no_number():
    written = {
        "digits": [[0, 1], ["90%", 10]],
        "gravity": [[0, -4.0], [500, -10]],
        "config": {"name": [[0, "easy"], ["50%", "hard"]]},
    }
    settings = variant(written).settings
    at = settings.curriculum.at
    assert at(250) == {"digits": 3, "gravity": -7.0, "config.name": "easy"}
    assert [at(step)["digits"] for step in (0, 99, 100, 899, 900, 5000)] == [1, 1, 2, 9, 10, 10]
    assert type(at(250)["digits"]) is int and at(500)["config.name"] == "hard"
    assert variant(settings.as_written()["curriculum"]).settings == settings


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ([1, 2], "must be a mapping"),
        ({"level": [1, 2, 3]}, r"lessons: \{level: \[1, 2, 3\]\}"),
        ({"level": [[0, 1], [0.8, 5]]}, r"\[80%, 5\]"),
        ({"lessons": {"a": [1, 2], "b": [1]}}, "2 of a, 1 of b"),
        ({"lessons": [{"a": 1}, {"b": 1}]}, "b in a later lesson only"),
        ({"lessons": [1, 2]}, "two or more lessons"),
        (MARK | {"succes_rate": 1}, "Did you mean success_rate"),
        (MARK | {"success_rate": 80}, "0.8 or 80%"),
        (MARK | {"return": 3}, "two marks"),
    ],
)
def test_a_miswritten_curriculum_is_explained(written, said):
    with pytest.raises(InputError, match=said):
        variant(written)


def test_only_episodes_of_the_current_lesson_move_it_on():
    written = {"lessons": {"level": [1, 2, 3]}, "return": 0, "episodes": 2}
    tracker, numbers = LessonTracker(variant(written).settings.curriculum), []
    for step, (lesson, score) in enumerate([(1, -9), (1, 1), (1, 1), (1, 9), (2, 1), (2, 1)]):
        numbers.append(tracker.lesson(step).number)
        tracker.add({"lesson": lesson, "episode_return": score})
    assert numbers == [1, 1, 1, 2, 2, 2]
    assert tracker.lesson(6) == (3, {"level": 3}, True)


def test_setting_a_config_leaves_alone_the_envs_that_share_it():
    @dataclass(frozen=True)
    class Config:
        size: tuple = (1, 1)

    one, other, shared = gym.Env(), gym.Env(), {"grid": Config()}
    one.config = other.config = shared
    set_attributes(gym.Wrapper(one), {"config.grid.size": [2, 3]})
    assert (one.config, other.config) == ({"grid": Config((2, 3))}, {"grid": Config()})


def test_the_stock_engine_refuses_a_curriculum(tmp_path):
    with pytest.raises(InputError, match="stock engine, which has no curriculum"):
        make_job(tmp_path, case(SCHEDULE) | {"engine": "stock"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "written", "said"),
    [
        ("Paid", {"levle": [[0, 1], [9, 2]]}, "Did you mean level"),
        ("Shared", {"settings": SCHEDULE}, "all copies of the env share settings.level"),
        ("Early", SCHEDULE, "level=1 has no effect"),
        ("Wide", SCHEDULE, "other spaces when it is built with level=1"),
        ("Widening", SCHEDULE, "changes the env's spaces"),
    ],
)
def test_check_refuses_a_curriculum_that_cannot_work(env, written, said):
    with pytest.raises(InputError, match=said):
        check_env(variant(written, env).request)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "written", "said"),
    [
        ("Paid", MARK, None),
        ("Paid", {"unused": [[0, 1], [9, 2]]}, "unused=1 changed nothing"),
        ("Silent", MARK, "no episode's last info had is_success"),
    ],
)
def test_check_warns_of_a_curriculum_in_doubt(env, written, said):
    warnings = check_env(variant(written, env).request).warnings
    assert [said in warning for warning in warnings] == [True] * bool(said)


CASES = {
    "schedule": case(SCHEDULE, wrappers=[{"FrameStackObservation": {"stack_size": 2}}]),
    "mark": case(MARK, base=dqn),
    "overlap": case(MARK, overlap=True),
    "vector": case(SCHEDULE, "vector"),
    "rebuilt vector": case(MARK, "rebuilt", steps=2100),
    "many agents": case(MARK, "Pair", steps=2100),
    "env_python": case(SCHEDULE, env_python=sys.executable),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_each_episode_plays_its_lesson_and_a_resume_changes_nothing(trainer, tmp_path, name):
    whole, broken = (make_job(tmp_path, CASES[name], trial=trial) for trial in "ab")
    summary = trainer.train(whole).summary
    rows, scored = episodes_of(whole), Store(whole.location).rows("a", "evaluations")
    assert (rows["episode_return"] == rows["lesson.level"] * rows["episode_length"]).all()
    assert rows["lesson"].nunique() > 2 and summary.lessons[0] == (0, "level=1")
    assert (rows["final_lesson"] == (rows["lesson.level"] == 5)).all()
    assert (scored["episode_return"] == 5 * scored["episode_length"]).all()
    share = whole.settings.steps // whole.batch.steps_per_round // 10
    for _ in range(7):
        run = trainer.open(broken)
        for _ in range(share):
            run.advance(0)
        run.save("running")
    resumed = trainer.train(broken).summary
    assert (resumed.resumed, resumed.exact, resumed.lessons) == (True, True, summary.lessons)
    assert_same_trial(whole, broken)


class SeveralWorkers(LocalWorker):
    def __init__(self, size):
        self.size, self.workers = size, [LocalWorker() for _ in range(size)]

    def submit(self, method, arguments, on_pause):
        pairs = zip(self.workers, arguments, strict=True)
        results = [worker.submit(method, [each], on_pause)()[0][0] for worker, each in pairs]
        return lambda: (results, 0.0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["schedule", "mark", "overlap", "many agents"])
def test_the_worker_count_changes_no_lesson(trainer, tmp_path, name):
    job, played = make_job(tmp_path, CASES[name]), []
    for size in (1, 3):
        engine = FastEngine(job, trainer.build(job).agent, SeveralWorkers(size))
        engine.start(None)
        while engine.env_steps < job.stop_at:
            engine.run_round()
        engine.close()
        played.append(pd.DataFrame(engine.episodes))
    assert played[0]["lesson"].nunique() > 2
    pd.testing.assert_frame_equal(*played, check_exact=True)


def test_random_play_opens_the_lock_less_than_once_in_a_million_episodes(tmp_path):
    env = make_job(tmp_path, {"env": f"{LOCK}:Lock", "algorithm": "ppo"}).resolved.make()
    combination, chance, is_open = [], 1.0, False
    while not is_open:
        results = {}
        for key in range(env.action_space.n):
            env.reset()
            results[key] = [env.step(each) for each in (*combination, key)][-1]
        # Any other key ends the episode unpaid, so this is the only way.
        [key] = [key for key, (_, reward, ended, *_) in results.items() if reward or not ended]
        combination, chance = [*combination, key], chance / len(results)
        is_open = results[key][4]["is_success"]
    assert chance < 1e-6


@pytest.mark.slow
def test_every_score_is_of_the_last_lesson_unless_its_own_options_say_otherwise(tmp_path):
    experiment = case(SCHEDULE, seeds=1, test={"env_config": {"level": 7}})
    results = rlsweep.run(experiment, out=tmp_path, in_process=True)
    for rows, level in [(results.evaluations, 5), (results.scores, 7)]:
        assert set(rows["episode_return"] / rows["episode_length"]) == {level}
    for overrides, level in [(None, 5), ({"env_config.level": 2}, 2)]:
        again = results.evaluate(episodes=1, overrides=overrides)
        assert again["mean_return"].item() == level * again["mean_length"].item()


@pytest.fixture(scope="module")
def lock(tmp_path_factory):
    lessons = {"lessons": {"digits": list(range(1, 11))}, "episodes": 20}
    groups = {
        "neither": {},
        "curriculum": {"curriculum": lessons},
        "stuck": {"curriculum": lessons | {"episodes": 10**6}},
    }
    experiment = {"env": f"{LOCK}:Lock", "algorithm": "ppo", "steps": 16_000, "seeds": 1}
    experiment |= {"params": {"steps_per_round": 256, "lr": 3e-3}, "groups": groups}
    experiment |= {"baselines": {"expert": f"{LOCK}:expert"}, "target_return": 0.5}
    return rlsweep.run(experiment, out=tmp_path_factory.mktemp("lock"), in_process=True)


@pytest.mark.slow
def test_the_lock_is_learned_only_with_a_curriculum(lock):
    trials = lock.trials.set_index("variant")
    assert trials["success_rate"].to_dict() == {"neither": 0, "curriculum": 1, "stuck": 0}
    assert trials["env"].nunique() == 1


@pytest.mark.slow
def test_easy_lessons_count_for_no_figure(lock):
    trials = lock.trials.set_index("variant")
    assert trials.loc["curriculum", "steps_to_target"] > trials.loc["curriculum", "last_lesson_at"]
    assert trials.loc["stuck", ["train_return", "auc", "steps_to_target"]].isna().all()


@pytest.mark.slow
def test_the_diagnosis_names_the_help_that_fits_and_a_lesson_left(lock):
    said = " ".join(lock.summary(verbose=True).split())
    assert f"demonstrations: {LOCK}:expert" in said and "digits (now 10)" in said
    assert '"stuck" never reached the last lesson' in said and "then collapsed" not in said


@pytest.mark.slow
def test_a_tie_is_not_sent_to_the_auc_that_a_curriculum_lacks(tmp_path):
    experiment = {"env": f"{LOCK}:Lock", "algorithm": "ppo", "steps": 3000, "seeds": 2}
    experiment |= {"env_config": {"digits": 2}, "params": {"steps_per_round": 256, "lr": 3e-3}}
    experiment["groups"] = {"plain": {}, "eased": {"curriculum": {"digits": [[0, 1], [600, 2]]}}}
    said = " ".join(str(rlsweep.run(experiment, out=tmp_path, in_process=True)).split())
    assert " tie, with final return 1" in said and "--rank-by auc" not in said


@pytest.mark.slow
def test_a_saved_figure_marks_each_change(lock):
    plot = lock.plot()
    assert "Diamonds" in plot.caption and "'lesson': True" in str(plot.spec)
