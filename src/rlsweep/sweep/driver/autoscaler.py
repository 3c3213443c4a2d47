"""What Ray can say of a cluster's growth.

Ray's autoscalers publish neither their node types nor their limits. Version 2, which ``ray up``
and KubeRay start, does answer each request: it starts nodes, or calls the request infeasible.
"""

import time
from collections import Counter
from typing import Any

from ray.util import placement_group, remove_placement_group

from rlsweep.planning.cpus import Bundles
from rlsweep.sweep.driver import workarounds

HEAD = "node:__internal_head__"
# An autoscaler looks every 5 s.
_ANSWER_S = 20.0


class Autoscaler:
    """``may_grow`` holds until Ray says that the cluster has no autoscaler."""

    def __init__(self) -> None:
        self.may_grow = True
        self._version: int | None = None
        self._empty_since: int | None = None
        self.look()

    def look(self) -> None:
        status = workarounds.cluster_status()
        cluster, self._state = status.cluster_resource_state, status.autoscaling_state
        nodes = [node for node in cluster.node_states if node.status != workarounds.DEAD]
        if self._version is None and self._state.last_seen_cluster_resource_state_version:
            self._version = 2
            self.may_grow = any(node.instance_id for node in nodes)
        elif self._version is None and (node_types := workarounds.node_types_of_version_1()):
            self._version = 1
            # Where it only reports, it names a type after each node.
            self.may_grow = not any(f"node_{node.node_id.hex()}" in node_types for node in nodes)
        if self._starting() or not all(map(_is_idle_head, nodes)):
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = cluster.cluster_resource_state_version

    def ask(self, bundles: Bundles) -> None:
        """Requests room for a trial, until ``refuses`` knows the answer or cannot know it."""
        self.look()
        deadline = time.monotonic() + _ANSWER_S
        if not self._may_answer(bundles):
            return
        request = placement_group([dict(bundle) for bundle in bundles])
        try:
            while self._may_answer(bundles) and time.monotonic() < deadline:
                time.sleep(0.25)
                self.look()
        finally:
            remove_placement_group(request)

    def refuses(self, bundles: Bundles) -> bool:
        """Only of an empty cluster does infeasible mean never. Else other work may be the cause."""
        seen = self._state.last_seen_cluster_resource_state_version
        if self._empty_since is None or seen < self._empty_since:
            return False
        return any(
            _shape(each.resources_bundle for each in gang.requests) == _shape(bundles)
            for gang in self._state.infeasible_gang_resource_requests
        )

    def news(self) -> str:
        """What it is doing about the missing nodes, if it says."""
        if self._starting():
            return "Ray is starting more."
        if failures := self._state.failed_instance_requests:
            last = max(failures, key=lambda failure: failure.failed_ts)
            reason = " ".join(last.reason.split())[:300]
            return f"Ray could not start a node of type {last.ray_node_type_name}: {reason}"
        return ""

    def _may_answer(self, bundles: Bundles) -> bool:
        if self._version != 2:
            return self._version is None
        return self.may_grow and self._empty_since is not None and not self.refuses(bundles)

    def _starting(self) -> bool:
        return bool(self._state.pending_instance_requests or self._state.pending_instances)


def _is_idle_head(node: Any) -> bool:
    total = node.total_resources
    return HEAD in total and node.available_resources.get("CPU", 0) == total.get("CPU", 0)


def _shape(bundles: Any) -> Counter[frozenset[tuple[str, float]]]:
    """Ray keeps amounts to four decimals."""
    return Counter(frozenset((k, round(v, 4)) for k, v in bundle.items()) for bundle in bundles)
