"""The ``rlsweep`` command. Each command imports what it needs only when it runs."""

import os
import sys
import tempfile
import traceback
from typing import Annotated

import typer

from rlsweep.cli import (
    checking,
    policies,
    reading,
    running,
    starter,
    submitting,
    trusting,
    watching,
)
from rlsweep.cli.streams import harden_streams, restart_if_needed
from rlsweep.envs.watchdog import guard_exit
from rlsweep.errors import RlsweepError
from rlsweep.importing import own_process
from rlsweep.text.formats import say

# Typer's boxed help gives every flag a type, as if `--all <bool>` took a value.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 100},
)

for command in (
    *(starter.init, checking.check, checking.plan, running.run, watching.watch),
    *(reading.table, reading.scaling, reading.report, reading.plot),
    *(policies.evaluate, policies.export, policies.play, trusting.trust),
    *(submitting.submit, submitting.status, submitting.logs, submitting.stop, submitting.fetch),
):
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rlsweep {version('rlsweep')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Train RL agents on your own Gymnasium env, and compare seeds, settings and worker counts.

    The algorithms are PPO, DQN, SAC, TD3 and DDPG. An experiment file lists the settings, a variant
    is one combination of them, and a trial trains a variant with one seed. Begin with `init`.
    """


def main() -> None:
    # NumPy on macOS computes with Accelerate, whose threads threadpoolctl cannot limit later.
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
    restart_if_needed()
    own_process()
    guard_exit()
    harden_streams()
    try:
        app(prog_name="rlsweep")
    except RlsweepError as error:
        say(str(error))
        sys.exit(error.exit_status)
    except Exception as error:
        with tempfile.NamedTemporaryFile(prefix="rlsweep-", suffix=".log", delete=False) as log:
            log.write(traceback.format_exc().encode(errors="backslashreplace"))
        say(f"rlsweep failed with {type(error).__name__}: {error}")
        if isinstance(error, UnicodeEncodeError) and error.encoding != "utf-8":
            say("  This locale lacks a character of that name. Set PYTHONUTF8=1 and run again.")
        say(f"  The traceback is in {log.name}.")
        sys.exit(1)
