"""A local run stays on this machine. No request is ever made here."""

from pathlib import Path

from rlsweep.sweep.driver.launch import driver_environment


def test_only_rays_dashboard_process_asks_a_metadata_service():
    """A local run does not start it, which test_local_run.py shows."""
    import ray

    root = Path(ray.__file__).parent
    files = (
        p for part in ("_private", "_common", "dashboard") for p in root.glob(f"{part}/**/*.py")
    )
    asking = (b"get_cluster_config_to_report(", b"get_cloud_from_metadata_requests(")
    callers = {path.name for path in files if any(call in path.read_bytes() for call in asking)}
    assert callers == {"usage_lib.py", "usage_stats_head.py"}


def test_the_users_own_settings_cannot_open_a_local_run(tmp_path):
    user = {"RAY_ADDRESS": "elsewhere:6379", "RAY_AUTH_MODE": "disabled"}
    user |= {"RAY_USAGE_STATS_ENABLED": "1", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    first, second = (driver_environment(tmp_path, local=True, inherited=user) for _ in range(2))
    assert "RAY_ADDRESS" not in first
    assert first["RAY_USAGE_STATS_ENABLED"] == first["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert first["RAY_AUTH_MODE"] == "token"
    assert first["RAY_AUTH_TOKEN"] != second["RAY_AUTH_TOKEN"]


def test_the_users_home_with_its_aws_keys_is_left_in_place(tmp_path):
    user = {"HOME": "/home/user", "USERPROFILE": "C:\\Users\\user"}
    assert user.items() <= driver_environment(tmp_path, local=True, inherited=user).items()


def test_rays_processes_share_a_hash_seed_and_take_one_thread(tmp_path):
    environment = driver_environment(tmp_path, local=True, inherited={"PYTHONHASHSEED": "random"})
    assert (environment["PYTHONHASHSEED"], environment["VECLIB_MAXIMUM_THREADS"]) == ("0", "1")
