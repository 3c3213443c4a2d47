"""Checking a cluster's nodes before the first trial, and watching them come and go."""

import time
from operator import itemgetter
from typing import Any

import ray
from ray.exceptions import RayError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rlsweep.errors import InputError, RlsweepError
from rlsweep.spec.pip import setup_failure
from rlsweep.sweep.driver import probes
from rlsweep.sweep.driver.admission import ClusterAdmission
from rlsweep.sweep.driver.autoscaler import Autoscaler
from rlsweep.sweep.driver.tuner import JobQueue
from rlsweep.sweep.driver.workarounds import draining_nodes
from rlsweep.sweep.messages import Channel, Launch, Note

_LOOK_EVERY_S = 2.0
_QUIET_S = 60.0
_BUSY = "No trial is running. `ray status` shows whether they are waiting for room."
# Beyond the ten minutes that Ray allows for installing pip packages.
_ANSWER_S = 900.0


class ClusterWatch:
    """Every node that could host a trial must find ``marker`` in the results folder."""

    def __init__(self, channel: Channel, launch: Launch, marker: str) -> None:
        self._channel, self._launch, self._marker = channel, launch, marker
        self._asked: set[str] = set()
        self._answers: dict[Any, tuple[str, float]] = {}
        self._looked_at = self._said_at = time.monotonic()
        self._said, self._autoscaler = "", Autoscaler()
        self.admission = ClusterAdmission(str(launch.address), self._autoscaler)
        self._look()

    def follow(self, jobs: JobQueue) -> None:
        """Waits for the present nodes to pass, and from then on watches for the queue."""
        while self._answers and not jobs.stopping:
            self._collect(timeout_s=0.2)
            jobs.listen()
        jobs.on_listen = lambda: self._review(jobs)

    def _review(self, jobs: JobQueue) -> None:
        if time.monotonic() - self._looked_at < _LOOK_EVERY_S or jobs.stopping:
            return
        try:
            self._look()
            self._autoscaler.look()
            self._collect(timeout_s=0)
            self._say_why_idle(jobs)
        except RlsweepError as error:
            # Trials may have run by now, so this no longer counts as bad input.
            jobs.abort(RlsweepError(str(error)))

    def _say_why_idle(self, jobs: JobQueue) -> None:
        """At once if nodes are missing, whenever that changes, and else once a minute."""
        starting, running, note = jobs.starting, jobs.running, ""
        if cause := self.admission.missing(jobs.waiting, starting, running):
            note = f"Waiting for nodes: {cause}. {self._autoscaler.news()}".strip()
        elif running or not (starting or jobs.waiting):
            self._said_at = self._looked_at
        if (note and note != self._said) or self._looked_at - self._said_at > _QUIET_S:
            self._said_at = self._looked_at
            self._channel.send(Note(note or _BUSY))
        self._said = note

    def _look(self) -> None:
        self._looked_at, draining = time.monotonic(), draining_nodes()
        nodes = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] not in draining]
        self.admission.see([node["Resources"] for node in sorted(nodes, key=itemgetter("NodeID"))])
        self._probe(nodes)

    def _probe(self, nodes: list[dict[str, Any]]) -> None:
        for node in nodes:
            if node["NodeID"] not in self._asked and node["Resources"].get("CPU"):
                self._asked.add(node["NodeID"])
                answer = _ask(node, probes.node_fault, self._launch.location, self._marker)
                self._answers[answer] = node["NodeManagerAddress"], time.monotonic()

    def _collect(self, timeout_s: float) -> None:
        if not self._answers:
            return
        ready, _ = ray.wait(list(self._answers), num_returns=len(self._answers), timeout=timeout_s)
        for answer, (host, asked_at) in list(self._answers.items()):
            fault = None
            if answer in ready:
                del self._answers[answer]
                fault = _answer(answer, host)
            elif time.monotonic() - asked_at > _ANSWER_S:
                fault = "hangs on the results folder.", "Check its mounts and its network."
            if fault:
                raise InputError(self._launch.location, f"node {host} {fault[0]}", fault[1])


def _ask(node: dict[str, Any], function: Any, *arguments: Any) -> Any:
    there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    return ray.remote(function).options(num_cpus=0, scheduling_strategy=there).remote(*arguments)


def _answer(answer: Any, host: str) -> Any:
    """None from a node that has died, since nothing will run there."""
    try:
        return ray.get(answer)
    except RuntimeEnvSetupError as error:
        detail, remedy = setup_failure(str(error))
        cause = f"the experiment could not be set up there:\n  {detail}"
        raise InputError(f"node {host}", cause, remedy) from None
    except RayError:
        return None
