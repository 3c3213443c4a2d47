"""A cluster's size: from flags, Ray's launcher file or a KubeRay manifest."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from rlsweep.errors import InputError
from rlsweep.keywords import whole
from rlsweep.spec.document import read_text
from rlsweep.values import number

_LAUNCHER_WORKERS = 2  # Ray's default for max_workers
_SUFFIXES = {"m": 1e-3, "": 1.0} | {
    unit: float(base**power)
    for power, letter in enumerate("kMGTP", 1)
    for unit, base in ((letter, 1000), (f"{letter.upper()}i", 1024))
}
_REMEDY = "Give a file of `ray up` or a RayCluster manifest, such as those that `init` writes."


class NodeGroup(NamedTuple):
    """Nodes of one type."""

    resources: Mapping[str, float]
    size: int
    name: str = ""


def node_groups(
    nodes: int | None, cpus_per_node: int | None, file: str | os.PathLike[str] | None
) -> list[NodeGroup]:
    """None, if no cluster is asked about. Beside a file, ``nodes`` replaces its counts."""
    nodes = None if nodes is None else whole("nodes", nodes)
    if file is not None:
        if cpus_per_node is not None:
            cause = "the cluster's file already says what a node has."
            raise InputError("--cpus-per-node", cause, "Leave out this, or --cluster.")
        groups = _from_file(Path(file).expanduser())
        return [group._replace(size=nodes or group.size) for group in groups]
    if nodes is None and cpus_per_node is None:
        return []
    if nodes is None or cpus_per_node is None:
        place = "--nodes" if nodes is None else "--cpus-per-node"
        remedy = "Give both --nodes and --cpus-per-node, or a file with --cluster."
        raise InputError(place, "a cluster's size needs this too.", remedy)
    return [NodeGroup({"CPU": whole("cpus_per_node", cpus_per_node)}, nodes)]


def _from_file(path: Path) -> list[NodeGroup]:
    try:
        groups = [
            group
            for document in YAML(typ="safe").load_all(read_text(path))
            if isinstance(document, dict)
            for group in (*_of_launcher(document), *_of_kuberay(document))
            if group.resources["CPU"] > 0 and group.size > 0
        ]
    except InputError as error:
        raise InputError(error.place, error.cause, _REMEDY) from None
    except YAMLError as error:
        # Its own text would quote the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        place = f"{path}:{mark.line + 1}" if mark else str(path)
        raise InputError(place, "this is not valid YAML.", _REMEDY) from None
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).split("\n")[0]
        cause = f"its nodes cannot be read: {cause.rstrip('.')}."
        raise InputError(str(path), cause, _REMEDY) from None
    if not groups:
        raise InputError(str(path), "this describes no Ray nodes with CPUs.", _REMEDY)
    return groups


def _of_launcher(config: Mapping[str, Any]) -> Iterator[NodeGroup]:
    most = config.get("max_workers", _LAUNCHER_WORKERS)
    for name, kind in config.get("available_node_types", {}).items():
        is_head = name == config["head_node_type"]
        workers = min(most, kind.get("max_workers", 0 if is_head else most))
        yield _group(name, kind.get("resources") or {}, workers + is_head)


def _of_kuberay(manifest: Mapping[str, Any]) -> Iterator[NodeGroup]:
    if manifest.get("kind") == "RayCluster":
        spec = manifest["spec"]
        yield _group("head", _of_pod(spec["headGroupSpec"]), 1)
        key = "maxReplicas" if spec.get("enableInTreeAutoscaling") else "replicas"
        for group in spec.get("workerGroupSpecs") or ():
            size = int(group[key]) * int(group.get("numOfHosts", 1))
            yield _group(group["groupName"], _of_pod(group), size)


def _of_pod(group: Mapping[str, Any]) -> dict[str, Any]:
    """As KubeRay starts Ray: with the first container's limits, unless the group says otherwise."""
    container = group["template"]["spec"]["containers"][0].get("resources") or {}
    limits, flags = container.get("limits") or {}, group.get("rayStartParams") or {}
    gpus = next((amount for key, amount in limits.items() if key.endswith("gpu")), None)
    cpus = limits.get("cpu", (container.get("requests") or {}).get("cpu"))
    # JSON, often quoted once more for the shell.
    custom = json.loads(flags.get("resources", "{}").strip("'\"").replace('\\"', '"'))
    return {
        "CPU": flags.get("num-cpus", cpus),
        "GPU": flags.get("num-gpus", gpus),
        "memory": flags.get("memory", limits.get("memory")),
        **custom,
        **(group.get("resources") or {}),
    }


def _group(name: str, resources: Mapping[str, Any], size: int) -> NodeGroup:
    if resources.get("CPU") is None:
        raise ValueError(f"{name} does not say how many CPUs it has")
    amounts = {key: _quantity(amount) for key, amount in resources.items() if amount is not None}
    return NodeGroup(amounts, int(size), str(name))


def _quantity(value: Any) -> float:
    """Also Kubernetes' own, such as 500m or 32Gi."""
    found = re.fullmatch(rf"(.*?)({'|'.join(_SUFFIXES)})", str(value))
    return number(found[1]) * _SUFFIXES[found[2]] if found else number(value)
