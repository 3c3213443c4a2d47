"""kuberay.yaml against the schemas and Ray's autoscaler, and its worker's command on real Ray."""

import re
import shlex
import subprocess
from pathlib import Path
from typing import Literal

import kubernetes_validate
import pydantic
import pytest
import yaml
from clusters import SECOND, Cluster, finished, free_ports, started, until
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)

import rlsweep
from rlsweep.results.store import Store

ROOT = Path(__file__).parents[2]
SHIPPED = (ROOT / "kuberay.yaml").read_text()
WITH_OPTIONS = re.sub(r"(?m)^( +)#(?=-|  )", r"\1", SHIPPED)
DRAIN = "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"


# KubeRay does not publish its CRD as a Python package. These are the fields of ray.io/v1 that the
# file uses, with the types that KubeRay declares in raycluster_types.go. Look up a new one there.
class Strict(pydantic.BaseModel, extra="forbid", strict=True):
    pass


class AuthOptions(Strict):
    mode: Literal["disabled", "token"]


class AutoscalerOptions(Strict):
    version: Literal["v1", "v2"]
    idleTimeoutSeconds: int
    securityContext: dict


class GroupSpec(Strict):
    resources: dict[str, str]
    rayStartParams: dict[str, str]
    template: dict


class HeadGroupSpec(GroupSpec):
    serviceType: str


class WorkerGroupSpec(GroupSpec):
    groupName: str
    replicas: int
    minReplicas: int
    maxReplicas: int


class RayClusterSpec(Strict):
    rayVersion: str
    authOptions: AuthOptions
    enableInTreeAutoscaling: bool
    autoscalerOptions: AutoscalerOptions
    headGroupSpec: HeadGroupSpec
    workerGroupSpecs: list[WorkerGroupSpec]


class RayCluster(Strict):
    apiVersion: Literal["ray.io/v1"]
    kind: Literal["RayCluster"]
    metadata: dict
    spec: RayClusterSpec


def ray_cluster(text=SHIPPED):
    return RayCluster(**next(yaml.safe_load_all(text)))


def validate(text):
    cluster, (_, policy) = ray_cluster(text), yaml.safe_load_all(text)
    spec = cluster.spec
    autoscaler = {"name": "autoscaler", "securityContext": spec.autoscalerOptions.securityContext}
    pods = [group.template for group in (spec.headGroupSpec, *spec.workerGroupSpecs)]
    pods.append({"metadata": cluster.metadata, "spec": {"containers": [autoscaler]}})
    for each in policy, *({"apiVersion": "v1", "kind": "Pod", **pod} for pod in pods):
        kubernetes_validate.validate(each, "1.34", strict=True)


def container(group):
    return group.template["spec"]["containers"][0]


def variables(group):
    return {each["name"]: each["value"] for each in container(group)["env"]}


@pytest.mark.parametrize("text", [SHIPPED, WITH_OPTIONS], ids=["as shipped", "with options"])
def test_it_passes_the_schemas(text):
    validate(text)


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [
        ("maxReplicas:", "maxWorkers:", "maxWorkers"),
        ('CPU: "0"', "CPU: 0", "resources.CPU"),
        ("secretRef:", "secret:", "'secret' was unexpected"),
        ('value: "110"', "value: 110", "110 is not of type"),
        ("policyTypes:", "types:", "'types' was unexpected"),
    ],
)
def test_the_schemas_refuse_unknown_fields_and_wrong_types(right, wrong, named):
    errors = pydantic.ValidationError, kubernetes_validate.ValidationError
    with pytest.raises(errors, match=named):
        validate(SHIPPED.replace(right, wrong))


def test_rays_autoscaler_finds_a_head_without_cpus_and_workers_from_zero():
    def node_types(text):
        cluster = ray_cluster(text).model_dump()
        cluster["metadata"]["namespace"] = "default"
        found = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
        return {k: (v["min_workers"], v["max_workers"], v["resources"]) for k, v in found.items()}

    spec = ray_cluster().spec
    assert spec.enableInTreeAutoscaling and spec.autoscalerOptions.version == "v2"
    assert node_types(SHIPPED) == {
        "headgroup": (0, 0, {"CPU": 0, "memory": 12 * 2**30}),
        "cpu": (0, 8, {"CPU": 14, "memory": 18e9}),
    }
    assert node_types(WITH_OPTIONS)["gpu"] == (0, 2, {"CPU": 6, "GPU": 1, "memory": 18e9})
    licensed = SHIPPED.replace("{memory: 18G}", '{memory: 18G, simulator_licence: "4"}')
    assert node_types(licensed)["cpu"][2] == {"CPU": 14, "memory": 18e9, "simulator_licence": 4}


def test_it_pins_what_cluster_yaml_pins():
    twin = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    image, spec = twin["docker"]["image"], ray_cluster(WITH_OPTIONS).spec
    cpu, gpu = spec.workerGroupSpecs
    for group in spec.headGroupSpec, cpu:
        installs = group.template["spec"]["initContainers"]
        assert [each["args"] for each in installs] == [[line] for line in twin["setup_commands"]]
        assert {each["image"] for each in (*installs, container(group))} == {image}
    assert container(gpu)["image"] == image.replace("-cpu", "-gpu")
    assert f":{spec.rayVersion}-" in image


def test_it_needs_a_token_and_hides_the_dashboard():
    spec = ray_cluster().spec
    assert spec.authOptions.mode == "token"
    assert spec.headGroupSpec.rayStartParams["dashboard-host"] == "127.0.0.1"
    assert spec.headGroupSpec.serviceType == "ClusterIP"


def test_a_worker_keeps_its_command_and_drains_within_the_grace_period():
    cluster = ray_cluster(WITH_OPTIONS)
    assert cluster.metadata["annotations"]["ray.io/overwrite-container-cmd"] == "true"
    for group in cluster.spec.workerGroupSpecs:
        grace_s = group.template["spec"]["terminationGracePeriodSeconds"]
        assert 0 < int(variables(group)[DRAIN]) < grace_s


class Pods(Cluster):
    """A head without CPUs, and workers that are the container's command as a local process."""

    def start(self):
        self.start_head("--num-cpus=0")

    def start_worker(self):
        [group], known = ray_cluster().spec.workerGroupSpecs, len(self.nodes())
        flags = [
            # KubeRay's, where a custom resource is quoted for a shell.
            "--block",
            f"--address={self.address}",
            "--num-cpus=1",
            '--resources={"licence":1}',
            *(f"--{name}" for name in group.rayStartParams),
            # These let nodes share a machine.
            f"--node-ip-address={SECOND}",
            f"--temp-dir={self.folder / f'n{known}'}",
            f"--dashboard-agent-listen-port={free_ports(1)[0]}",
            "--min-worker-port=0",
            "--max-worker-port=0",
            "--object-store-memory=200000000",
        ]
        environment = self.environment | variables(group)
        environment["KUBERAY_GEN_RAY_START_CMD"] = shlex.join(["ray", "start", *flags])
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
        with (self.folder / "ray-start.log").open("ab") as log:
            command = [*container(group)["command"], *container(group)["args"]]
            pod = subprocess.Popen(
                command, env=environment, cwd=self.folder, stdout=log, stderr=log
            )
        self._started.append(pod)
        until(lambda: self._is_up(pod, known + 1), "the worker")
        return pod


@pytest.mark.ray
def test_a_trial_saves_when_its_pod_gets_sigterm_and_goes_on_in_the_next(experiment, tmp_path):
    out, brake = tmp_path / "out", tmp_path / "brake"
    store = Store(out)
    settings = "workers=0", "recovery.checkpoint_every=1h", f"env_config.brake={brake}"
    flags = "--out", out, *(f"--set={setting}" for setting in settings)

    def manifest():
        return store.manifest(store.find_sweep().trials[0].id)

    with started(Pods) as cluster:
        pod = cluster.start_worker()
        job = cluster.launch("submit", experiment, "--jobs-url", cluster.url, *flags)
        until(store.find_sweep, "the env's check")
        brake.touch()
        until(lambda: manifest().status == "running" and len(rlsweep.load(out).episodes), "rows")
        assert manifest().checkpoint is None

        pod.terminate()
        until(lambda: manifest().checkpoint or pod.poll() is not None, "the trial to save")
        assert manifest().checkpoint is not None

        brake.unlink()
        cluster.start_worker()
        until(lambda: pod.poll() is not None, "the first pod to end")
        done = finished(job)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("its node is being taken away, so it saved first") == 1
