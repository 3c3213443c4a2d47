import os
from pathlib import Path

import pytest

from rlsweep.envs.loading.importer import unload

TESTS = Path(__file__).parents[1]


def tool(name):
    python = Path(os.environ.get("RLSWEEP_TEST_TOOLS", TESTS.parent / ".tools"), name, "bin/python")
    if not python.exists():
        pytest.skip(f"needs .tools/{name}, which .ci/run installs")
    return str(python)


@pytest.fixture
def python38():
    return tool("python3.8")


@pytest.fixture
def unity(tmp_path):
    """The settings for a build of the stand-in player, started with these arguments."""
    python, build = tool("unity"), tmp_path / "Game.x86_64"
    build.write_text(f'#!/bin/sh\nexec "{python}" "{TESTS}/data/unity_player.py" "$@"\n')
    build.chmod(0o755)

    def settings(*arguments, **config):
        config = {"file": str(build), "arguments": list(arguments), **config}
        return {"env": "unity", "env_python": python, "env_config": config, "num_envs": 1}

    return settings


@pytest.fixture(autouse=True)
def forget_envs():
    yield
    unload()
