"""Whether a trial fits on a cluster, as it is or once it has grown. No Ray here."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from rlsweep.planning.cpus import Bundles
from rlsweep.planning.memory import size_text

Amounts = Mapping[str, float]
_SLACK = 1e-6


@dataclass(frozen=True)
class Growth:
    """The worker nodes that an autoscaler may start: so many of each type, and ``most`` in all."""

    types: Sequence[tuple[Amounts, int]] = ()
    most: int = 0

    @classmethod
    def from_launcher(cls, config: Mapping[str, Any]) -> Self:
        """From the file that ``ray up`` leaves on the head, with its defaults filled in."""
        types = [
            (kind.get("resources") or {}, kind.get("max_workers", 0))
            for kind in config.get("available_node_types", {}).values()
        ]
        return cls([kind for kind in types if kind[1] > 0], config.get("max_workers", 0))


@dataclass(frozen=True)
class Capacity:
    """Nodes that are there, and those that may be added to them."""

    nodes: Sequence[Amounts]
    growth: Growth = Growth()

    def fits(self, bundles: Bundles) -> bool:
        """Whether the trial could run if it were alone. Its workers all ask for the same."""
        learner, *workers = bundles
        worker = workers[0] if workers else {"CPU": math.inf}

        def seats(node: Amounts, taken: Amounts | None = None) -> int:
            left = {name: node.get(name, 0.0) - (taken or {}).get(name, 0.0) for name in worker}
            return math.floor(min(left[name] / each for name, each in worker.items()) + _SLACK)

        present = sum(map(seats, self.nodes))
        for index, host in [*((None, node) for node in self.nodes), *self._new_hosts()]:
            if _covers(host, learner):
                others = present - seats(host) if index is None else present
                added = self._most_added([seats(node) for node, _ in self.growth.types], index)
                if seats(host, learner) + others + added >= len(workers):
                    return True
        return False

    def holds(self, trials: Iterable[Bundles]) -> bool:
        """Whether these trials together stay within the totals, wherever their parts go."""
        wanted = total(bundle for bundles in trials for bundle in bundles)
        return _covers({name: self.most_of(name) for name in wanted}, wanted)

    def most_of(self, name: str) -> float:
        added = self._most_added([node.get(name, 0.0) for node, _ in self.growth.types], None)
        return sum(node.get(name, 0.0) for node in self.nodes) + added

    def shortfall(self, bundles: Bundles) -> tuple[str, str]:
        """Why a trial does not fit, and the setting to lower."""
        learner, *workers = bundles
        nodes = [*self.nodes, *(node for _, node in self._new_hosts())]
        for name, amount in (pair for bundle in bundles[:2] for pair in bundle.items()):
            if name != "CPU" and amount > (most := max(node.get(name, 0.0) for node in nodes)):
                key = {"GPU": "gpus", "memory": "memory"}.get(name, f"custom.{name}")
                cause = f"needs {_shown(name, amount)} on one node, and no node has more than"
                return f"{cause} {_shown(name, most)}", f"resources.{key}"
        if not any(_covers(node, learner) for node in nodes):
            needs = ", ".join(_shown(name, amount) for name, amount in learner.items())
            return f"needs {needs} on one node, and no node has all that", "resources"
        if (
            self.fits(tuple({"CPU": bundle["CPU"]} for bundle in bundles))
            and "memory" in workers[0]
        ):
            each = f"{_shown('memory', workers[0]['memory'])} for each of {len(workers)} workers"
            return f"needs {each}, and the nodes cannot hold them all", "resources.memory"
        cpus, most = total(bundles)["CPU"], self.most_of("CPU")
        each = f"1 for the learner and {workers[0]['CPU']:g} for each of {len(workers)} workers"
        room = f"the cluster has {most:g}" if cpus > most else "the nodes cannot be split that way"
        return f"needs {cpus:g} CPUs ({each}), and {room}", "workers or resources.cpus_per_worker"

    def _new_hosts(self) -> list[tuple[int, Amounts]]:
        return [(i, node) for i, (node, _) in enumerate(self.growth.types) if self.growth.most]

    def _most_added(self, worth: Sequence[float], used: int | None) -> float:
        """The most that new nodes add, given each type's worth. One of type ``used`` is taken."""
        room, added = self.growth.most - (used is not None), 0.0
        for index in sorted(range(len(worth)), key=lambda i: -worth[i]):
            count = min(room, self.growth.types[index][1] - (index == used))
            room, added = room - count, added + count * worth[index]
        return added


def total(bundles: Iterable[Amounts]) -> Amounts:
    amounts: Counter[str] = Counter()
    for bundle in bundles:
        amounts.update(bundle)
    return amounts


def _covers(node: Amounts, wanted: Amounts) -> bool:
    return all(node.get(name, 0.0) + _SLACK >= amount for name, amount in wanted.items())


def _shown(name: str, amount: float) -> str:
    return f"{size_text(amount)} of memory" if name == "memory" else f"{amount:g} {name}"
