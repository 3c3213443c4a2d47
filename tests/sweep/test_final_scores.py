"""Baselines and the test env, from the experiment file to the store."""

import pickle
import shutil
import sys
from pathlib import Path

import pytest

import rlsweep
from rlsweep import running
from rlsweep.analysis.loading import variant_results
from rlsweep.analysis.ranking import rankings
from rlsweep.cluster.fetching import fetch
from rlsweep.envs.loading.importer import unload
from rlsweep.envs.seeds import Stream, episode_seed
from rlsweep.errors import InputError
from rlsweep.results.frames import StoredSweep
from rlsweep.results.store import Store
from rlsweep.results.versions import open_sweeps
from rlsweep.sweep.final_scores import try_baselines
from rlsweep.sweep.options import JOB_FILE, RunOptions, job_files
from rlsweep.sweep.progress import Display
from rlsweep.sweep.ray_session import RaySession
from rlsweep.sweep.run import run_sweep
from rlsweep.sweep.stored_policies import find_trial

pytestmark = pytest.mark.slow

ENV = '''
from pathlib import Path
import gymnasium as gym
import numpy as np

class Coin(gym.Env):
    """Calling the sign pays `pay`. Each episode also has luck, whoever plays it."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, pay=1, size=1, tips=None):
        self.observation_space = gym.spaces.Box(-1, 1, (size,))
        self.pay, self.tips, self.resets = pay, tips, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.luck, self.t = self.np_random.random(), 0
        self.tip = float(Path(__file__).with_name(self.tips).read_text()) if self.tips else 0
        return self.see(), {}

    def see(self):
        self.sign = self.np_random.choice([-1, 1])
        return np.full(self.observation_space.shape, self.sign, np.float32)

    def step(self, action):
        self.t += 1
        right = action == (self.sign > 0)
        reward = self.pay * right + (self.luck + self.tip) * (self.t == 4)
        return self.see(), float(reward), self.t == 4, False, {"one": 1}
'''
RULES = """
import ctypes, time

def call(observation):
    return int(observation[0] > 0)

def raises(observation):
    return 1 / 0

def illegal(observation):
    return 7

def crashes(observation):
    ctypes.string_at(0)

def hangs(observation):
    time.sleep(600)
"""
BASE = {
    "env": "coin.py:Coin",
    "algorithm": "ppo",
    "steps": 64,
    "seeds": 2,
    "num_envs": 2,
    "params": {"steps_per_round": 16, "minibatch_size": 16, "num_epochs": 2, "hiddens": [4]},
    "evaluation": {"every": 16, "episodes": 2, "final_episodes": 5},
}
RULE = {"rule": "rules.py:call"}


class Notes(Display):
    text = ""

    def note(self, text):
        self.text += f"{text}\n"


def planned(out="out", **settings):
    try:
        return running.prepare(BASE | settings, None, out, in_process=True)
    finally:
        unload()


def ran(out="out", in_process=True, **settings):
    (plan, store), notes = planned(out, **settings), Notes()
    outcome = run_sweep(plan, store, RunOptions(in_process=in_process), notes)
    unload()
    return StoredSweep.open(store), outcome, notes.text


def files(under):
    return {path: path.read_bytes() for path in Path(under).rglob("*") if path.is_file()}


def means(stored, split):
    rows = stored.scores[stored.scores["split"] == split]
    return rows.groupby("baseline")["episode_return"].mean().to_dict()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coin")
    for name, text in {"coin.py": ENV, "rules.py": RULES, "tips.txt": "100"}.items():
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        ran()
    return folder


@pytest.fixture(autouse=True)
def project(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "project"))
    monkeypatch.setattr(RaySession, "train", lambda *_: pytest.fail("Ray was started."))


def test_added_later_they_touch_no_trial_and_play_the_agents_episodes():
    before = files("out/trials")
    stored, outcome, _ = ran(
        in_process=False, baselines=RULE, test={"episodes": 3}, same_reward=True
    )
    assert files("out/trials") == before and not stored.sweep.earlier and not outcome.unscored
    scores = stored.scores.assign(luck=lambda rows: (rows["episode_return"] % 1).round(6))
    assert set(scores["baseline"].dropna()) == {"rule", "random"}
    assert (scores.query("baseline == 'rule'")["episode_return"] // 1 == 4).all()
    for trial in stored.sweep.trials:
        final = stored.trial_rows(trial.id, "evaluations").query("kind == 'final'")
        own = scores[scores["seed"] == trial.seed]
        for _, rows in own.query("split == 'validation'").groupby("baseline"):
            assert list(rows["luck"]) == list((final["episode_return"] % 1).round(6))
    # Three players meet each test episode, and nobody met it before.
    assert set(scores.query("split == 'test'").groupby("luck").size()) == {3}
    assert scores["luck"].nunique() == 2 * (5 + 3)
    assert stored.trials["test_return"].notna().all()


def test_only_what_is_missing_is_played_and_nothing_is_stale():
    settings = {"baselines": RULE, "test": {"env_config": {"tips": "tips.txt"}}}
    before, first = files("out/trials"), ran(**settings)[0]
    tested, validated = first.trials["test_return"], means(first, "validation")
    assert "Scoring" not in ran(**settings)[2]

    Path("rules.py").write_text(RULES.replace("> 0", "< 0"))
    stored, _, said = ran(**settings)
    assert "Scoring the baseline rule.\n" in said
    assert means(stored, "validation")["rule"] == pytest.approx(validated["rule"] - 4)

    Path("tips.txt").write_text("2000")
    stored, _, said = ran(**settings)
    assert "The test env has changed" in said
    assert list(stored.trials["test_return"]) == pytest.approx(list(tested + 1900))

    for path in Path("out/scores").iterdir():
        path.write_text("[{")
    assert StoredSweep.open(stored.store).scores.empty
    assert not ran(**settings)[0].unscored
    assert files("out/trials") == before


def test_a_rules_own_files_are_scored_again_and_retrain_nothing():
    Path("tabled.py").write_text('def call(seen):\n    return int(open(f"tables/{0}").read())')
    Path("tables").mkdir()
    before, scores = files("out/trials"), []
    for action in "01":
        Path("tables/0").write_text(action)
        stored = ran(baselines={"table": {"rule": "tabled.py:call", "files": ["tables"]}})[0]
        scores.append(means(stored, "validation")["table"])
    assert scores[0] != scores[1] and files("out/trials") == before


def test_a_baselines_metrics_follow_record_info():
    for how, expected in (("last", 1), ("sum", 4)):
        stored = ran(baselines=RULE, seeds=1, record_info={"one": how})[0]
        assert set(stored.scores["one"]) == {expected}


def test_a_file_that_only_a_late_test_episode_reads_is_tested_again_and_retrains_nothing():
    late = "if self.tips and seed == LATE else 0"
    code = ENV.replace("if self.tips else 0", late).replace("(self.tips)", '("tips" + ".txt")')
    Path("coin.py").write_text(f"{code}\nLATE = {episode_seed(0, Stream.TEST, 0, 4)}")
    settings = {"seeds": 1, "test": {"env_config": {"tips": True}}}
    first = ran("late", **settings)[0].trials
    Path("tips.txt").write_text("600")
    second = ran("late", **settings)[0].trials
    assert list(second["trial"]) == list(first["trial"])
    assert second["test_return"][0] == pytest.approx(first["test_return"][0] + 500 / 5)


@pytest.mark.parametrize(
    ("names", "in_process"), [(("raises", "illegal"), True), (("crashes", "hangs"), False)]
)
def test_a_faulty_baseline_costs_only_its_own_row(names, in_process):
    faulty = {name: f"rules.py:{name}" for name in names}
    recovery = {} if in_process else {"env_timeout": 2}
    stored, outcome, said = ran(in_process=in_process, baselines=faulty | RULE, recovery=recovery)
    assert (outcome.unscored, outcome.failed) == (2, 0)
    assert all(said.count(f"the baseline {name} was not scored") == 1 for name in names)
    assert set(means(stored, "validation")) == {"rule", "random"}
    assert {score.baseline for score in stored.unscored} == set(names)
    assert set(stored.trials["status"]) == {"finished"}


def test_a_function_from_python_travels_in_a_submitted_job():
    tabled = {"rule": "rules.py:call", "files": ["tips.txt"]}
    plan, _ = planned(baselines={"mine": lambda observation: 1, "tabled": tabled})
    sent = pickle.loads(job_files(plan, "out", RunOptions())[JOB_FILE])[0].for_folder(None)
    there, here = (each.baselines_of(each.variants[0])["mine"] for each in (sent, plan))
    assert there.identity == here.identity


def test_stored_baselines_play_anywhere_but_only_once_trusted(tmp_path, monkeypatch, capsys):
    def played(**options):
        return set(rlsweep.load("copy").evaluate(episodes=2, **options)["variant"])

    ran(baselines=RULE | {"packed": lambda observation: 1})
    fetch(Store("out"), Store("copy"))
    Path("rules.py").unlink()
    assert played() == {"ppo", "rule", "packed", "random"}

    [pickled] = Path("copy/source/baselines").glob("*/object.pkl")
    original = pickled.read_bytes()
    pickled.write_bytes(b"cos\nmkdir\n(Vunpickled\ntR.")
    assert played() == played(all_trials=True) == {"ppo", "rule", "random"}
    assert "rlsweep trust" in capsys.readouterr().err and not Path("unpickled").exists()

    pickled.write_bytes(original)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another account"))
    assert sum("the baseline" in line for line in rlsweep.trust("copy")) == 2
    assert played(all_trials=True) == {"ppo", "rule", "packed", "random"}
    assert [path.name for path in (tmp_path / "another account/rlsweep").iterdir()] == ["trusted"]


def test_no_credentials_are_stored_with_a_baseline(monkeypatch):
    Path("credentials.py").write_text("KEY = 'hunter2'")
    Path(".env").write_text("KEY=hunter2")
    rule = "def rule(obs): return int(credentials.KEY in open('.env').read())"
    Path("mine.py").write_text(f"import credentials\n{rule}")
    monkeypatch.syspath_prepend(Path.cwd())
    try:
        import mine

        stored = ran(baselines={"named": "mine.py:rule", "packed": mine.rule})[0]
    finally:
        for name in ("mine", "credentials"):
            sys.modules.pop(name, None)
    assert set(means(stored, "validation")) == {"named", "packed", "random"}
    assert not [path for path, data in files("out").items() if b"hunter2" in data]


def test_check_plays_each_baseline():
    with pytest.raises(InputError, match="ZeroDivisionError"):
        try_baselines(planned(baselines={"mine": "rules.py:raises"})[0])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"baselines": {"rule": "rules.py:cal"}}, "cal"),
        ({"baselines": ["rules.py:call"]}, "must give each baseline a name"),
        ({"baselines": {"random": "rules.py:call"}}, "another name"),
        ({"baselines": {"ppo": "rules.py:call"}}, "a baseline and a variant are both called ppo"),
        ({"baselines": RULE, "evaluation": False}, "no episodes for a baseline"),
        ({"sweep": {"baselines.a": ["rules.py:call", "rules.py:raises"]}}, "share a row"),
        ({"test": {"env_config": {"size": 2}}}, r"\(1,\) in training, but .* \(2,\) in test"),
        ({"test": {"greedy": True}}, "The keys here are episodes, env_config"),
        ({"test": True, "seeds": {"min": 3, "max": 4, "by": "test_return"}}, "chooses nothing"),
    ],
)
def test_bad_settings_are_refused_before_training(settings, words):
    with pytest.raises(InputError, match=words):
        planned(**settings)


def test_the_test_env_is_laid_over_the_evaluation_env():
    evaluation = {"env_config": {"pay": 2, "tips": "tips.txt"}, "max_episode_steps": 9}
    plan, _ = planned(evaluation=evaluation, test={"env_config": {"pay": 3}})
    factory = plan.test_env(plan.variants[0]).factory
    assert factory.config["pay"] == 3 and "tips" in factory.config
    assert factory.max_episode_steps == 9


def test_scores_are_fetched_and_folders_never_mix_two_rules_of_one_name():
    stored = ran(baselines=RULE, test=True)[0]
    fetch(stored.store, Store("copy"))
    assert open_sweeps(["copy"]).scores.equals(stored.scores)
    Path("rules.py").write_text(RULES.replace("> 0", "< 0"))
    newer = ran(baselines=RULE, test=True, seeds=1)[0]
    both = open_sweeps(["copy", "out"])
    assert means(both, "test")["rule"] == means(newer, "test")["rule"] < 1
    assert both.trials["test_return"].notna().sum() == 3


def test_changing_the_test_env_changes_no_choice():
    """The second test env pays for mistakes, so whatever it had a say in would turn round."""
    settings = {
        "seeds": 1,
        "params": BASE["params"] | {"lr": 1e-9},  # The search's own baseline learns nothing.
        "evaluation": {"every": 32, "episodes": 2, "final_episodes": 4},
        "search": {
            "candidates": 2,
            "space": {"params.lr": {"log_uniform": [0.03, 0.3]}},
            "confirm": {"top": 1, "seeds": {"min": 3, "max": 4}},
        },
    }
    choices, tested = [], []
    for pay in (1, -1):
        stored = ran(f"pay{pay}", test={"env_config": {"pay": pay}}, **settings)[0]
        store, trials = stored.store, stored.trials
        [ranking] = rankings(stored, variant_results(stored), None)
        chosen = ["trial", "status", "env_steps", "best_env_steps", "greedy", "fingerprint"]
        choices.append(
            {
                "trials": trials[chosen].to_json(),
                "policies": [store.policy(trial, "best")[1] for trial in trials["trial"]],
                "search": stored.search,
                "seeds": stored.auto_seeds,
                "ranking": [result.name for result in ranking.contenders],
                "top": find_trial(store, None, "best").id,
            }
        )
        is_candidate = trials["variant"].str.startswith("candidate")
        assert list(trials["test_return"].isna()) == list(is_candidate)
        tested.append(trials.groupby("variant")["test_return"].mean().dropna())
    assert choices[0] == choices[1]
    assert tested[0].idxmax() == tested[1].idxmin() != tested[1].idxmax()
