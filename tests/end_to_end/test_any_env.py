"""Each space and each way of giving an env, learned on both engines.

The cases share one sweep, started from a script as a user would, and each pairs a way of giving
the env with an observation space and an action space.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rlsweep

pytestmark = pytest.mark.ray

PROJECT = Path(__file__).parent / "any_env"
CASES = ["class", "factory", "id", "config-dict", "installed", "tune", "script", "wrappers"]
HALF_TRAINED = "half-trained-stock"
VARIANTS = [
    *(f"{case}-{engine}" for case in [*CASES, "cameras", "dqn"] for engine in ("fast", "stock")),
    "camera-fast",
]


def python(folder, *arguments, status=0):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done


def install_a_copy(site):
    """The same env as the installed package ``signal_pack``, which registers its own id."""
    package = shutil.copytree(PROJECT, site / "signal_pack")
    (site / "signal_pack-1.0.dist-info").mkdir()
    source = (package / "signals.py").read_text().replace("from pairs", "from .pairs")
    source = source.replace("Signal-v0", "PackedSignal-v0").replace("signals:", "signal_pack:")
    (package / "__init__.py").write_text(source)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("any_env") / "project"
    shutil.copytree(PROJECT, folder)
    shutil.copy(Path(__file__).parents[2] / "envs" / "beacons.py", folder)
    install_a_copy(folder / "site")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder / "site"), prepend=":")
        patch.setenv("SIGNAL_LOG", str(folder.parent / "log"))
        python(folder, "train.py")
        patch.delenv("SIGNAL_LOG")
        yield folder


@pytest.fixture(scope="module")
def trials(folder):
    return rlsweep.load(folder / "out").trials.set_index("variant")


@pytest.fixture(scope="module")
def replayed(folder):
    return json.loads(python(folder, "replay.py").stdout)


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_learns_to_act_on_its_observation(trials, variant):
    trial = trials.loc[variant]
    assert trial["status"] == "finished", trial["error"]
    assert trial["engine"] == variant.rpartition("-")[2]
    assert trial["workers"] == (trial["engine"] == "fast" or variant == "script-stock")
    # Four steps pay 2 to a policy that ignores the observation, and 4 to a perfect one.
    assert trial["final_return"] > 3.2


def test_the_pixel_env_is_solved_with_both_its_camera_and_its_vector(trials):
    assert trials.loc["beacons-fast", "success_rate"] >= 0.9


def test_the_half_trained_policy_stays_inside_its_bounds(trials):
    """So its score shows any change in its arithmetic, which a clipped action would hide."""
    assert 1.5 < trials.loc[HALF_TRAINED, "best_return"] < 3.2


@pytest.mark.parametrize("variant", [*VARIANTS, HALF_TRAINED])
def test_the_loaded_policy_and_its_export_give_the_recorded_score(trials, replayed, variant):
    scores = replayed[trials.loc[variant, "trial"]]
    assert scores["policy"] == pytest.approx(trials.loc[variant, "best_return"], rel=1e-12)
    assert scores["onnx"] == pytest.approx(scores["policy"], rel=1e-5)


def test_every_env_was_closed_and_no_two_live_ones_shared_an_index(folder):
    events = [line.split() for line in (folder.parent / "log").read_text().splitlines()]
    live = set()
    for event, index, _ in events:
        assert (index in live) == (event == "close")
        live ^= {index}
    assert not live and len({pid for *_, pid in events}) > 1


def test_evaluate_rebuilds_the_env_from_the_results_alone(folder, trials, tmp_path):
    shutil.copytree(folder / "out", tmp_path / "out")
    command = ["-m", "rlsweep", "evaluate", "out", "--format", "json", "--trial"]
    folder.rename(away := folder.with_name("away"))
    try:
        names = "wrappers-fast", "script-fast"
        runs = [python(tmp_path, *command, trials.loc[name, "trial"]) for name in names]
    finally:
        away.rename(folder)
    [wrapped], [scripted] = (json.loads(run.stdout) for run in runs)
    assert wrapped["mean_return"] > 3.2 and wrapped["mean_return"] != wrapped["recorded_return"]
    assert scripted["mean_return"] == pytest.approx(scripted["recorded_return"], rel=0.2)
