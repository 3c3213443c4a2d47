"""``rlsweep watch``."""

import os
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from rlsweep.cli.reading import Folder, RankBy
from rlsweep.cli.submitting import OtherUrl
from rlsweep.text.formats import say


def watch(
    folder: Folder,
    port: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Default: 8642, or any that is free.")
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
    rank_by: RankBy = None,
    jobs_url: OtherUrl = None,
) -> None:
    """Follow a run in the browser: each trial's progress, and the report as it grows.

    Only this machine can open the page. Ctrl-C ends this command, and the run goes on.
    """
    from urllib.parse import urlsplit

    from rlsweep.results.store import Store
    from rlsweep.watching import start

    store = Store(folder)
    with suppress(KeyboardInterrupt), start(folder, port, rank_by, jobs_url) as watching:
        if store.find_sweep() is None:
            say(f"{store.folder.location} has no results yet. The page waits for them.")
        if "SSH_CONNECTION" in os.environ:
            used = urlsplit(watching.url).port
            say(f"To open it on your own machine, log in with `ssh -L {used}:127.0.0.1:{used}`.")
        elif _has_display() and not no_browser:
            watching.open()
        say("Open this address in a browser. Ctrl-C stops watching, and leaves the run alone.")
        print(watching.url, flush=True)
        while True:
            time.sleep(3600)


def _has_display() -> bool:
    """Without one, a text browser would take over the terminal."""
    shown = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or bool(shown)
