"""Where the driver finds Ray: one of the run's own, which stays on this machine, or a cluster."""

import os
import secrets
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from rlsweep.errors import InputError
from rlsweep.sweep.messages import Launch

_IN_WORKERS = {
    # Without it, the order of a set of strings differs from one worker to the next.
    "PYTHONHASHSEED": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_ALWAYS = {
    **_IN_WORKERS,
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would otherwise upload the current folder.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_COLOR_PREFIX": "0",
    "PYTHONUNBUFFERED": "1",
    # The store is the record, so Tune's own logs and snapshots would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "120",
    # Else Tune itself restarts a trial whose node had notice, unseen and in the same generation.
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",
}
_ADDRESS_REMEDY = (
    "Give the HOST:PORT that `ray start --head` printed (port 6379 by default), and run this on "
    "one of the cluster's nodes. From any other machine, use `rlsweep submit`."
)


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
    for name in ("RAY_ADDRESS", "RAY_AUTH_TOKEN_PATH"):
        environment.pop(name, None)
    return environment | {
        "RAY_TMPDIR": str(scratch),
        # Despite its name, this keeps every listener on loopback on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "OMP_NUM_THREADS": inherited.get("OMP_NUM_THREADS", "1"),
        # threadpoolctl cannot limit Apple's Accelerate.
        "VECLIB_MAXIMUM_THREADS": inherited.get("VECLIB_MAXIMUM_THREADS", "1"),
        # These feed a dashboard, and there is none.
        "RAY_enable_metrics_collection": "0",
        "RAY_task_events_report_interval_ms": "0",
    }


def require_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if address != "auto":
        _require_open(address)
    names = (process.info["name"] or "" for process in psutil.process_iter(["name"]))
    if not any(name.startswith("raylet") for name in names):
        raise InputError(address, "this machine is not a node of a Ray cluster.", _ADDRESS_REMEDY)


def _require_open(address: str) -> None:
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or "@" in address or "/" in address:
        # It is not repeated, as it may hold credentials.
        raise InputError("--address", "this is not HOST:PORT or auto.", _ADDRESS_REMEDY)
    try:
        socket.create_connection((host, port), timeout=3).close()
    except OSError as error:
        cause = f"no Ray cluster answers here: {error.strerror or error}."
        raise InputError(address, cause, _ADDRESS_REMEDY) from None


def connect(launch: Launch) -> None:
    import ray
    from ray.exceptions import AuthenticationError, RuntimeEnvSetupError

    address = str(launch.address)
    try:
        ray.init(address=address, runtime_env={**launch.runtime_env, "env_vars": _IN_WORKERS})
    except AuthenticationError:
        raise InputError(
            address,
            "the cluster's token is missing or wrong.",
            "Put it in RAY_AUTH_TOKEN or ~/.ray/auth_token; `ray get-auth-token` on the head "
            "prints it. For a cluster without one, set RAY_AUTH_MODE=disabled.",
        ) from None
    except (ConnectionError, RuntimeError, ValueError, RuntimeEnvSetupError) as error:
        text = " ".join(str(error).split())
        if text.startswith("Version mismatch"):
            remedy = "Use the cluster's versions of Ray and Python here."
            raise InputError(address, text, remedy) from None
        cause = f"this cluster could not be joined: {text}"
        raise InputError(address, cause, _ADDRESS_REMEDY) from None
