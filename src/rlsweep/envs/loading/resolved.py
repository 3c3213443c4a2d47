"""Everything that another process needs to build the user's env."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import chdir, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import gymnasium as gym

from rlsweep.envs.adapters.time_limit import LEAST_PATIENCE
from rlsweep.envs.goals import GoalFacts
from rlsweep.envs.instances import Claim, claiming
from rlsweep.envs.loading.factory import EnvFactory
from rlsweep.envs.loading.probe import Probe
from rlsweep.envs.loading.snapshot import LateFiles, Snapshot, digest
from rlsweep.envs.request import EnvFacts
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec
from rlsweep.envs.spaces.roles import Padding, Role
from rlsweep.errors import InputError

_PICKLES = "python-objects.json.gz"


@dataclass(frozen=True)
class ResolvedEnv:
    """A resolved env. It survives plain pickling, and carries the user's code with it."""

    facts: EnvFacts
    observations: ObservationCodec
    actions: ActionCodec
    record_info: tuple[str, ...]
    factory: EnvFactory
    snapshot: Snapshot
    time_limit: int | None
    """The steps after which a wrapper ends an episode. The env may also have its own limit."""
    patience: int = LEAST_PATIENCE
    """With no time limit, the steps before an evaluation episode can be cut."""
    content_hash: str = ""
    """``facts.source_hash``, unless that was taken over from a results folder."""
    definition: tuple[str, str] = field(default=("", ""), compare=False, repr=False)
    """Describes its class or registration, and any that it builds on."""
    probe: Probe | None = field(default=None, repr=False)
    """None for an env that does not repeat itself."""
    can_reimport: bool = field(default=True, compare=False)
    """False if its code fails when one process imports it twice, as a registry may make it."""
    is_stored: bool = field(default=False, compare=False)
    """Whether it is the env of a folder's stored trials."""
    change: str = field(default="", compare=False)
    """Why it is not, if the folder has trials of an env with the same name and settings."""
    info_reductions: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = field(default=(), compare=False)
    """What was adapted."""
    versions: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Those of the packages that it imports, and of any ``env_python``."""
    own_packages: tuple[str, ...] = field(default=(), compare=False)
    """The keys of ``versions`` for those that define it."""
    goals: GoalFacts | None = field(default=None, compare=False)
    roles: tuple[Role, ...] = ()
    """Of an env that lists its agents. ``observations`` and ``actions`` are the first one's."""

    @cached_property
    def padding(self) -> Padding:
        """For any env. Its ``roles`` are never empty."""
        only = Role("", self.facts.agents, self.observations, self.actions)
        return Padding(self.roles if len(self.roles) > 1 else (only,), self.facts.agents)

    @property
    def sources(self) -> Mapping[str, bytes]:
        """The user's code and data files behind the env, by relative path."""
        pickles = self.factory.pickles()
        return {**self.snapshot.sources, **({_PICKLES: pickles} if pickles else {})}

    def recording(self, late: LateFiles) -> Self:
        """One whose copies note in ``late`` the files that loading did not see them read."""
        return replace(self, snapshot=replace(self.snapshot, late=late))

    def make(self, render_mode: str | None = None) -> gym.Env:
        """A new env with its time limit and wrappers, giving raw observations."""
        return self._build(render_mode, None)

    def make_block(self, size: int) -> gym.Env:
        """A new vector env, as a BatchedEnv."""
        return self._build(None, size)

    def _build(self, render_mode: str | None, block: int | None) -> gym.Env:
        root = self.snapshot.locate()
        folder = root / self.snapshot.working_dir if self.snapshot.working_dir else None
        with self.snapshot.importing(root):
            return build_hosted(self.factory, folder, render_mode, block)

    def to_json(self) -> dict[str, Any]:
        """All but ``sources``, which are stored as files."""
        return {
            "facts": asdict(self.facts),
            "observations": self.observations.to_json(),
            "actions": self.actions.to_json(),
            "record_info": list(self.record_info),
            "info_reductions": dict(self.info_reductions),
            "blueprint": self.factory.to_json(),
            "snapshot": self.snapshot.to_json(),
            "time_limit": self.time_limit,
            "patience": self.patience,
            "content_hash": self.content_hash,
            "definition": digest("".join(self.definition).encode()),
            "code": self.snapshot.code,
            "probe": self.probe.digest if self.probe else None,
            "versions": dict(self.versions),
            **({"goals": asdict(self.goals)} if self.goals else {}),
            **({"roles": [role.to_json() for role in self.roles]} if self.roles else {}),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any], sources: Mapping[str, bytes]) -> Self:
        facts, factory = EnvFacts(**data["facts"]), EnvFactory.from_json(data["blueprint"])
        files = {name: content for name, content in sources.items() if name != _PICKLES}
        snapshot = Snapshot.from_json(data["snapshot"], files)
        # Only by the recipe's word, since one of Gymnasium's own envs is built with no trust.
        if factory.from_script and _PICKLES in sources:
            factory = factory.with_pickles(sources[_PICKLES])
        elif factory.from_script:
            cause = "this env was defined in a script or notebook, and the results hold no copy."
            raise InputError(facts.name, cause, "Run the experiment again, which stores one.")
        for path in snapshot.modules.values():
            if path not in sources:
                cause = f"the stored copy of the env's file {path} is missing."
                raise InputError(facts.name, cause, "Restore it, or run the experiment again.")
        return cls(
            facts,
            ObservationCodec.from_json(data["observations"]),
            ActionCodec.from_json(data["actions"]),
            tuple(data["record_info"]),
            factory,
            snapshot,
            data["time_limit"],
            data["patience"],
            data["content_hash"],
            probe=Probe(data["probe"]) if data["probe"] else None,
            info_reductions=data["info_reductions"],
            goals=GoalFacts(**data["goals"]) if "goals" in data else None,
            roles=tuple(map(Role.from_json, data.get("roles", ()))),
        )


def build_hosted(
    factory: EnvFactory, folder: Path | None, render_mode: str | None, block: int | None = None
) -> gym.Env:
    """Builds the env, adding a wrapper only if it needs a working folder or holds an index."""
    with claiming() as claim, chdir(folder) if folder else nullcontext():
        env = factory.build(render_mode, block)
    if folder and not factory.in_subprocess:  # Another interpreter stays where it was started.
        env = _InFolder(env, folder)
    return env if claim.index is None else _HoldingIndex(env, claim)


class _InFolder(gym.Wrapper):
    def __init__(self, env: gym.Env, folder: Path) -> None:
        super().__init__(env)
        self._folder = folder

    def reset(self, **arguments: Any) -> Any:
        with chdir(self._folder):
            return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        with chdir(self._folder):
            return self.env.step(action)

    def render(self) -> Any:
        with chdir(self._folder):
            return self.env.render()


class _HoldingIndex(gym.Wrapper):
    def __init__(self, env: gym.Env, claim: Claim) -> None:
        super().__init__(env)
        self._claim = claim

    def close(self) -> None:
        try:
            self.env.close()
        finally:
            self._claim.release()


def stage(
    envs: Iterable[ResolvedEnv], folder: Path, copy: Callable[[Path, Path], object] = shutil.copy
) -> list[ResolvedEnv]:
    """Recipes that find their files once ``folder`` is the current directory."""
    homes: dict[str, str] = {}
    staged = []
    for resolved in envs:
        snapshot = resolved.snapshot
        if snapshot.root:
            home = homes.setdefault(snapshot.root, f"env-files-{len(homes)}")
            files = [*snapshot.modules.values(), *snapshot.data]
            # The env may expect the folders that it writes to.
            needed = [Path(name).parent for name in (*files, *snapshot.outputs)]
            for path in (*needed, *map(Path, (*snapshot.folders, snapshot.working_dir or "."))):
                if not path.is_absolute() and ".." not in path.parts:
                    (folder / home / path).mkdir(parents=True, exist_ok=True)
            for name in files:
                copy(snapshot.path(name), folder / home / name)
            snapshot = replace(snapshot, root=home)
        staged.append(replace(resolved, snapshot=snapshot))
    return staged
