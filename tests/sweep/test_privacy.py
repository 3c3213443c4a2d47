"""The guard against Ray's cloud metadata requests, shown with mocks: no request is ever made."""

import os
from pathlib import Path
from unittest import mock

import pytest

from rlsweep.sweep.local_ray import driver_environment
from rlsweep.training.process import restore_home


@pytest.mark.parametrize(("guarded", "requests"), [(False, 1), (True, 0)])
def test_ray_asks_no_metadata_service(tmp_path, guarded, requests):
    from ray._common.usage import usage_lib

    user = {"HOME": str(tmp_path)}
    environment = driver_environment(tmp_path, local=True, inherited=user) if guarded else user
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch.object(usage_lib, "get_cloud_from_metadata_requests") as ask,
    ):
        usage_lib.get_cluster_config_to_report(
            str(Path("~/ray_bootstrap_config.yaml").expanduser())
        )
    assert ask.call_count == requests


def test_ray_still_looks_for_that_file():
    import ray

    source = Path(ray.__file__).parent / "dashboard/modules/usage_stats/usage_stats_head.py"
    assert 'os.path.expanduser("~/ray_bootstrap_config.yaml")' in source.read_text()


def test_the_users_own_settings_cannot_open_a_local_run(tmp_path):
    user = {"HOME": "/home/user", "RAY_ADDRESS": "elsewhere:6379", "RAY_AUTH_MODE": "disabled"}
    user |= {"RAY_USAGE_STATS_ENABLED": "1", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    first, second = (driver_environment(tmp_path, local=True, inherited=user) for _ in range(2))
    assert "RAY_ADDRESS" not in first
    assert first["RAY_USAGE_STATS_ENABLED"] == first["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert first["RAY_AUTH_MODE"] == "token"
    assert first["RAY_AUTH_TOKEN"] != second["RAY_AUTH_TOKEN"]
    with mock.patch.dict(os.environ, first):
        restore_home()
        assert os.environ["HOME"] == "/home/user"
