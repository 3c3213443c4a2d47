"""Reads which actions are legal, and writes that into an observation's row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.single import layers
from rlsweep.envs.checks.contract import SpaceViolation, brief
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec

MASKABLE = ("discrete", "multi_discrete")
_KEY = "action_mask"
_GO_WITHOUT = "To train without a mask, set `action_mask: false`."


def mask_source(env: gym.Env, *results: Sequence[Any]) -> str | None:
    """Where the env offers a mask, as the user would write it, given what reset or step gave."""
    if _method(env) is not None:
        return "action_masks()"
    for name, position in (("info", -1), ("observation", 0)):
        if any(isinstance(r[position], Mapping) and _KEY in r[position] for r in results):
            return f'{name}["{_KEY}"]'
    return None


def ignored_mask(
    env: gym.Env, info: Any, observations: ObservationCodec, actions: ActionCodec
) -> str | None:
    """Where the env offers a mask that could be used, but is not."""
    if observations.mask_size or actions.kind not in MASKABLE:
        return None
    keys = dict.fromkeys(key for part in observations.parts for key in part.path[:1])
    return mask_source(env, (keys, info))


class MaskReader:
    """``mask`` is that of the latest result given to ``read``, with 1 for each legal choice."""

    def __init__(self, env: gym.Env, observations: ObservationCodec, actions: ActionCodec) -> None:
        self._method, self._observations, self._actions = _method(env), observations, actions
        self._firsts = [part.start for part in actions.choices]
        self.mask = self._everything = np.ones(observations.mask_size, np.float32)
        self.was_empty = False
        """Whether that result left a component with no legal choice."""

    def read(self, result: Any) -> Any:
        """Takes what ``reset`` or ``step`` returned, and gives it back. Raises SpaceViolation."""
        if not isinstance(result, tuple | list) or len(result) not in (2, 5):
            return result  # Whoever unpacks it has the words for that.
        self.mask, self.was_empty = self._everything, False
        # Nothing is chosen in an episode's last state, but a truncated one is still valued.
        if len(result) == 5 and result[2]:
            return result
        if (given := self._offered(result[0], result[-1])) is None:
            if len(result) == 2 or result[3]:
                return result  # Many envs return no info from reset.
            raise SpaceViolation(
                "this step gave no action mask",
                f'Define action_masks(), or put "{_KEY}" in the info or the observation of every '
                f"step. {_GO_WITHOUT}",
            )
        self.mask = self._checked(given)
        if not (any_legal := np.maximum.reduceat(self.mask, self._firsts)).all():
            # Some action has to be taken. Packing envs end on the first that does not fit.
            self.mask[np.repeat(any_legal == 0, self._actions.sizes)] = 1
            self.was_empty = True
        return result

    def after(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda action: self.read(step(action))

    def encode(self, raw: Any, out: np.ndarray | None = None) -> np.ndarray:
        row = self._observations.encode(raw, out)
        self._observations.masks(row)[...] = self.mask
        return row

    def _offered(self, observation: Any, info: Any) -> Any:
        if self._method is not None:
            return self._method()
        for holder in (info, observation):
            if isinstance(holder, Mapping) and _KEY in holder:
                return holder[_KEY]
        return None

    def _checked(self, given: Any) -> np.ndarray:
        sizes, total = self._actions.sizes, len(self._everything)
        remedy = (
            f"Give {total} values, with 1 or True for each legal choice and 0 for the others. "
            + _GO_WITHOUT
        )
        try:
            nested = isinstance(given, list | tuple) and given and np.ndim(given[0])
            mask = np.array(np.concatenate(given, axis=None) if nested else given, np.float32)
        except (TypeError, ValueError):
            raise SpaceViolation(f"the action mask is {brief(given)}", remedy) from None
        if nested and len(given) == len(sizes) and (got := tuple(map(np.size, given))) != sizes:
            raise SpaceViolation(
                f"the action mask has sizes {got}, but the actions have {sizes}", remedy
            )
        if mask.size != total:
            raise SpaceViolation(
                f"the action mask has {mask.size} values, but should have {total}", remedy
            )
        if (mask != (mask != 0)).any():
            raise SpaceViolation(f"the action mask is {brief(given)}, not only 0 and 1", remedy)
        return mask.ravel()


def _method(env: gym.Env) -> Callable[[], Any] | None:
    """That of the outermost layer with one, since a wrapper may add or change the mask."""
    names = ((layer, {*dir(type(layer)), *vars(layer)}) for layer in layers(env))
    owner: Any = next((layer for layer, known in names if "action_masks" in known), None)

    def read() -> Any:
        found = owner.action_masks
        return found() if callable(found) else found

    return None if owner is None else read
