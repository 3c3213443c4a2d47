"""``rlsweep trust``."""

from typing import Annotated

import typer

from rlsweep.text.formats import say


def trust(folder: Annotated[str, typer.Argument(metavar="DIR", help="A results folder.")]) -> None:
    """Let a results folder from someone else run its code.

    `evaluate` may then build its envs and play its baselines, and `status`, `logs` and `stop` reach
    the job in its job.json, on Ray with your token. This holds for the folder as it is now,
    wherever it is moved.
    """
    from rlsweep import trusting

    say("\n  ".join([f"Trusted, as {folder} has them now:", *trusting.trust(folder)]))
