"""A Ray of the run's own, which stays on this machine and starts no more than it needs."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from rlsweep.sweep import idle_agent

# Without it, the order of a set of strings differs from one worker to the next.
SAME_HASHES = {"PYTHONHASHSEED": "0"}
_ALWAYS = {
    **SAME_HASHES,
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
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
}
# The raylet insists on a live dashboard agent, and waits over a second for the real one. This one
# only lasts as long as the raylet.
_IDLE_AGENT = subprocess.list2cmdline([sys.executable, "-IS", idle_agent.__file__])
_AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port")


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


def start_ray(cores: int, resources: Mapping[str, float], workers: int) -> None:
    """Without the processes that serve a dashboard or an autoscaler, for which Ray has no switch.

    Even with ``include_dashboard=False`` it would wait for a dashboard process, whose one module
    asks three cloud metadata services where it runs. Only ``workers`` processes are started ahead
    of need, and Tune is imported while they boot.
    """
    import ray
    from ray._private import services
    from ray._private.node import Node
    from ray._raylet import persist_port  # type: ignore[attr-defined]

    start_process = services.start_ray_process

    def start_lean(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type != "raylet":
            return start_process(command, process_type, **options)
        # Of a repeated flag, the last counts.
        flags = (
            f"--dashboard_agent_command={_IDLE_AGENT}",
            f"--num_prestart_python_workers={workers}",
        )
        raylet = start_process([*command, *flags], process_type, **options)
        import_module("ray.tune")
        return raylet

    def do_without_dashboard(node: Node, **options: Any) -> None:
        # The raylet waits for its agent to name these ports. -1 says that one is not in use.
        for name in _AGENT_PORTS:
            persist_port(node.get_session_dir_path(), node.node_id, name, -1)

    with (
        patch.object(Node, "start_api_server", do_without_dashboard),
        patch.object(Node, "start_monitor"),
        patch.object(services, "start_ray_process", start_lean),
    ):
        ray.init("local", num_cpus=cores, resources=dict(resources), include_dashboard=False)
