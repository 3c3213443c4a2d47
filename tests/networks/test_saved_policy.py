import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from gymnasium import spaces

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.errors import InputError
from rlsweep.networks.description import LSTM, Dense, Network
from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.networks.policy import NumpyPolicy, Stochastic
from rlsweep.networks.policy_file import open_policy

PLAY = """
policy.reset(seed=0)
actions = [policy([n % 5, 1], mask=[1, n % 2, 1]) for n in range(40)]
"""


@pytest.fixture
def policy():
    """It samples, and has memory, masks and a normaliser."""
    rng = np.random.default_rng(0)

    def dense(outputs, inputs):
        return Dense(rng.normal(size=(outputs, inputs)).astype("f"), np.zeros(outputs, "f"))

    observations = ObservationCodec(ObservationCodec.from_space(spaces.Box(0, 9, (2,))).parts, 3)
    memory = LSTM(dense(16, 2), dense(16, 4))
    mean, scale = np.full(2, 2, "f"), np.full(2, 0.5, "f")
    network = Network(observations, (dense(8, 6), dense(3, 8)), "tanh", (), mean, scale, memory)
    head = Stochastic(ActionCodec.from_space(spaces.Discrete(3)))
    return LoadedPolicy(NumpyPolicy(network, head, greedy=False))


@pytest.mark.slow
def test_the_zip_plays_the_same_where_ray_and_torch_cannot_be_imported(policy, tmp_path):
    assert policy.save(tmp_path / "new" / "policy") == tmp_path / "new" / "policy.zip"
    exec(PLAY, here := {"policy": policy})
    script = (
        "import sys; sys.modules.update(ray=None, torch=None)\n"
        f"import rlsweep; policy = rlsweep.load_policy('new/policy.zip'){PLAY}print(actions)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert json.loads(output) == here["actions"] and len(set(here["actions"])) == 3


def test_a_wrong_or_damaged_file_is_named(policy, tmp_path):
    data = policy.save(tmp_path / "policy.zip").read_bytes()
    (tmp_path / "cut.zip").write_bytes(data[:-99])
    (tmp_path / "flipped.zip").write_bytes(data[:99] + b"?" + data[100:])
    (tmp_path / "text.zip").write_text("hello")
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    cases = {"cut": "cut off", "flipped": "damaged", "text": "no policy", "other": "no policy"}
    for name, words in (cases | {"gone": "could not be read"}).items():
        with pytest.raises(InputError, match=f"{name}.zip: .*{words}"):
            open_policy(tmp_path / f"{name}.zip")
    with pytest.raises(InputError, match=r"End its name in \.zip"):
        policy.save(tmp_path / "policy.onnx")
