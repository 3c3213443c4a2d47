"""Vega, Vega-Lite and Vega-Embed as one script for the page."""

import os
from contextlib import suppress
from pathlib import Path

import vl_convert

from rlsweep.errors import StorageError
from rlsweep.results.folder import Folder


def vega_script() -> str:
    """Bundling takes seconds, so the result is kept in the user's cache folder if it can be."""
    name = f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    with suppress(StorageError, RuntimeError, UnicodeError):
        if cached := _cache().read(name):
            return cached.decode()
    # The library's stub leaves out that the argument has a default.
    script = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(StorageError, RuntimeError):
        _cache().write(name, script.encode())
    return script


def _cache() -> Folder:
    """Raises RuntimeError for a user without a home folder."""
    return Folder(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rlsweep"))
