"""Numbers, durations, sizes and lists as people type them.

A parser's ``ValueError`` reads on from the setting's name, and may add a remedy on a second line.
"""

import bisect
import math
import re
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

MAX_COUNT = 10**15
_NUMBER = r"[-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?"

Points = tuple[tuple[int, float], ...]


class Model(BaseModel):
    """A part of what users write."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class DottedThousands(float):
    """A number typed like 100.000, which is a hundred to some and a hundred thousand to others."""


def number(value: Any) -> float:
    if isinstance(value, str):
        text = value.strip().lower().replace("\N{MINUS SIGN}", "-")
        if re.fullmatch(r"-?\d+,\d+(e-?\d+)?", text):
            meant = text.replace(",", ".")
            if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
                meant = f"{text.replace(',', '')}, or {float(meant):g} if it is a decimal comma"
            raise ValueError(f"is {value}, with a comma.\nWrite {meant}.")
        if re.fullmatch(_NUMBER, text):
            value = float(text)
    if not _is_real(value) or not abs(value) < 1e300:
        hint = _sweep_hint(value) or "\nWrite it like 0.5, 200 or 3e-4."
        raise ValueError(f"must be a number, not {shown(value)}.{hint}")
    return float(value)


def count(value: Any) -> int:
    if isinstance(value, DottedThousands):
        raise ValueError(
            f"is {value:.3f}, which could mean {value:g} or {value * 1000:.0f}.\n"
            "Write it without the point."
        )
    amount = value
    if isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(r"[1-9]\d{0,2}([,\s']\d{3})+", text):
            text = re.sub(r"\D", "", text)
        if found := re.fullmatch(rf"({_NUMBER}) ?([km]?)", text):
            amount = float(Decimal(found[1]) * {"": 1, "k": 1000, "m": 10**6}[found[2]])
    if not _is_real(amount) or amount % 1 != 0:
        hint = _sweep_hint(value) or "\nWrite it like 5000, 5k or 5e3."
        raise ValueError(f"must be a whole number, not {shown(value)}.{hint}")
    if abs(amount) > MAX_COUNT:
        raise ValueError("is over 1e15.\nGive a smaller number.")
    return int(amount)


def seconds(value: Any) -> float:
    """90, 90s, 5m, 2h, 1d or 1h30m."""
    units = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "": 1}
    text = str(value).strip().lower()
    part = r"(\d+(?:\.\d+)?) ?(sec|min|[smhd]|$) ?"
    if not re.fullmatch(f"(?:{part})+", text):
        raise ValueError(
            f"must be a duration, not {shown(value)}.\nWrite it like 90s, 5m or 1h30m."
        )
    return sum(float(amount) * units[unit] for amount, unit in re.findall(part, text))


def size_in_bytes(value: Any) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if not found or (not found[2] and float(found[1]) < 1e6):
        raise ValueError(f"must be a size, not {shown(value)}.\nWrite it like 500MB or 4GiB.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))


def schedule(value: Any, info: ValidationInfo) -> float | Points:
    """The context of the validation is the trial's ``steps``, of which a step may be a share."""
    if isinstance(value, str) and value.lower().startswith("lin_"):
        raise ValueError(
            f"is {value}, the RL Zoo's name for a linear decay.\n"
            f"Write [[0, {value[4:]}], [100%, 0]]."
        )
    if not isinstance(value, list | tuple):
        return _not_negative(number(value))
    if not value or not all(isinstance(p, list | tuple) and len(p) == 2 for p in value):
        raise ValueError(
            f"must be a number or a schedule, not {shown(value)}.\n"
            "A schedule is [[step, value], ...]. To try several values, list them under sweep."
        )
    steps = schedule_steps(value, info.context)
    return tuple(zip(steps, (_not_negative(number(level)) for _, level in value), strict=True))


def schedule_steps(value: Any, total: int | None) -> list[int]:
    """The env step of each ``[step, value]``."""
    if len(value) > 1 and all(_is_real(step) and 0 <= step <= 1 for step, _ in value):
        meant = ", ".join(f"[{step * 100:g}%, {level}]" for step, level in value)
        raise ValueError(
            f"is a schedule over env steps, so this one would end after the first step.\n"
            f"For shares of the whole run, write [{meant}]."
        )
    steps = [_step(step, total) for step, _ in value]
    if steps[0] < 0 or steps != sorted(set(steps)):
        raise ValueError(
            "has steps that do not rise.\nA schedule is [[step, value], ...], in order."
        )
    return steps


def _step(value: Any, total: int | None) -> int:
    if isinstance(value, str) and value.strip().endswith("%") and total:
        return round(number(value.strip().removesuffix("%")) * total / 100)
    return count(value)


def value_at(setting: float | Points, env_steps: int) -> float:
    """A schedule is linear between its points and level beyond them."""
    if not isinstance(setting, tuple):
        return setting
    if env_steps >= setting[-1][0]:
        return setting[-1][1]
    after = bisect.bisect(setting, (env_steps, math.inf))
    if after == 0:
        return setting[0][1]
    (start, first), (end, second) = setting[after - 1], setting[after]
    return first + (second - first) * (env_steps - start) / (end - start)


def levels(setting: float | Points) -> list[float]:
    return [level for _, level in setting] if isinstance(setting, tuple) else [setting]


def listed(value: Any) -> list[Any]:
    """A single value may stand for a list of one."""
    if isinstance(value, list | tuple | range):
        return list(value)
    return [] if value is None else [value]


def word(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def shown(value: Any) -> str:
    text = "nothing" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _is_real(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _not_negative(value: float) -> float:
    if value < 0:
        raise ValueError(f"must not be negative, but is {value:g}.\nGive 0 or more.")
    return value


def _sweep_hint(value: Any) -> str:
    return "\nTo try several values, list them under sweep." if isinstance(value, list) else ""


Number = Annotated[float, BeforeValidator(number)]
Count = Annotated[int, BeforeValidator(count)]
Positive = Annotated[Count, Field(ge=1)]
Seconds = Annotated[float, BeforeValidator(seconds)]
Schedule = Annotated[float | Points, BeforeValidator(schedule)]
Listed = BeforeValidator(listed)
Word = BeforeValidator(word)
