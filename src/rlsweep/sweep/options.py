"""Where a run's trials go, and how many at once."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from rlsweep.planning.agents import agents_lines
from rlsweep.planning.cpus import fair_concurrency, is_oversubscribed
from rlsweep.planning.machine import local_cores
from rlsweep.spec.defaults import DEFAULTS
from rlsweep.spec.derived import as_layer
from rlsweep.spec.document import Document
from rlsweep.spec.layers import leaves, lookup, merged
from rlsweep.spec.names import text_of
from rlsweep.sweep.baselines import stand_ins
from rlsweep.sweep.env_requests import env_key
from rlsweep.sweep.fit import gpu_notes, memory_notes, require_fit
from rlsweep.sweep.messages import Launch
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.processes import GRACE_S

JOB_FILE = "job.pkl"


@dataclass(frozen=True)
class RunOptions:
    """``address`` is None for this machine. ``runtime_env`` carries our code to a cluster."""

    address: str | None = None
    max_concurrent: int | None = None
    time_limit_s: float | None = None
    runtime_env: Mapping[str, Any] = field(default_factory=dict)
    commit: str | None = None
    """The user's git commit, which a cluster's job cannot look up."""
    env_homes: Mapping[str, str] | None = None
    """Where the nodes find each folder of env files, once those have been packed."""
    in_process: bool = False
    """Train one trial after another in this process, and start no Ray."""
    grace_s: float = GRACE_S
    """How long trials have to save after a stop."""

    @property
    def cores(self) -> int | None:
        return local_cores() if self.address is None else None


def launch_for(plan: Plan, options: RunOptions, location: str, scratch: Path, lease: str) -> Launch:
    cores, limit = local_cores(), options.max_concurrent
    custom: dict[str, float] = {}
    if options.address is None:
        limit = limit or fair_concurrency(plan.variants, cores)
        custom = custom_resources(plan)
    rest = options.grace_s, custom, options.runtime_env, options.env_homes or {}
    return Launch(location, str(scratch), lease, options.address, cores, limit, *rest)


def custom_resources(plan: Plan) -> dict[str, float]:
    """The same file must run on a Ray of our own, so that has what one trial asks for."""
    custom: dict[str, float] = {}
    for planned in plan.variants:
        for name, amount in planned.settings.resources.custom.items():
            custom[name] = max(custom.get(name, 1.0), amount)
    return custom


def require_local_fit(plan: Plan) -> None:
    for planned in plan.variants:
        require_fit(plan, planned)


def run_notes(plan: Plan, options: RunOptions) -> list[str]:
    """What a user should hear before a run."""
    used = (env(v) for v in plan.variants for env in (plan.resolved, plan.evaluation_env))
    changes = dict.fromkeys(env.change for env in used if env.change)
    if not changes and any(env.change for env in plan.envs.values()):
        changes = {"The test env has changed, so it is scored again.": None}
    notes = [*changes, *defaults_notes(plan)]
    if options.address is not None:
        return [*notes, *gpu_notes(plan)]
    if options.in_process:
        return [*notes, *memory_notes(plan, 1)]
    return [*notes, *local_notes(plan, options.max_concurrent)]


def defaults_notes(plan: Plan) -> list[str]:
    """Where the defaults that a folder keeps, and that the experiment uses, are not today's."""
    kept: dict[str, None] = {}
    for planned in plan.variants:
        name, written = planned.settings.algorithm, planned.document.data
        if (today := planned.derived_today.get("algorithm")) and today.value != name:
            kept[f"algorithm {name} (today {today.value})"] = None
            continue
        then = merged(plan.defaults[name], as_layer(planned.derived))
        now = merged(DEFAULTS[name], as_layer(planned.derived_today))
        for key, _ in leaves(Document(now, "")):
            old, new = lookup(then, key), lookup(now, key)
            is_off = key.startswith("evaluation.") and planned.settings.evaluation is None
            is_off |= key in ("roles", "sides", "self_play") and not planned.facts.agents
            if old != new and lookup(written, key) is None and not is_off:
                kept[f"{key} {text_of(old)} (today {text_of(new)})"] = None
    line = f"This folder keeps the defaults that it began with: {', '.join(kept)}."
    return [f"{line} For today's, give another --out."] if kept else []


def agents_notes(plan: Plan) -> list[str]:
    """For the envs that list their agents."""
    found = (agents_lines(v, plan.envs[env_key(v)]) for v in plan.variants if v.facts.agents)
    return list(dict.fromkeys(line for lines in found for line in lines.values()))


def local_notes(plan: Plan, max_concurrent: int | None) -> list[str]:
    cores, notes = local_cores(), []
    counts = {v.settings.workers for v in plan.variants if is_oversubscribed(v.settings, cores)}
    if counts:
        notes.append(
            f"{' and '.join(map(str, sorted(counts)))} workers need more than this machine's "
            f"{cores} cores. They will run and learn as usual, but their timings are marked as "
            "oversubscribed."
        )
    fair = fair_concurrency(plan.variants, cores)
    if fair and max_concurrent is None and fair < cores:
        notes.append(
            f"The sweep compares worker counts, so trials run {fair} at a time to keep their "
            "timings fair (--max-concurrent changes that)."
        )
    if custom := sorted({name for v in plan.variants for name in v.settings.resources.custom}):
        notes.append(
            f"This machine is taken to have enough {', '.join(custom)} for one trial at a time."
        )
    return [*notes, *memory_notes(plan, max_concurrent or fair), *gpu_notes(plan)]


class _PortablePickler(pickle.Pickler):
    texts: Mapping[int, str]

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self.texts:
            return str, (self.texts[id(value)],)
        # A WindowsPath cannot be unpickled on Linux, nor the other way round.
        return (Path, (value.as_posix(),)) if isinstance(value, PurePath) else NotImplemented


def job_files(plan: Plan, location: str, options: RunOptions) -> dict[str, bytes]:
    """What a cluster's job needs in its upload."""
    data = io.BytesIO()
    pickler = _PortablePickler(data)
    pickler.texts = stand_ins(plan.variants)
    pickler.dump((plan, location, options))
    return {JOB_FILE: data.getvalue()}
