"""Decides whether an env is one that a results folder has trials of, and if not, says why.

An env that is takes over the stored source hash, and so the trial ids. It is compared with what
the record lists, and not by a hash of its own: that would change with what this run happened to
see, such as a cache that was not there the first time.
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from rlsweep.envs.faults import shown
from rlsweep.envs.loading.probe import Probe
from rlsweep.envs.loading.reads import absolute
from rlsweep.envs.loading.replay import replay_apart
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.loading.snapshot import Snapshot, digest, file_digest
from rlsweep.envs.loading.stored_groups import with_stored_groups
from rlsweep.envs.spaces.observations import ObservationCodec

Recipe = Mapping[str, Any]
"""What ``ResolvedEnv.to_json`` gave."""
MatchesHash = Callable[[Recipe, tuple[str, str], Mapping[str, str]], bool]
"""Whether a definition and the digests of code give the hash of a recipe that lists neither."""


def match_stored(
    env: ResolvedEnv,
    stored: Sequence[Recipe],
    guessed: Sequence[Recipe],
    timeout_s: float | None,
    matches_hash: MatchesHash,
) -> ResolvedEnv:
    """``stored`` has the folder's latest first. The env takes the cameras of one in ``guessed``."""
    task = _task(env.to_json())
    by_hash: dict[str, list[_Comparison]] = {}
    for recipe in stored:
        if _task(recipe) == task:
            comparison = _Comparison(env, recipe, matches_hash)
            by_hash.setdefault(recipe["facts"]["source_hash"], []).append(comparison)
    if not by_hash:
        return env
    # A record that knows less yields to a fuller one of the same hash.
    deciding = {
        key: [c for c in group if c.detail == max(other.detail for other in group)]
        for key, group in by_hash.items()
    }
    alike = [key for key, group in deciding.items() if not any(c.edit for c in group)]
    same = [key for key in alike if not any(c.behaviour for c in deciding[key])]
    if alike and not same and env.probe and not env.probe.confirmed:
        again = replay_apart(env, timeout_s)
        repeats = again is not None and not env.probe.difference(again)
        env, same = (
            (replace(env, probe=again), []) if repeats else (replace(env, probe=None), alike)
        )
    if same:
        codecs = [c.recipe["observations"] for c in by_hash[same[0]] if c.recipe in guessed]
        env = _with_cameras(deciding[same[0]][0].taken_over(env), codecs)
        return with_stored_groups(env, [c.recipe for c in by_hash[same[0]]])
    source_hash = env.content_hash
    while source_hash in by_hash:
        source_hash = digest(source_hash.encode())[:16]
    latest = next(iter(deciding.values()))
    reason = next(filter(None, (c.edit or c.behaviour for c in latest)))
    change = f"{env.facts.name} has changed, so its trials are new ones: {reason}."
    facts = replace(env.facts, source_hash=source_hash)
    return replace(env, facts=facts, is_stored=False, change=change)


@dataclass(frozen=True)
class _Comparison:
    env: ResolvedEnv
    recipe: Recipe
    matches_hash: MatchesHash

    @property
    def detail(self) -> tuple[bool, bool]:
        return bool(self.recipe["definition"]), bool(self.recipe["content_hash"])

    @cached_property
    def then(self) -> Snapshot:
        """The stored snapshot, moved to where the project lies today."""
        then, now = Snapshot.from_json(self.recipe["snapshot"], {}), self.env.snapshot
        old, new = ([*s.folders, *filter(None, [s.working_dir])] for s in (then, now))
        if not (old and new):
            return then
        up = [os.pardir] * len(PurePath(old[0]).parts)
        return replace(then, root=str(absolute(now.path(new[0]).joinpath(*up))))

    @cached_property
    def edit(self) -> str | None:
        """A change of code, data or spaces."""
        edited = self._edited_module() or self._edited_data() or self._edited_late()
        if path := edited or self._added_data():
            return f"{shown(str(path))} is not what the stored trials had"
        if not self._has_same_definition():
            return "its code or its registration is not what the stored trials had"
        if self.recipe["definition"] and _spaces(self.recipe) != _spaces(self.env.to_json()):
            return "it has other spaces"
        if not (self.env.probe and self.recipe["probe"]):
            return self._upgrade(self.env.own_packages)  # Nothing can show that it is harmless.
        return None

    @cached_property
    def behaviour(self) -> str | None:
        """A change that an env's own randomness could also explain."""
        if self.env.probe is None or not self.recipe["probe"]:
            return None
        if self._newly_read:
            return f"it reads {shown(str(self._newly_read[0]))}, which the stored trials did not"
        if not (stored := self._probe) or not (difference := stored.difference(self.env.probe)):
            return None
        upgrade = self._upgrade(self.env.own_packages) or self._upgrade(self.env.versions)
        return f"{upgrade}, and {difference}" if upgrade else difference

    def taken_over(self, env: ResolvedEnv) -> ResolvedEnv:
        """With the stored hash and probe, and what the record knew of files that it still has."""
        now, then = env.snapshot, self.then
        names = {now.path(name): name for name in (*now.data, *now.outside)}
        caches = {names[path] for path in map(then.path, then.outputs) if path in names}
        unread = {
            name: found
            for name in then.first_read
            if then.root == now.root and (found := then.inputs.get(name))
            if (path := then.path(name)) not in names and not self._is_exempt(path)
            if self._counterpart(path) == path
        }
        snapshot = replace(
            now, outputs=tuple(sorted({*now.outputs, *caches})), outside={**unread, **now.outside}
        )
        facts = replace(env.facts, source_hash=self.recipe["facts"]["source_hash"])
        # Keeping the first probe stops small differences from adding up, run after run.
        probe = self._probe or env.probe
        return replace(env, facts=facts, snapshot=snapshot, probe=probe, is_stored=True, change="")

    @cached_property
    def _probe(self) -> Probe | None:
        """The stored one, if it was played in the same way."""
        recipe, env = self.recipe, self.env
        way = recipe["observations"].get("mask_size"), recipe["blueprint"].get("vectorize")
        is_alike = way == (env.observations.mask_size, env.factory.vectorize)
        return Probe(recipe["probe"]) if is_alike and recipe["probe"] else None

    @cached_property
    def _now(self) -> dict[Path, str]:
        now = self.env.snapshot
        code = {now.path(now.modules[name]): found for name, found in now.code.items()}
        return {now.path(name): found for name, found in now.inputs.items()} | code

    @cached_property
    def _before(self) -> dict[Path, str]:
        return {self.then.path(name): found for name, found in self.then.inputs.items()}

    @cached_property
    def _new(self) -> list[Path]:
        """The files that count today and not in the record."""
        known = {*self._before, *map(self.then.path, self.then.modules.values())}
        return [path for path in self._now if path not in known and not self._is_exempt(path)]

    @cached_property
    def _newly_read(self) -> list[Path]:
        now = self.env.snapshot
        new = {*self._new} - {*map(self._counterpart, self._before)}
        return [path for path in map(now.path, now.first_read) if path in new]

    @cached_property
    def _exempt(self) -> set[Path]:
        now, then = self.env.snapshot, self.then
        return {*map(now.path, (*now.outputs, *now.uncounted)), *map(then.path, then.outputs)}

    def _is_exempt(self, path: Path) -> bool:
        return not self._exempt.isdisjoint([path, *path.parents])

    def _counterpart(self, path: Path) -> Path:
        """A file outside the project may have moved along with it."""
        if path in self._now or path.is_relative_to(self.then.path(".")):
            return path
        moved = [new for new in self._new if new.name == path.name]
        return max(moved, key=lambda new: self._now[new] == self._before.get(path), default=path)

    def _digest(self, path: Path) -> str | None:
        return self._now.get(path) or file_digest(path)

    def _is_edited(self, path: Path, expected: str) -> bool:
        # A cluster's job has only what today's env lists.
        is_known = path in self._now or self.env.snapshot.is_here
        return is_known and not self._is_exempt(path) and self._digest(path) != expected

    def _module(self, name: str) -> Path:
        snapshot = self.env.snapshot if name in self.env.snapshot.modules else self.then
        return snapshot.path(snapshot.modules[name])

    def _edited_module(self) -> Path | None:
        code = self.recipe["code"]
        return next((p for n in code if self._is_edited(p := self._module(n), code[n])), None)

    def _edited_data(self) -> Path | None:
        pairs = ((self._counterpart(path), found) for path, found in self._before.items())
        return next((path for path, found in pairs if self._is_edited(path, found)), None)

    def _edited_late(self) -> Path | None:
        """A file that a trial was first to read. One far from the project may be a node's own."""
        for name, found in self.recipe.get("late_files", {}).items():
            path = self.then.path(str(PurePath(*self.then.folders[:1], name)))
            may_lack = PurePath(name).is_absolute() or self.env.snapshot.is_staged
            if found and (path.exists() or not may_lack) and self._is_edited(path, found):
                return path
        return None

    def _added_data(self) -> Path | None:
        """One more of a kind in a folder that counts as a whole, or one more that it reads."""
        for folder in map(self.then.path, self.then.listed):
            kinds = {path.suffix for path in self._before if path.is_relative_to(folder)}
            for path in self._new:
                if path.is_relative_to(folder) and path.suffix in kinds:
                    return path
        now, then = self.env.snapshot, self.then
        # Reading one file in place of another may be a random pick, so the probe decides that.
        swaps = {*map(then.path, then.first_read)} - {*map(now.path, now.first_read)}
        is_sure = self.recipe["definition"] and not swaps
        return next(iter(self._newly_read), None) if is_sure else None

    def _has_same_definition(self) -> bool:
        definition, modules = self.env.definition, self.then.modules
        if stored := self.recipe["definition"]:
            return stored == digest("".join(definition).encode())
        code = {path: self._digest(self._module(name)) or "" for name, path in modules.items()}
        return self.matches_hash(self.recipe, definition, code)

    def _upgrade(self, packages: Any) -> str | None:
        before, now = self.recipe["versions"], self.env.versions
        changed = [name for name in packages if before.get(name, now[name]) != now[name]]
        texts = [f"{n.removeprefix('env ')} went from {before[n]} to {now[n]}" for n in changed]
        return ", ".join(texts[:3]) or None


def _with_cameras(env: ResolvedEnv, codecs: list[Any]) -> ResolvedEnv:
    """What is taken for a camera may improve, but a stored network has the shape that it has."""
    for stored in map(ObservationCodec.from_json, codecs):
        codec = replace(env.observations, parts=stored.parts)
        if _shapes(codec.to_json()) == _shapes(env.observations.to_json()):
            facts = replace(env.facts, has_images=bool(codec.images))
            first = [replace(role, observations=codec) for role in env.roles[:1]]
            return replace(env, observations=codec, facts=facts, roles=(*first, *env.roles[1:]))
    return env


def _shapes(observations: Recipe) -> list[str]:
    keys = ("path", "shape", "dtype", "sizes", "starts")
    return sorted(json.dumps([part[key] for key in keys]) for part in observations["parts"])


def _spaces(recipe: Recipe) -> Any:
    actions = json.dumps(recipe["actions"], sort_keys=True)
    return _shapes(recipe["observations"]), actions, recipe["time_limit"]


def _task(recipe: Recipe) -> str:
    options = [recipe["blueprint"][key] for key in ("config", "wrappers", "max_episode_steps")]
    options[0] = {**options[0], **recipe["blueprint"].get("attributes", {})}
    as_stored = json.loads(json.dumps(options), parse_constant=lambda _: None)
    return json.dumps([recipe["facts"]["name"], as_stored], sort_keys=True)
