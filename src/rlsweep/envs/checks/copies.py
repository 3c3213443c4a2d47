"""Whether copies of an env can live side by side, as they do in training."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import psutil

from rlsweep.envs.adapters.state import State, changed, listed
from rlsweep.envs.adapters.vec_env import Sampler, VecEnv
from rlsweep.envs.checks.checked_env import CheckedEnv
from rlsweep.envs.checks.diagnosis import refused
from rlsweep.envs.checks.play import Play, digest
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream, generator
from rlsweep.errors import InputError, TrialError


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


def shared_state(
    first: VecEnv,
    second: VecEnv,
    state: Callable[[], State],
    resolved: ResolvedEnv,
    play: Play,
    place: str,
) -> InputError | None:
    """For an env that repeats its episodes when alone: whether a neighbour's steps disturb it.

    ``state`` gives that of the first.
    """
    trace = play.traces[0]
    act = partial(resolved.padding.random_actions, generator(2, Stream.CHECK))
    own = Sampler(first).replay(trace.actions)
    neighbours = Sampler(second, 1).run(lambda step: act(step.obs, step.agents))
    next(own)
    before, moved = state(), None
    next(neighbours)
    for expected in trace.digests[1:]:
        try:
            if next(neighbours).over:
                next(neighbours)
            # Until the first copy has stepped, any change in it is its neighbour's doing.
            moved = changed(before, state()) if moved is None else moved
            if digest(next(own)) == expected:
                continue
        except TrialError:  # On a shared board, a move that was legal is so no longer.
            if not moved:
                raise
        return _mixed_up(resolved, place, moved or {})
    return None


def _mixed_up(resolved: ResolvedEnv, place: str, moved: State) -> InputError:
    if moved:
        cause = (
            f"copies of the env share {listed(moved)}: stepping one changes another, so what they "
            "are trained and scored on would be mixed up."
        )
        remedy = "Move class or module variables that change into __init__, as self.NAME."
        return refused(resolved, InputError(place, cause, remedy))
    return InputError(
        place,
        "copies of the env share state: stepping one changes another.",
        "If that is a random generator, draw only from self.np_random. If it is a simulator, give "
        "each copy its own with rlsweep.instance_index().",
    )
