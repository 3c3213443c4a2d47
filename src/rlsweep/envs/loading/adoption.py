"""Lets an env keep the source hash, and so the trial ids, that a results folder knows it by.

Format 1 hashed fewer files than we do now, and by their base names. An env in which all of those
are unchanged takes over the stored hash. Its record then holds the fuller ``content_hash`` too,
which decides from there on.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from rlsweep.envs.loading.snapshot import digest, short_names

if TYPE_CHECKING:
    from rlsweep.envs.loading.resolved import ResolvedEnv


def format_1_key(identity: str, modules: Mapping[str, str], data: Mapping[str, str]) -> str:
    """For an env whose files, given as path to digest, are those that format 1 would count."""
    named = sorted((PurePath(path).name, d) for path, d in {**modules, **data}.items())
    return _key(digest((identity + digest(repr(named).encode())).encode())[:16], data)


def adopted(env: "ResolvedEnv", stored: Iterable[Mapping[str, Any]]) -> "ResolvedEnv":
    """``stored`` is what ``to_json`` gave for each env of the folder."""
    task = _task(env.to_json())
    records = sorted(stored, key=lambda record: _task(record) != task)
    settled = {_hash(r) for r in records if r.get("content_hash") and _task(r) == task}
    for record in records:
        if content_hash := record.get("content_hash"):
            same = content_hash == env.content_hash
        else:
            same = _key(_hash(record), record["snapshot"]["data"]) == env.format_1_key
        if same and (_hash(record) not in settled or (content_hash and _task(record) == task)):
            env = replace(env, facts=replace(env.facts, source_hash=_hash(record)))
            return env if content_hash else replace(env, warnings=_with_caveat(env, record))
    return env


def _with_caveat(env: "ResolvedEnv", record: Mapping[str, Any]) -> tuple[str, ...]:
    now, then = env.snapshot, record["snapshot"]
    known = {PurePath(path).name for path in (*then["modules"].values(), *then["data"])}
    names = {PurePath(path).name for path in (*now.modules.values(), *now.data, *now.outside)}
    if not (new := sorted(names - known)):
        return env.warnings
    caveat = (
        f"the stored trials of {env.facts.name} did not record {', '.join(new[:5])}; they are "
        "kept, and later edits will be noticed.\n  If it has changed since, use a new folder."
    )
    return (*env.warnings, caveat)


def _key(source_hash: str, data: Mapping[str, str]) -> str:
    return digest(repr((source_hash, short_names(data))).encode())


def _hash(record: Mapping[str, Any]) -> str:
    return record["facts"]["source_hash"]


def _task(record: Mapping[str, Any]) -> str:
    options = [record["blueprint"][key] for key in ("config", "wrappers", "max_episode_steps")]
    return json.dumps([record["facts"]["name"], options], sort_keys=True)
