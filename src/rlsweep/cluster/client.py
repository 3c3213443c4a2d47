"""Ray's Jobs API, with time limits and with errors that name a remedy."""

import io
import logging
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import ray
import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

from rlsweep.errors import InputError

_URL_REMEDY = (
    "Give the address of the cluster's dashboard, such as http://127.0.0.1:8265. Keep its "
    "tunnel running: `ray dashboard cluster.yaml`, or on Kubernetes `kubectl port-forward`."
)
# To connect or to send each part of a request, and then to wait for each part of the answer.
_FIRST_TIMEOUTS_S, _TIMEOUTS_S, _UPLOAD_TIMEOUTS_S = (4, 6), (15, 120), (120, 120)


class _Client(JobSubmissionClient):
    def _do_request(self, method: str, endpoint: str, **arguments: Any) -> Any:
        if not arguments.get("data"):
            timeout = _FIRST_TIMEOUTS_S if endpoint == "/api/version" else _TIMEOUTS_S
            return super()._do_request(method, endpoint, timeout=timeout, **arguments)
        # Bytes are sent as one part, which would have to arrive within the limit. A file is not.
        arguments["data"] = io.BytesIO(arguments["data"])
        try:
            return super()._do_request(method, endpoint, timeout=_UPLOAD_TIMEOUTS_S, **arguments)
        except requests.RequestException:
            cause = "the dashboard answered, but the upload to it stalled or was cut off."
            remedy = "Check the network or the tunnel, and submit again."
            raise InputError(self._address, cause, remedy) from None


class Jobs:
    """The jobs of one cluster. Making one confirms the address and the token."""

    def __init__(self, url: str) -> None:
        self.url = _checked(url)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
        # Ray would prefer these to the address that it is given.
        names = {"RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"} & set(os.environ)
        hidden = {name: os.environ.pop(name) for name in names}
        try:
            with self._explained():
                self._client = _Client(self.url)
        finally:
            os.environ.update(hidden)

    def require_same_versions(self) -> None:
        """A job is sent as a pickle, and leans on the inside of one Ray release."""
        with self._explained():
            found = self._client._do_request("GET", "/api/v0/cluster_metadata").json()["data"]
            there = found["rayVersion"], found["pythonVersion"]
        here = ray.__version__, platform.python_version()
        if [v.split(".")[:2] for v in there] != [v.split(".")[:2] for v in here]:
            raise InputError(
                self.url,
                "the cluster has Ray {} and Python {}, but this machine has Ray {} and Python "
                "{}.".format(*there, *here),
                "Their first two numbers must agree. Change them here, or on the nodes (in "
                "cluster.yaml under setup_commands, or the image in kuberay.yaml).",
            )

    def submit(self, job: str, entrypoint: str, runtime_env: dict[str, Any]) -> None:
        with self._explained():
            self._client.submit_job(
                submission_id=job, entrypoint=entrypoint, runtime_env=runtime_env
            )

    def find(self, job: str) -> JobDetails | None:
        with self._explained():
            try:
                return self._client.get_job_info(job)
            except RuntimeError as error:
                if "status code 404" in str(error):
                    return None
                raise

    def details(self, job: str) -> JobDetails:
        if (details := self.find(job)) is None:
            raise InputError(
                self.url,
                f"this cluster does not know the job {job}; it may have been restarted.",
                "`rlsweep table` still reads the results, and submitting again resumes them.",
            )
        return details

    def logs(self, job: str) -> str:
        with self._explained():
            return str(self._client.get_job_logs(job))

    def stop(self, job: str) -> None:
        with self._explained():
            self._client.stop_job(job)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            raise InputError(
                self.url,
                "the cluster's token is missing or wrong.",
                "Put it in RAY_AUTH_TOKEN or ~/.ray/auth_token; `ray get-auth-token` on the head "
                "prints it. For a cluster without one, set RAY_AUTH_MODE=disabled.",
            ) from None
        except (ConnectionError, requests.RequestException, KeyError):
            raise InputError(self.url, "no Ray dashboard answers here.", _URL_REMEDY) from None
        except (RuntimeError, ValueError) as error:
            cause = f"the request failed: {' '.join(str(error).split())[-400:]}"
            raise InputError(self.url, cause, _URL_REMEDY) from None


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    # The URL is not repeated, as it may hold credentials.
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError("--jobs-url", "this is not an http:// or https:// URL.", _URL_REMEDY)
    if "@" in url or parts.query:
        cause = "this URL holds credentials or options, and it would be stored with the results."
        raise InputError("--jobs-url", cause, "Leave them out. The token goes in RAY_AUTH_TOKEN.")
    return url.rstrip("/")
