"""Connecting the Ray driver to a cluster, or saying quickly why that cannot be done."""

import socket
from urllib.parse import urlsplit

import psutil

from rlsweep.errors import InputError
from rlsweep.sweep.local_ray import SAME_HASHES
from rlsweep.sweep.messages import Launch

_ADDRESS_REMEDY = (
    "Give the HOST:PORT that `ray start --head` printed (port 6379 by default), and run this on "
    "one of the cluster's nodes. From any other machine, use `rlsweep submit`."
)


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
    variables = {**launch.runtime_env.get("env_vars", {}), **SAME_HASHES}
    try:
        ray.init(address=address, runtime_env={**launch.runtime_env, "env_vars": variables})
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
