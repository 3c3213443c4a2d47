"""Finding what an entry of ``baselines`` names."""

import io
import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlsweep.envs.loading.objects import CopyError, PythonObject, pack
from rlsweep.envs.loading.snapshot import digest
from rlsweep.envs.user_code import load_code, name_of
from rlsweep.errors import InputError
from rlsweep.evaluation.baselines import RANDOM, Baseline, PolicyBaseline
from rlsweep.evaluation.baselines.rules import FunctionBaseline
from rlsweep.evaluation.baselines.sb3 import (
    SB3Baseline,
    is_normalizer,
    normalizer_content,
    normalizer_remedy,
    normalizer_sign,
    policy_content,
)
from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.networks.policy_file import checked_policy, is_sb3_model, write_policy

StoredPolicy = Callable[[str, Path], bytes | None]
"""The policy file for a text that names a results folder, seen from a folder."""

_KINDS = "Name a function, as in rules.py:reorder, a saved .zip, a results folder or random."


def load_baseline(
    name: str,
    source: Any,
    base_dir: Path,
    place: str,
    files: Sequence[str] = (),
    stored_policy: StoredPolicy | None = None,
) -> Baseline:
    """Imports the user's code, but plays nothing and unpickles no saved file."""
    try:
        if isinstance(source, os.PathLike):
            source = os.fspath(source)
        if isinstance(source, str) and stored_policy and (data := stored_policy(source, base_dir)):
            return _policy(name, source, data, place)
        return _load(name, source, base_dir, place, files)
    except InputError as error:
        if error.cause.startswith("the baseline "):
            raise
        raise InputError(place, f"the baseline {name}: {error.cause}", error.remedy) from error


def _load(name: str, source: Any, base_dir: Path, place: str, files: Sequence[str]) -> Baseline:
    if isinstance(source, Mapping):
        if source.keys() == {"rule", "files"}:
            own = source["files"] if isinstance(source["files"], list) else [source["files"]]
            return _load(name, source["rule"], base_dir, place, [*files, *map(str, own)])
        if "model" not in source or source.keys() - {"model", "vec_normalize"}:
            remedy = (
                "Write {rule: rules.py:NAME, files: [FOLDER]}, or for Stable-Baselines3 "
                "{model: FILE.zip, vec_normalize: FILE.pkl}."
            )
            raise InputError(place, f"it has the keys {', '.join(map(str, source))}.", remedy)
        return _sb3(name, source["model"], source.get("vec_normalize"), base_dir, place)
    live = source.load() if isinstance(source, PythonObject) else source
    if isinstance(live, LoadedPolicy):
        return _policy(name, "a loaded policy", write_policy(live.policy), place)
    if hasattr(live, "get_vec_normalize_env"):
        return _sb3(name, live, None, base_dir, place)
    if not (isinstance(live, str) or callable(live)):
        raise InputError(place, f"{live!r} cannot play.", _KINDS)
    if not isinstance(source, str | PythonObject):
        try:
            source = pack(source, with_modules=True)
        except CopyError as error:
            remedy = "Open files, sockets and locks inside it, or name it as file.py:name."
            raise InputError(place, f"it cannot be copied: {error}.", remedy) from error
    if isinstance(source, str):
        if source == "random":
            return replace(RANDOM, name=name, place=place)
        if saved := _saved(name, source, base_dir, place):
            return saved
    code = load_code(source, base_dir, place, files)
    return FunctionBaseline(name, name_of(source), place, code.digest, code)


def _saved(name: str, source: str, base_dir: Path, place: str) -> Baseline | None:
    """None for what names code."""
    if (path := _zip_path(source, base_dir)).is_file() or source.endswith(".zip"):
        if is_sb3_model(data := _read(path)):
            return _sb3(name, source, None, base_dir, place)
        checked_policy(data, source)
        return _policy(name, source, data, place)
    if ":" not in source:
        remedy = f"Write {source}:NAME." if source.endswith(".py") else _KINDS
        raise InputError(place, f"{source} is no function, saved policy or results folder.", remedy)
    return None


def _policy(name: str, source: str, data: bytes, place: str) -> PolicyBaseline:
    return PolicyBaseline(name, source, place, digest(data)[:16], data)


def _sb3(name: str, model: Any, stats: Any, base_dir: Path, place: str) -> SB3Baseline:
    """``model`` and ``stats`` are paths or live objects. ``stats`` is False if there are none."""
    path, weights = None, None
    if hasattr(model, "get_vec_normalize_env"):
        model.save(buffer := io.BytesIO())
        source, data, weights = type(model).__name__, buffer.getvalue(), policy_content(model)
        stats = (model.get_vec_normalize_env() or False) if stats is None else stats
    else:
        source = os.fspath(model) if isinstance(model, os.PathLike) else str(model)
        data = _read(path := _zip_path(source, base_dir))
    if not is_sb3_model(data):
        remedy = "Name the file that model.save wrote."
        raise InputError(place, f"{source} is not a Stable-Baselines3 model.", remedy)
    if stats is None and (sign := normalizer_sign(data, path)):
        remedy = normalizer_remedy(source)
        raise InputError(place, f"{source} {sign}, but no statistics are named.", remedy)
    normalizer, statistics = None if stats is None else b"", b""
    if stats:
        is_path = isinstance(stats, str | os.PathLike)
        normalizer = _read(base_dir / Path(stats).expanduser()) if is_path else pickle.dumps(stats)
        if stats is True or (is_path and not is_normalizer(normalizer)):
            remedy = "Name the file that VecNormalize.save wrote."
            raise InputError(place, f"{stats} holds no VecNormalize statistics.", remedy)
        statistics = normalizer if is_path else normalizer_content(stats)
    identity = digest((weights or data) + statistics)[:16]
    baseline = SB3Baseline(name, source, place, identity, data, normalizer)
    baseline.require_packages()
    return baseline


def _zip_path(source: str, base_dir: Path) -> Path:
    """Stable-Baselines3 adds the suffix by itself, so its users leave it out."""
    return base_dir / Path(source if source.endswith(".zip") else f"{source}.zip").expanduser()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        cause = f"{path} could not be read: {error.strerror}."
        raise InputError("", cause, "Paths are relative to the experiment file.") from None
