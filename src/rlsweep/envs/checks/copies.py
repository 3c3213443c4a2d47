"""Whether copies of an env can live side by side, as they do in training."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from rlsweep.envs.adapters.state import State, changed, listed, state_of
from rlsweep.envs.checks.diagnosis import refused
from rlsweep.envs.checks.play import Play, trace_entry
from rlsweep.envs.checks.probe import Probe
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
def second_copy(first: Probe) -> Iterator[Probe]:
    with ExitStack() as stack:
        try:
            second = stack.enter_context(Probe(first.resolved, first.request, first.timeout_s))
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


def shared_state(first: Probe, second: Probe, play: Play) -> InputError | None:
    """For an env that repeats its episodes when alone: whether a neighbour's steps disturb it."""
    episode, rng = play.episodes[0], generator(2, Stream.CHECK)
    first.reset(0)
    before = state_of(first.env)
    second.reset(1)
    moved = None
    for action, expected in zip(episode.actions, episode.trace[1:], strict=True):
        if second.step(second.resolved.actions.random(rng, second.mask))[2]:
            second.reset(1)
        # Until the first copy has stepped, any change in it is its neighbour's doing.
        moved = changed(before, state_of(first.env)) if moved is None else moved
        if trace_entry(*first.step(action)) != expected:
            return _mixed_up(first, moved)
    return None


def _mixed_up(probe: Probe, moved: State) -> InputError:
    if moved:
        cause = (
            f"copies of the env share {listed(moved)}: stepping one changes another, so what they "
            "are trained and scored on would be mixed up."
        )
        remedy = "Move class or module variables that change into __init__, as self.NAME."
        return refused(probe.resolved, InputError(probe.place("step"), cause, remedy))
    return InputError(
        probe.place("step"),
        "copies of the env share state: stepping one changes another.",
        "If that is a random generator, draw only from self.np_random. If it is a simulator, give "
        "each copy its own with rlsweep.instance_index().",
    )
