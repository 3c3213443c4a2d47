"""``network`` and ``network_config``, from the experiment file to the plan and back."""

import pickle
import shutil

import pytest
from gymnasium import spaces

from rlsweep.errors import InputError
from rlsweep.planning.trials import trials_of
from rlsweep.spec.reading import read_experiment
from rlsweep.sweep.fit import memory_of
from rlsweep.sweep.plan import make_plan
from rlsweep.sweep.search.best import _repointed

NETS = """
from pathlib import Path
from torch import nn
from sizes import LEAST

class Net(nn.Linear):
    def __init__(self, space, width=3, extra=None):
        more = int(Path(extra).read_text()) if extra else 0
        super().__init__(space.shape[0], LEAST + width + more)
"""
HEAD = "env: CartPole-v1\nalgorithm: ppo\nsteps: 10\nseeds: 1\n"


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    for name, text in {"nets.py": NETS, "sizes.py": "LEAST = 1", "extra.txt": "10"}.items():
        (folder / name).write_text(text)
    return folder


def plan(folder, text):
    (folder / "a.yaml").write_text(HEAD + text)
    return make_plan(read_experiment(folder / "a.yaml"), None, in_process=True)


def ids(folder, text):
    return [trial.id for trial in trials_of(plan(folder, text).variants)]


def test_the_id_follows_the_code_its_imports_its_arguments_and_their_files(project, tmp_path):
    text = "network: nets.py:Net\nnetwork_config: {extra: extra.txt}\n"
    seen = [*ids(project, ""), *ids(project, "network: nets.py:Net"), *ids(project, text)]
    assert ids(shutil.copytree(project, tmp_path / "moved"), text) == seen[-1:]
    edits = {"nets.py": NETS.replace("=3", "=4"), "sizes.py": "LEAST = 2", "extra.txt": "11"}
    for name, edited in edits.items():
        (project / name).write_text(edited)
        seen += ids(project, text)
    assert len(set(seen)) == 6


def test_a_sweep_checks_each_network_and_keeps_the_built_in_ones_trial(project):
    text = "sweep: {network: [null, 'nets.py:Net'], network_config.width: [2, 5]}"
    checked = plan(project, text).checked()
    reports = [checked.network_check(variant) for variant in checked.variants]
    assert [report and report.features for report in reports] == [None, None, 3, 6]
    assert trials_of(checked.variants)[0].id == ids(project, "")[0]


def test_memory_counts_the_networks_weights(project):
    checked = plan(
        project, "network: nets.py:Net\nsweep: {network_config.width: [1, 9999]}"
    ).checked()
    narrow, wide = (memory_of(checked, variant).checkpoint for variant in checked.variants)
    assert wide - narrow > 3 * 4 * 9998 * (5 + 64)


def test_a_plan_builds_the_network_where_the_users_files_are_not(project):
    text = "network: nets.py:Net\nnetwork_config: {extra: extra.txt}"
    sent = pickle.dumps(plan(project, text))
    shutil.rmtree(project)
    module = pickle.loads(sent).variants[0].network.build(spaces.Box(-1, 1, (4,)))
    assert module.out_features == 14


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("network: nets.py:Net\nnetwork_config: {widht: 2}", r"(?s)a.yaml:6: .*mean width\?"),
        ("network: nets.py:net", r"(?s)a.yaml:5: .*mean Net\?"),
        ("network: net.py:Net", r"(?s)a.yaml:5: .*mean nets.py\?"),
        ("network: nets.py:Net\nnetwork_config: {width: wide}", "nets.py:9: building Net raised"),
        ("network_config: {width: 2}", "a.yaml:5: .*none is named"),
        ("network: nets.py:Net\nengine: stock", "a.yaml:6: .*has no network"),
    ],
)
def test_a_mistake_is_refused_with_its_place(project, text, words):
    with pytest.raises(InputError, match=words):
        plan(project, text).checked()


@pytest.mark.parametrize(
    ("written", "moved"),
    [
        ("nets.py:Net", "../nets.py:Net"),
        ("nets:Net", "../nets.py:Net"),
        ("lib.rules:reorder", "../lib/rules.py:reorder"),
        ("ppo", "../ppo.zip"),
        ("old:abc:last", "../old:abc:last"),
        ({"model": "ppo", "vec_normalize": False}, {"model": "../ppo.zip", "vec_normalize": False}),
        ("installed.package:rule", "installed.package:rule"),
        ("random", "random"),
    ],
)
def test_best_yaml_finds_code_and_policies_from_the_results_folder(project, written, moved):
    for name in ("lib/rules.py", "ppo.zip", "ppo.py", "old/sweep.json", "random.py"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).touch()
    settings = {"env": "CartPole-v1", "baselines": {"a": written}, "network": written}
    settings["network_config"] = {"extra": "extra.txt"}
    found = _repointed(settings, {}, project, project / "results")
    assert found["baselines"]["a"] == found["network"] == moved
    assert found["network_config"] == {"extra": "../extra.txt"}
