"""Telling a misspelt name from the name of something else.

Users act on "Did you mean", so a name that merely looks alike, as ``vf_clip_param`` looks like
``clip_param`` and ``test_data`` like ``train_data``, gets the list of choices instead.
"""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher


def misspelling_of(name: str, known: Iterable[str]) -> str | None:
    """The known name that has the same words, give or take a slip in each."""
    alike = [other for other in known if _same_words(_words(name), _words(other))]
    return max(alike, key=lambda other: _likeness(name.lower(), other.lower()), default=None)


def closest(name: str, choices: Iterable[str]) -> str:
    """The remedy for a name that is not among the choices."""
    choices = list(choices)
    meant = misspelling_of(name, choices)
    return f"Did you mean {meant}?" if meant else f"Choose from {', '.join(choices)}."


def _words(name: str) -> list[str]:
    return re.split(r"[-_ .]+", name.lower())


def _same_words(ours: list[str], theirs: list[str]) -> bool:
    if len(ours) != len(theirs):
        return "".join(ours) == "".join(theirs)
    return all(map(_same_word, ours, theirs))


def _same_word(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return _likeness(one, other) >= 0.75 or (len(short) > 2 and long.startswith(short))


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()
