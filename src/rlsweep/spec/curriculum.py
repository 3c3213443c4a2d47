"""The ``curriculum`` setting: attributes of the env that change as training goes on."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from rlsweep import values
from rlsweep.spelling import closest

Attributes = dict[str, Any]
Points = tuple[tuple[int, Any], ...]

_MARK_KEYS = ("lessons", "success_rate", "return", "episodes")
_SCHEDULE = "digits: [[0, 1], [80%, 10]]"
_LESSONS = "lessons: {digits: [1, 2, 3]}"


@dataclass(frozen=True)
class Schedules:
    """Each attribute follows the env steps."""

    points: Mapping[str, Points]

    @property
    def lessons(self) -> tuple[Attributes, ...]:
        """As they stand at each point."""
        steps = sorted({step for points in self.points.values() for step, _ in points})
        return tuple(map(self.at, steps))

    def at(self, env_steps: int) -> Attributes:
        return {name: _value_at(points, env_steps) for name, points in self.points.items()}

    def stage(self, env_steps: int) -> Attributes:
        """What tells lessons apart. A float that glides between two points makes one lesson."""
        return {
            name: _value_at(points, env_steps, glides=False) for name, points in self.points.items()
        }

    def is_over(self, env_steps: int) -> bool:
        steps = (step for points in self.points.values() for step, _ in points if step > env_steps)
        return all(self.at(step) == self.at(env_steps) for step in steps)

    def as_written(self) -> dict[str, Any]:
        return {name: list(map(list, points)) for name, points in self.points.items()}


@dataclass(frozen=True)
class Lessons:
    """The next lesson begins once the last ``episodes`` of this one reach the mark."""

    lessons: tuple[Attributes, ...]
    success_rate: float | None
    mean_return: float | None
    episodes: int

    def as_written(self) -> dict[str, Any]:
        marks = {"success_rate": self.success_rate, "return": self.mean_return}
        given = {key: mark for key, mark in marks.items() if mark is not None}
        return {"lessons": list(self.lessons), **given, "episodes": self.episodes}


Curriculum = Schedules | Lessons


def _value_at(points: Points, env_steps: int, glides: bool = True) -> Any:
    """Linear between numbers, in whole steps between whole ones. Other values hold."""
    kinds = {type(value) for _, value in points}
    for (start, first), (end, second) in pairwise(points):
        if env_steps < end:
            if env_steps <= start or not kinds <= ({int, float} if glides else {int}):
                return first
            moved = (second - first) * (env_steps - start) / (end - start)
            return first + (int(moved) if kinds == {int} else moved)
    return points[-1][1]


def _read(value: Any, info: ValidationInfo) -> Curriculum | None:
    """The context of the validation is the trial's ``steps``, as for any schedule."""
    if isinstance(value, Schedules | Lessons):
        return value
    if value is None or value is False:
        return None
    if not isinstance(value, Mapping):
        raise ValueError(
            f"must be a mapping, not {values.shown(value)}.\n"
            f"Under it, write a schedule, `{_SCHEDULE}`, or `{_LESSONS}`."
        )
    given = {str(key): each for key, each in value.items() if each is not None}
    if "lessons" in given:
        return _lessons(given)
    points = {name: _points(name, each, info) for name, each in _dotted(given).items()}
    return Schedules(points) if points else None


def _points(name: str, value: Any, info: ValidationInfo) -> Points:
    is_list = isinstance(value, list | tuple) and value
    if not is_list or not all(isinstance(p, list | tuple) and len(p) == 2 for p in value):
        listed = list(value) if is_list else [1, 2, 3]
        name = "digits" if name in _MARK_KEYS else name
        raise ValueError(
            f"has {values.shown(value)} where a schedule belongs.\n"
            f"Write `{name}: [[step, value], ...]`, or to move on by success, "
            f"`lessons: {{{name}: {listed}}}`."
        )
    levels = [_plain(level) for _, level in value]
    steps = values.schedule_steps(value, info.context)
    return tuple(zip(steps, levels, strict=True))


def _lessons(given: Mapping[str, Any]) -> Lessons:
    for key in given:
        if key not in _MARK_KEYS:
            raise ValueError(f"cannot take {key} beside lessons.\n{closest(key, _MARK_KEYS)}")
    if "success_rate" in given and "return" in given:
        raise ValueError("has two marks, success_rate and return.\nKeep one, or set one to null.")
    mean_return = values.number(given["return"]) if "return" in given else None
    rate = None if "return" in given else _share(given.get("success_rate", 0.8))
    episodes = values.count(given.get("episodes", 50))
    if episodes < 1:
        raise ValueError(f"judges a lesson by {episodes} episodes.\nGive 1 or more.")
    return Lessons(_each_lesson(given["lessons"]), rate, mean_return, episodes)


def _each_lesson(value: Any) -> tuple[Attributes, ...]:
    """From a list for each attribute, or a mapping for each lesson, which lists what changes."""
    if isinstance(value, Mapping):
        columns = {name: values.listed(each) for name, each in _dotted(value).items()}
        if len({len(column) for column in columns.values()}) > 1:
            counts = ", ".join(f"{len(column)} of {name}" for name, column in columns.items())
            raise ValueError(f"lists {counts}.\nGive each attribute a value for every lesson.")
        rows = zip(*columns.values(), strict=True)
        value = [dict(zip(columns, row, strict=True)) for row in rows]
    elif isinstance(value, list | tuple):
        value = [_dotted(each) if isinstance(each, Mapping) else None for each in value]
    if not isinstance(value, list) or len(value) < 2 or not all(value):
        raise ValueError(
            "needs two or more lessons, each with attributes of the env.\n"
            f"Write `{_LESSONS}`, or `lessons: [{{digits: 1}}, {{digits: 2}}]`."
        )
    lessons = [_plain(value[0])]
    for each in value[1:]:
        if late := each.keys() - lessons[0].keys():
            raise ValueError(
                f"sets {min(late)} in a later lesson only.\nGive it a value in the first one too."
            )
        lessons.append(lessons[-1] | _plain(each))
    return tuple(lessons)


def _share(value: Any) -> float:
    is_percent = isinstance(value, str) and value.strip().endswith("%")
    share = values.number(value.strip()[:-1]) / 100 if is_percent else values.number(value)
    if not 0 < share <= 1:
        raise ValueError(f"has a success_rate of {value}.\nWrite it like 0.8 or 80%.")
    return share


def _dotted(data: Mapping[Any, Any], prefix: str = "") -> Attributes:
    found: Attributes = {}
    for key, value in data.items():
        is_nested = isinstance(value, Mapping)
        found |= _dotted(value, f"{prefix}{key}.") if is_nested else {f"{prefix}{key}": value}
    return found


def _plain(value: Any) -> Any:
    """As it reads back from a results folder."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=lambda each: each.tolist()))
    except (AttributeError, TypeError, ValueError):
        raise ValueError(
            f"cannot store {values.shown(value)}.\nGive finite numbers, text, flags or lists."
        ) from None


CurriculumSetting = Annotated[
    Curriculum | None,
    PlainValidator(_read),
    PlainSerializer(lambda curriculum: curriculum and curriculum.as_written()),
]
