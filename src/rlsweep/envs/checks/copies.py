"""Whether copies of an env can live side by side, as they do in training."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from rlsweep.envs.adapters.state import State, changed, listed, state_of
from rlsweep.envs.adapters.vec_env import Sampler, random_actions
from rlsweep.envs.checks.checked_env import CheckedEnv
from rlsweep.envs.checks.diagnosis import refused
from rlsweep.envs.checks.play import Play, digest
from rlsweep.envs.seeds import Stream, generator
from rlsweep.errors import InputError


def resident_bytes() -> int:
    """Of this process and of those that it has started, such as simulators."""
    total, process = 0, psutil.Process()
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            total += each.memory_info().rss
    return total


@contextmanager
def second_copy(first: CheckedEnv) -> Iterator[CheckedEnv]:
    with ExitStack() as stack:
        try:
            second = stack.enter_context(CheckedEnv(first.resolved, first.request, first.timeout_s))
            second.reset(0)
        except InputError as error:
            raise InputError(
                error.place,
                "one copy of the env works, but not a second beside it, and both num_envs and "
                f"evaluation need more than one: {error.cause}",
                "Give each copy a port or a file of its own with rlsweep.instance_index(). If "
                "there can be only one, set `num_envs: 1` and `evaluation: false`, and run with "
                "--max-concurrent 1.",
            ) from error
        if second.bare is first.bare:
            raise InputError(
                first.request.place("env"),
                f"{first.resolved.facts.name} returns the same object each time, so all the "
                "copies for training and evaluation would be one env.",
                "Build a new env inside the factory, on each call.",
            )
        yield second


def shared_state(first: CheckedEnv, second: CheckedEnv, play: Play) -> InputError | None:
    """For an env that repeats its episodes when alone: whether a neighbour's steps disturb it."""
    trace, rng = play.traces[0], generator(2, Stream.CHECK)
    codecs = second.resolved.observations, second.resolved.actions
    own = Sampler(first).replay(trace.actions)
    neighbours = Sampler(second, 1).run(lambda step: random_actions(*codecs, rng, step.obs))
    next(own)
    before, moved = state_of(first.env), None
    next(neighbours)
    for expected in trace.digests[1:]:
        if next(neighbours).over:
            next(neighbours)
        # Until the first copy has stepped, any change in it is its neighbour's doing.
        moved = changed(before, state_of(first.env)) if moved is None else moved
        if digest(next(own)) != expected:
            return _mixed_up(first, moved)
    return None


def _mixed_up(checked: CheckedEnv, moved: State) -> InputError:
    if moved:
        cause = (
            f"copies of the env share {listed(moved)}: stepping one changes another, so what they "
            "are trained and scored on would be mixed up."
        )
        remedy = "Move class or module variables that change into __init__, as self.NAME."
        return refused(checked.resolved, InputError(checked.place("step"), cause, remedy))
    return InputError(
        checked.place("step"),
        "copies of the env share state: stepping one changes another.",
        "If that is a random generator, draw only from self.np_random. If it is a simulator, give "
        "each copy its own with rlsweep.instance_index().",
    )
