"""Copies envs' code and data into a folder that travels to a cluster."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from rlsweep.envs.loading.resolved import ResolvedEnv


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
