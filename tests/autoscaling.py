"""Ray's own autoscaler, with the node types of cluster.yaml and nodes that are local processes.

Ray's `AutoscalingCluster` does the same, but calls `ray stop`, which ends every Ray on the machine.
"""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import yaml
from clusters import RAY, Cluster, descendants, started, until

LAUNCHER_FILE = Path(__file__).parents[1] / "cluster.yaml"
# The fake provider knows the head by this id and type.
_HEAD_ID, _HEAD_TYPE = "f" * 51 + "00000", "ray.head.default"
_PROVIDER = Path(__file__).with_name("fake_nodes")


class Autoscaling(Cluster):
    host = "127.0.0.1"

    def start(self, version, idle_s):
        file = self.folder / "autoscaling.yaml"
        file.write_text(yaml.safe_dump(self._config(idle_s)))
        paths = str(_PROVIDER), self.environment.get("PYTHONPATH")
        self.start_head(
            "--num-cpus=0",
            f"--autoscaling-config={file}",
            PYTHONPATH=os.pathsep.join(filter(None, paths)),
            RAY_FAKE_CLUSTER="1",
            RAY_enable_autoscaler_v2=str(int(version == 2)),
            RAY_CLOUD_INSTANCE_ID=_HEAD_ID,
            AUTOSCALER_UPDATE_INTERVAL_S="1",
            # Else each node would start a Python process for each of its 16 CPUs.
            RAY_enable_worker_prestart="0",
            RAY_prestart_worker_first_driver="0",
        )

    def workers(self):
        """The ids of the worker nodes that are alive."""
        alive = (node["node_id"] for node in self.nodes() if node["state"] == "ALIVE")
        return sorted(set(alive) - {_HEAD_ID})

    def on(self, node, named=""):
        return [each for raylet in self._raylets(node) for each in descendants(raylet, named)]

    def hosts(self, named):
        return [node for node in self.workers() if self.on(node, named)]

    def give_notice(self, node, seconds):
        flags = f"--address={self.address}", f"--node-id={node}"
        flags += "--reason=DRAIN_NODE_REASON_PREEMPTION", "--reason-message=spot"
        command = RAY, "drain-node", *flags, f"--deadline-remaining-seconds={seconds}"
        subprocess.run(command, env=self.environment, check=True, capture_output=True)

    def take_away(self, node):
        """As a power cut would: nothing on it gets to say that it is going."""
        processes = [*self._raylets(node), *self.on(node)]
        for method in psutil.Process.suspend, psutil.Process.kill:
            for process in processes:
                with suppress(psutil.Error):
                    method(process)
        until(lambda: node not in self.workers(), "Ray to miss the node")

    def _raylets(self, node):
        found = []
        for process in self.processes(f"--node_id={node}"):
            with suppress(psutil.Error):
                found += [process] * (process.name() == "raylet")
        return found

    def _config(self, idle_s):
        config = yaml.safe_load(LAUNCHER_FILE.read_text())
        types = config["available_node_types"]
        types[_HEAD_TYPE] = types.pop(config["head_node_type"])
        for kind in types.values():
            # Else each node would set aside 30% of this machine's memory.
            kind["resources"]["object_store_memory"] = 100_000_000
            kind["node_config"] = {}
        provider = {"type": "external", "module": "fake_provider.Provider"}
        provider |= {"gcs_address": self.address}
        provider |= dict.fromkeys(["use_node_id_as_ip", "launch_multiple"], True)
        provider |= dict.fromkeys(["disable_node_updaters", "disable_launch_config_check"], True)
        commands = "initialization", "setup", "head_setup", "worker_setup"
        return {
            "cluster_name": config["cluster_name"],
            "max_workers": config["max_workers"],
            "idle_timeout_minutes": idle_s / 60,
            "provider": provider,
            "available_node_types": types,
            "head_node_type": _HEAD_TYPE,
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            **{
                f"{name}_commands": [] for name in (*commands, "head_start_ray", "worker_start_ray")
            },
        }


def autoscaling(variables=None, version=2, idle_s=10):
    return started(Autoscaling, variables, version=version, idle_s=idle_s)
