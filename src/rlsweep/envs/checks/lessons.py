"""Whether setting a curriculum's attributes does to the env what its author means."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rlsweep.envs.adapters.choice import block_sizes, vec_envs
from rlsweep.envs.adapters.lessons import Lesson, set_attributes
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Record, Sampler, TimeStep
from rlsweep.envs.checks.play import digest
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream, generator, seed_global_random_state
from rlsweep.errors import InputError, TrialError

_STEPS, _STEPS_A_LESSON = 300, 20
_READ_LATER = "Work out whatever depends on it in reset, not in __init__."
_SAME_SPACES = "Give the env the spaces of its largest lesson, and pad or mask the rest."


class _Played(NamedTuple):
    spaces: tuple[Any, Any]
    steps: list[int]
    successes: list[bool | None]


def check_lessons(
    resolved: ResolvedEnv, request: EnvRequest, timeout_s: float, obeys_seed: bool, alone: bool
) -> list[str]:
    """Warnings. Raises InputError for a curriculum that cannot work.

    An env that is ``alone`` has no other copy in its process.
    """
    if len(request.lessons) < 2:
        return []
    place, final = request.place("curriculum"), request.lessons[-1]

    def play(lesson: Mapping[str, Any], steps: int, spaces: Any) -> _Played:
        try:
            with closing(_open(resolved, timeout_s)) as env:
                return _play(env, lesson, steps, spaces)
        except TrialError as error:
            line, _, remedy = str(error).partition("\n")
            cause = f"the env fails in the lesson {_shown(lesson)}. {line}"
            raise InputError(place, cause, remedy.strip()) from None

    real, warnings = play(final, _STEPS, None), []
    for lesson in request.lessons[:-1]:
        if play(lesson, _STEPS_A_LESSON, real.spaces).spaces != real.spaces:
            cause = (
                f"the lesson {_shown(lesson)} changes the env's spaces, but one policy plays all."
            )
            raise InputError(place, cause, _SAME_SPACES)
    if not alone and (names := _shared(resolved, request, timeout_s)):
        cause = (
            f"all copies of the env share {names[0]}, so evaluation would play easy lessons too."
        )
        remedy = "Give each copy its own in __init__, as in self.config = copy.deepcopy(CONFIG)."
        raise InputError(place, cause, remedy)
    if request.needs_success:
        first = play(request.lessons[0], _STEPS, real.spaces)
        if set(first.successes) == {None}:
            cause = "the lessons move on by success, but no episode's last info had is_success."
            remedy = "Return it from step, or move on by return: `return: 100` under curriculum."
            warnings.append(str(InputError(place, cause, remedy)))
    for name, last in final.items():
        others = [lesson[name] for lesson in request.lessons if lesson[name] != last]
        if not others or not obeys_seed:
            continue
        lesson, shown = {**final, name: others[0]}, _shown({name: others[0]})
        played = play(lesson, _STEPS, real.spaces)
        built = _built_with(resolved, lesson, name, real.spaces, timeout_s)
        if built and built.spaces != real.spaces:
            cause = f"the env has other spaces when it is built with {shown}."
            raise InputError(place, cause, _SAME_SPACES)
        if played == real and built and built != real:
            cause = f"setting {shown} has no effect, though building the env with it has."
            raise InputError(place, cause, _READ_LATER)
        if built and built != played:
            cause = f"the env plays otherwise when {shown} is set than when it is built with that."
            warnings.append(str(InputError(place, cause, _READ_LATER)))
        elif played == real and not built:
            cause = f"setting {shown} changed nothing in {_STEPS} steps of random play."
            remedy = "If only __init__ reads it, read it in reset instead."
            warnings.append(str(InputError(place, cause, remedy)))
    return warnings


def _shared(resolved: ResolvedEnv, request: EnvRequest, timeout_s: float) -> list[str]:
    """The attributes that change in one copy when they are set in another."""
    with closing(_open(resolved, timeout_s)) as one, closing(_open(resolved, timeout_s)) as other:
        one.call("reset", set_attributes, one.env, request.lessons[0])
        changed, always = (
            other.call("reset", set_attributes, other.env, request.lessons[-1]) for _ in range(2)
        )
    # One that does not read back as it was set seems to change every time.
    return [name for name in changed if name not in always]


def _built_with(
    resolved: ResolvedEnv, lesson: Mapping[str, Any], name: str, spaces: Any, timeout_s: float
) -> _Played | None:
    """With that attribute as an argument instead. None unless the env is seen to take it so."""
    config = {**resolved.factory.config, name: lesson[name]}
    factory = replace(resolved.factory, config=config, attributes={})
    with suppress(TrialError), closing(_open(replace(resolved, factory=factory), timeout_s)) as env:
        if not env.call("reset", set_attributes, env.env, {name: lesson[name]}):
            return _play(env, lesson, _STEPS, spaces)
    return None


def _open(resolved: ResolvedEnv, timeout_s: float) -> SeededEnv:
    [block] = block_sizes(resolved, range(resolved.facts.block)).values()
    seed_global_random_state(0)
    return SeededEnv(resolved, 0, Stream.CHECK, 0, timeout_s, block=block)


def _play(env: SeededEnv, lesson: Mapping[str, Any], steps: int, spaces: Any) -> _Played:
    """It stops short if the env does not have these ``spaces``."""

    def own_spaces() -> tuple[Any, Any]:
        return env.env.observation_space, env.env.action_space

    def at_random(step: TimeStep) -> np.ndarray:
        return env.resolved.padding.random_actions(rng, step.obs, step.agents)

    rng, digests, records = generator(0, Stream.CHECK), [], list[Record]()
    try:
        [rows] = vec_envs([env])
        env.set_lesson(Lesson(1, lesson, False))
        for step in islice(Sampler(rows).run(at_random), steps):
            digests.append(digest(step))
            records += [end.record for end in step.ends if end.record]
    except TrialError:
        if spaces in (None, own_spaces()):
            raise
    return _Played(own_spaces(), digests, [record.get("is_success") for record in records])


def _shown(lesson: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in lesson.items())
