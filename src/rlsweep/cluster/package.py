"""The archive that travels to a cluster: rlsweep itself, the envs' files, and perhaps a job."""

import re
import shutil
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from rlsweep.envs.loading.resolved import ResolvedEnv, stage
from rlsweep.errors import InputError

# Ray's dashboard takes requests of up to 100 MiB, and the archive's own index needs some of that.
MAX_BYTES = 95 * 2**20
_UNSENT = {"__pycache__", "starter"}
_CREDENTIALS = re.compile(r"://(?!\$\{\w+\}(:\$\{\w+\})?@)[^/\s]*@")


@dataclass(frozen=True)
class Package:
    """An archive, because from a folder Ray would leave out whatever git ignores."""

    scratch: Path
    files: Mapping[Path, Path]
    """The source of each file, by its path in the archive."""
    env_homes: Mapping[str, str]
    pip: Sequence[str]

    @classmethod
    def gather(
        cls,
        envs: Collection[ResolvedEnv],
        pip: Sequence[str],
        scratch: Path,
    ) -> Self:
        if any(map(_CREDENTIALS.search, pip)):
            raise InputError(
                "pip",
                "a URL here holds credentials, which the job and the results would show.",
                "Write ${NAME} in their place, and set that variable on the nodes.",
            )
        package, top = Path(__file__).parents[1], scratch / "files"
        files = {
            path.relative_to(package.parent): path
            for path in package.rglob("*")
            if path.is_file() and _UNSENT.isdisjoint(path.relative_to(package).parts)
        }

        def note(source: Path, target: Path) -> None:
            files[target.relative_to(top)] = source

        staged = stage(envs, top, copy=note)
        # Staging has made the folders, of which an env may need an empty one.
        files |= {path.relative_to(top): path for path in top.rglob("*")}
        homes = {a.snapshot.root: b.snapshot.root for a, b in zip(envs, staged, strict=True)}
        return cls(scratch, files, homes, pip)

    def runtime_env(self, extra: Mapping[str, bytes] | None = None) -> dict[str, Any]:
        """Writes the archive, which Ray makes the nodes' working folder and first import path."""
        extra = {**_metadata(), **(extra or {})}
        archive = self.scratch / "rlsweep.zip"
        try:
            self._require_small(sum(map(len, extra.values())))
            with zipfile.ZipFile(
                archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
            ) as file:
                for name, source in sorted(self.files.items()):
                    file.write(source, name)
                for text, data in extra.items():
                    file.writestr(text, data)
        except OSError as error:
            cause = f"this could not be packed for the cluster: {error.strerror}."
            remedy = "Make it readable."
            raise InputError(str(error.filename or archive), cause, remedy) from None
        return {
            "working_dir": str(archive),
            **({"pip": list(self.pip)} if self.pip else {}),
        }

    def copy_to(self, folder: Path, extra: Mapping[str, bytes]) -> None:
        """The archive's files, for nodes that mount ``folder``."""
        for name, source in self.files.items():
            (folder / (name if source.is_dir() else name.parent)).mkdir(parents=True, exist_ok=True)
            if source.is_file():
                shutil.copy(source, folder / name)
        for text, data in {**_metadata(), **extra}.items():
            (folder / text).parent.mkdir(exist_ok=True)
            (folder / text).write_bytes(data)

    def _require_small(self, more: int) -> None:
        sizes = {path: path.stat().st_size for path in self.files.values() if path.is_file()}
        if (size := sum(sizes.values()) + more) > MAX_BYTES:
            largest = sorted(sizes, key=lambda path: -sizes[path])[:3]
            named = ", ".join(f"{path} ({sizes[path] / 2**20:,.1f} MiB)" for path in largest)
            raise InputError(
                str(largest[0].parent),
                f"the upload would be {size / 2**20:,.0f} MiB, and the limit is "
                f"{MAX_BYTES // 2**20} MiB. The largest files are {named}.",
                "Keep large data outside the project, on storage that the nodes reach, and name "
                "it by its absolute path.",
            )


def _metadata() -> dict[str, bytes]:
    version = metadata.version("rlsweep")
    about = f"Metadata-Version: 2.1\nName: rlsweep\nVersion: {version}\n"
    return {f"rlsweep-{version}.dist-info/METADATA": about.encode()}
