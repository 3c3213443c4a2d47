"""Recognises an env that expects its actions as strings, such as "up"."""

import sys

from rlsweep.envs.faults import shown
from rlsweep.envs.loading.build_errors import NUMBER_THE_MOVES
from rlsweep.errors import InputError


class WatchedAction(int):
    """A discrete action that remembers what the env compared it with."""

    __hash__ = int.__hash__
    _string: tuple[str, str] | None = None
    _met_a_number = False

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            frame = sys._getframe(1)
            line = f"{shown(frame.f_code.co_filename)}:{frame.f_lineno}"
            self._string = self._string or (line, other)
        else:
            self._met_a_number = True
        return super().__eq__(other)

    def refuse_strings(self, error: object = None, place: str = "", cause: str = "") -> None:
        """Call it once actions have failed, with ``error``, or cannot be shown to do anything."""
        if self._string and not self._met_a_number:
            cause = f"the action is compared with {self._string[1]!r}, but actions are integers."
            raise InputError(self._string[0], cause, NUMBER_THE_MOVES)
        as_key = isinstance(error, KeyError) and any(key is self for key in error.args)
        if as_key or (isinstance(error, AttributeError) and error.obj is self):
            cause = f"actions are integers, and this line expects something else: {cause}"
            raise InputError(place, cause.replace("WatchedAction", "int"), NUMBER_THE_MOVES)
