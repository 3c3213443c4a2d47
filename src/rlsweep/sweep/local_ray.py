"""The environment of the Ray driver, which keeps a local run on this machine."""

import os
import secrets
import site
import tempfile
from collections.abc import Mapping
from pathlib import Path

from rlsweep.training.process import REAL_HOME

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would otherwise upload the current folder.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_COLOR_PREFIX": "0",
    "PYTHONUNBUFFERED": "1",
    # The store is the record, so Tune's own logs and snapshots would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "120",
}


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Ray puts sockets some 80 characters below it, and a socket's path may have only 104."""
    short = os.name != "posix" or len(tempfile.gettempdir()) <= 12
    return tempfile.TemporaryDirectory(
        "", "rl", None if short else "/tmp", ignore_cleanup_errors=True
    )


def driver_environment(
    scratch: Path, *, local: bool, inherited: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """Ray reads most of these on import, which is one reason why the driver is its own process."""
    environment = {**inherited, **_ALWAYS}
    if not local:
        # Ray would try for minutes to reach a port that is open but not a cluster's.
        patience = {"RAY_gcs_server_port_wait_time_s": "1", "RAY_py_gcs_connect_timeout_s": "4"}
        return patience | environment
    # Ray asks three cloud metadata services where it runs unless this file is in the home folder,
    # and has no switch for that. A private home also takes whatever else it would write there.
    home = scratch / "home"
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    for name in ("RAY_ADDRESS", "RAY_AUTH_TOKEN_PATH"):
        environment.pop(name, None)
    return environment | {
        "HOME": str(home),
        "USERPROFILE": str(home),
        REAL_HOME: inherited.get("HOME", ""),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_TMPDIR": str(scratch),
        # Despite its name, this keeps every listener on loopback on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "OMP_NUM_THREADS": inherited.get("OMP_NUM_THREADS", "1"),
    }
