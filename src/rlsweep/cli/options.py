"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from rlsweep.text.formats import Format

File = Annotated[Path, typer.Argument(metavar="FILE", help="An experiment file.", readable=False)]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of FILE. May be repeated."),
]
Out = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="The results folder or s3:// URI. Default: results/NAME."),
]
Formatted = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="The table's format.")
]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="After the table, print every finding in full.")
]
MaxConcurrent = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The most trials to run at once.")
]
TimeLimit = Annotated[
    str | None, typer.Option(metavar="T", help="Save and stop after this long, such as 90s or 2h.")
]
