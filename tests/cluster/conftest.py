import shutil
import uuid
from pathlib import Path

import pytest
from clusters import BUCKET, s3_server


@pytest.fixture(scope="session")
def starting_s3():
    """None without SeaweedFS."""
    if shutil.which("weed") is None:
        yield None
        return
    with s3_server() as server:
        yield server


@pytest.fixture
def bucket(starting_s3, monkeypatch):
    """A new s3:// folder, which this process has the keys to."""
    if starting_s3 is None:
        pytest.skip("The S3 tests need SeaweedFS: put `weed` on PATH, as .ci/run does.")
    starting_s3.wait()
    for name in "AWS_ENDPOINT_URL_S3", "AWS_SESSION_TOKEN", "AWS_PROFILE":
        monkeypatch.delenv(name, raising=False)
    for name, value in starting_s3.variables.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex[:8]}"


@pytest.fixture
def experiment(tmp_path):
    """An experiment file whose env needs a neighbouring module and a git-ignored data file."""
    project = shutil.copytree(Path(__file__).with_name("project"), tmp_path / "project")
    (project / "scale.txt").write_text("0.5")
    (project / ".gitignore").write_text("*.txt\n")
    return project / "pole.yaml"
