"""What Ray has no API for. Each uses a private name of Ray, and changes one only in the driver.

tests/cluster/test_workarounds.py fails when Ray changes one of those names.
"""

import json
import shlex
import subprocess
import sys
from collections.abc import Collection, Mapping, Sized
from importlib import import_module
from typing import Any

import ray
from ray._private import node, parameter, ray_constants, services, worker
from ray._raylet import persist_port  # type: ignore[attr-defined]
from ray.core.generated import autoscaler_pb2

from rlsweep.sweep.driver import idle_agent

# The raylet insists on a live dashboard agent, and waits over a second for the real one. This one
# only lasts as long as the raylet.
_JOIN = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
_IDLE_AGENT = _JOIN([sys.executable, "-IS", idle_agent.__file__])
_AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port")
DEAD = autoscaler_pb2.NodeStatus.DEAD


class _NodeWithoutDashboard(node.Node):
    """Even with ``include_dashboard=False`` Ray would wait for a dashboard process, whose one
    module asks three cloud metadata services where it runs."""

    def start_api_server(self, **options: Any) -> None:
        pass

    def start_raylet(self, *arguments: Any, **options: Any) -> None:
        # The raylet waits for its agent to name these ports. -1 says that one is not in use.
        for name in _AGENT_PORTS:
            persist_port(self.get_session_dir_path(), self.node_id, name, -1)
        super().start_raylet(*arguments, **options)


class _HeadWithoutDashboard(_NodeWithoutDashboard):
    def start_monitor(self) -> None:
        """It serves the autoscaler, and ``ray.init`` does not pass ``no_monitor`` on."""


def start_ray(cores: int, resources: Mapping[str, float], workers: int) -> None:
    """A local Ray that starts only ``workers`` processes ahead of need, and no dashboard."""
    rays_node, start_process = node.Node, services.start_ray_process

    def start_with_our_flags(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type != "raylet":
            return start_process(command, process_type, **options)
        # Of a repeated flag, the last counts.
        flags = (
            f"--dashboard_agent_command={_IDLE_AGENT}",
            f"--num_prestart_python_workers={workers}",
        )
        raylet = start_process([*command, *flags], process_type, **options)
        import_module("ray.tune")  # While the workers boot.
        return raylet

    vars(node)["Node"] = _HeadWithoutDashboard
    vars(services)["start_ray_process"] = start_with_our_flags
    try:
        ray.init("local", num_cpus=cores, resources=dict(resources), include_dashboard=False)
    finally:
        vars(node)["Node"], vars(services)["start_ray_process"] = rays_node, start_process


def start_node(head: str | None, **size: Any) -> str:
    """What ``ray start`` does, with no dashboard and no fixed port. Returns the head's address."""
    start_process = services.start_ray_process

    def start_with_our_flags(command: list[str], process_type: str, **options: Any) -> Any:
        # With its address, the monitor would serve metrics to anyone, on a fixed port.
        command = [part for part in command if not part.startswith("--monitor-ip=")]
        if process_type == "raylet":
            command += f"--dashboard_agent_command={_IDLE_AGENT}", "--num_prestart_python_workers=0"
        return start_process(command, process_type, **options)

    vars(services)["start_ray_process"] = start_with_our_flags
    address = services.get_node_ip_address(head) if head else services.get_node_ip_address()
    params = parameter.RayParams(gcs_address=head, node_ip_address=address, **size)
    return str(_NodeWithoutDashboard(params, head=head is None).address)


def drop_tunes_runtime_env() -> None:
    """It would send the user's AWS keys to a cluster. On a local Ray, whose workers inherit our
    variables, any runtime env would rule out the workers that are already started."""
    from ray.tune.execution import class_cache

    class_cache.DEFAULT_ENV_VARS, class_cache.ENV_VARS_TO_PROPAGATE = {}, set()


def scale_tunes_loop(waiting: Sized = ()) -> None:
    """Tune walks over every trial that it ever had for each report, and takes one report at a
    time while that trial waits. So it forgets those that have ended, and many report less often.

    ``waiting`` holds the trials that Tune has yet to be given.
    """
    from ray.tune import tune
    from ray.tune.execution.tune_controller import TuneController

    from rlsweep.training.attempt import step_seconds

    class Controller(TuneController):
        _trials: list[Any]
        _stopped_trials: set[Any]
        _failed_trials: set[Any]

        def on_step_end(self) -> None:
            super().on_step_end()
            if ended := self._stopped_trials | self._failed_trials:
                self._trials = [trial for trial in self._trials if trial not in ended]
                self._live_trials -= ended
                self._trials_to_cache -= ended
                self._stopped_trials, self._failed_trials = set(), set()

        def _maybe_reuse_cached_actor(self, trial: Any) -> bool:
            """A freed actor would replace one that is still importing, so trials shorter than
            that would never get more actors. It goes to a trial that has none, if there is one."""
            wanted = len(waiting) or not all(map(self._has_actor, self._pending_trials))
            if wanted and self._has_actor(trial) and trial not in self._resetting_trials:
                return False
            return super()._maybe_reuse_cached_actor(trial)

        def _has_actor(self, trial: Any) -> bool:
            actor = self._trial_to_actor.get(trial)
            return actor is not None and self._actor_manager.is_actor_started(actor)

        def _schedule_trial_train(self, trial: Any) -> None:
            # Tune would keep every report of an actor, 36 kB each, until its trial ends.
            self._actor_manager.clear_actor_task_futures(self._trial_to_actor[trial])
            self._schedule_trial_task(
                trial,
                "train_for",
                args=(step_seconds(len(self._running_trials)),),
                on_result=self._on_training_result,
                on_error=self._trial_task_failure,
            )

    vars(tune)["TuneController"] = Controller


def draining_nodes() -> Collection[str]:
    """The ids of the nodes that have been given notice."""
    return set(worker.global_worker.gcs_client.get_draining_nodes())


def cluster_status() -> Any:
    """The nodes, and what version 2 of the autoscaler last made of the requests."""
    reply = worker.global_worker.gcs_client.get_cluster_status()
    return autoscaler_pb2.GetClusterStatusReply.FromString(reply)


def node_types_of_version_1() -> Collection[str]:
    """Those of the nodes that are up; empty before that autoscaler's first report."""
    key = ray_constants.DEBUG_AUTOSCALING_STATUS.encode()
    status = json.loads(worker.global_worker.gcs_client.internal_kv_get(key, None) or "{}")
    return set(status.get("autoscaler_report", {}).get("active_nodes", ()))
