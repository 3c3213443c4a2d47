"""Messages are written once, with the commands' flags. In Python they name the keywords."""

import json
import re
from collections.abc import Callable
from functools import wraps
from numbers import Integral
from typing import ParamSpec, TypeVar

from rlsweep.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")

RENAMED = {"--set": "overrides", "--all": "all_trials"}
"""Any other flag's keyword is its name with underscores."""
_SWITCHES = {
    "--all": "all_trials=True",
    "--sample": "sample=True",
    "--in-process": "in_process=True",
    "--slurm": "slurm=True",
    "--effects": 'of="effects"',
    "--across-envs": 'of="across_envs"',
    "rlsweep table --trials": "results.trials",
    "rlsweep submit": "rlsweep.submit",
}
_OURS = (
    "set all sample in-process effects across-envs out address max-concurrent time-limit jobs-url "
    "rank-by where columns forecast trial checkpoint episodes seed format figure x y by panels "
    "smoothing band no-seeds size font-size label agent port nodes cpus-per-node cluster slurm "
    "memory-per-node sbatch"
)
# Only our own flags, since a message may quote what an env raised. Other code is left whole.
_MENTION = re.compile(
    rf"`?(?<![\w-])(?P<flag>--(?:{'|'.join(_OURS.split())}))(?![\w-])"
    r"(?: (?P<key>[\w.]+)=(?P<value>[^\s`)]*[^\s`).,])| (?P<word>\d+|last)\b)?`?|`(?P<code>[^`]*)`"
)


def in_python(text: str) -> str:
    return _MENTION.sub(lambda found: f"`{_keyword(found)}`", text)


def _keyword(found: re.Match[str]) -> str:
    if (written := found["flag"] or found["code"]) in _SWITCHES or not found["flag"]:
        return _SWITCHES.get(written, written)
    name = RENAMED.get(written, written.removeprefix("--").replace("-", "_"))
    if found["key"]:
        return f'{name}={{"{found["key"]}": {_literal(found["value"])}}}'
    return f"{name}={_literal(found['word'])}" if found["word"] else name


def _literal(text: str) -> str:
    return text if re.fullmatch(r"-?[\d.]+(e-?\d+)?", text) else json.dumps(text)


def public(function: Callable[P, T]) -> Callable[P, T]:
    """For what users call from Python: its InputErrors name keywords in place of flags."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except InputError as raised:
            for error in (raised, *raised.others):
                if error.place.startswith("--"):
                    error.place = in_python(error.place).replace("`", "")
                error.cause, error.remedy = in_python(error.cause), in_python(error.remedy)
                error.args = error.place, error.cause, error.remedy
            raise

    return call


def whole(name: str, value: object, least: int = 1) -> int:
    """A count given from Python, which no parser of flags has checked."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(name, f"this cannot be {value!r}.", f"Give a whole number from {least}.")
    return int(value)
