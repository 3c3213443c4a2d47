"""The command under a shell's pipes and locales."""

import os
import subprocess

import pytest
from commands import RLSWEEP, write_experiment

CARTPOLE = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000}


@pytest.mark.slow
def test_pipes_that_nobody_reads_stop_nothing(tmp_path):
    file = write_experiment(tmp_path / "e.yaml", **CARTPOLE)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        assert (
            subprocess.run([*RLSWEEP, "plan", file], stdout=closed, stderr=closed).returncode == 0
        )


@pytest.mark.slow
def test_an_ascii_locale_can_name_any_folder(tmp_path):
    write_experiment(tmp_path / "größe.yaml", **CARTPOLE, name="実験", groups={"名前": {}})
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(
        [*RLSWEEP, "plan", "größe.yaml"], cwd=tmp_path, env=ascii_only, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert "名前" in done.stdout.decode()
    assert "実験: 1 variant" in done.stderr.decode()
