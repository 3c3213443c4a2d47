import re
import shlex
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from ray.autoscaler._private.util import prepare_config, validate_config

ROOT = Path(__file__).parents[2]


@pytest.fixture
def config():
    return prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))


def test_it_passes_rays_schema(config):
    validate_config(config)


def test_it_pins_every_dependency_to_the_tested_version(config):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    tested = dict(
        re.findall(r"^(\S+)==(\S+)$", (ROOT / "constraints.txt").read_text().lower(), re.M)
    )
    pins = {
        pin.name.lower(): str(pin.specifier)
        for pin in map(Requirement, shlex.split(config["setup_commands"][-1])[2:])
    }
    needed = [*project["dependencies"], *project["optional-dependencies"]["search"]]
    names = [Requirement(text).name.lower() for text in needed]
    assert pins == {name: f"=={tested[name]}" for name in names}
    assert f":{tested['ray']}-" in config["docker"]["image"]


def test_it_has_an_image_in_any_region_and_torch_without_cuda(config):
    for kind in config["available_node_types"].values():
        assert kind["node_config"]["ImageId"].startswith("resolve:ssm:/aws/service/")
    first, rest = map(shlex.split, config["setup_commands"])
    assert first[2].startswith("torch==") and first[2] in rest
    assert first[-1].endswith("/cpu")


def test_it_needs_a_token_and_hides_the_dashboard(config):
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
