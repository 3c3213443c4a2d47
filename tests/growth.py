"""Finding work that grows faster than its input, by counting the lines of rlsweep that run."""

import sys
from collections import Counter
from pathlib import Path

import rlsweep

_PACKAGE = str(Path(rlsweep.__file__).parent)


def lines_run(action):
    """How often this thread ran each of them."""
    counts, before = Counter(), sys.gettrace()

    def count(frame, event, argument):
        counts[frame.f_code.co_filename, frame.f_lineno] += event == "line"
        return count

    sys.settrace(lambda frame, *_: count if frame.f_code.co_filename.startswith(_PACKAGE) else None)
    try:
        action()
    finally:
        sys.settrace(before)
    return counts


def superlinear_lines(prepare, size):
    """``prepare(size)`` gives the action. At four times the size, a quadratic line runs 16 times
    as often. One that runs just a few times for each item may be a step that only then begins."""
    few, many = (lines_run(prepare(n)) for n in (size, 4 * size))
    assert many.total() > few.total()
    return {
        line: (few[line], count)
        for line, count in many.items()
        if count > 8 * few[line] and count > 2 * size * size
    }
