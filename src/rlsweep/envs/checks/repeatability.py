"""Whether the same seed and actions give the same episode, and if not, why."""

import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rlsweep.envs.adapters.state import State, changed, listed, state_of
from rlsweep.envs.checks.checked_env import CheckedEnv
from rlsweep.envs.checks.play import Play, digest
from rlsweep.envs.faults import shown
from rlsweep.envs.loading.snapshot import Snapshot
from rlsweep.errors import InputError

COST = "It trains, but runs will not repeat exactly."
IGNORES_SEED = (
    "the env's randomness ignores its seed: the same seed and actions gave other results."
)
_LOST = "That state reaches neither evaluation, which has its own env, nor the saved policy."
_USE_THE_SEED = "Call `super().reset(seed=seed)` in reset, and draw only from self.np_random."
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_UNSEEDED = re.compile(
    r"(\b(np|numpy)\.|(?<![\w.]))random\.(?!seed|default_rng|Random|Generator)\w+\("
    r"|\b(default_rng|RandomState|Random)\(\s*\d*\s*\)"
)


def disturb() -> None:
    """Draws from the global generators, as a neighbouring env would between two steps."""
    random.random(), np.random.random()


def left_behind(checked: CheckedEnv, play: Play) -> tuple[State, bool]:
    """The attributes that differ from the very first reset's, and whether the observation does."""
    moved = digest(checked.reset(0)) != play.traces[0].digests[0]
    return changed(play.first_state, state_of(checked.env)), moved


def not_back(stale: State) -> str:
    return f" ({listed(stale)} not reset)" if stale else ""


def episodes_per_life(wrapper: str, place: str) -> InputError:
    return InputError(
        place,
        f"{wrapper} ends an episode before the env does, and its reset lets the env play on. So "
        "returns are per life, not per game, and an episode depends on those before it.",
        f"To score whole games, list the other wrappers under evaluation.wrappers. {COST}",
    )


def shared_variables(checked: CheckedEnv, stale: State) -> InputError | None:
    """For an env that repeated its episodes. A count may tell only after many more."""
    if not (shared := [name for name, each in stale.items() if each.scope == "shared"]):
        return None
    return InputError(
        checked.place("reset"),
        f"all copies of the env in a process share {listed(shared)}, which reset does not "
        "restore. If episodes depend on that, results depend on the number of workers.",
        "Move class or module variables that change into __init__, as self.NAME.",
    )


def diagnose(
    checked: CheckedEnv, again: bool, fresh: bool, uses_globals: bool, stale: State
) -> InputError | None:
    """``again``: the same copy repeated its episodes. ``fresh``: a new copy repeated them."""
    if again and fresh:
        return None
    line = unseeded_line(checked.resolved.snapshot)
    has_own_generator = any(
        isinstance(value, _GENERATORS) and name != "_np_random"
        for name, value in vars(checked.bare).items()
    )
    wrappers = list(
        dict.fromkeys(n.partition(".")[0] for n in stale if stale[n].scope == "wrapper")
    )
    if fresh and wrappers and all(each.scope == "wrapper" for each in stale.values()):
        cause = f"{' and '.join(wrappers)} keeps state across episodes{not_back(stale)}. {_LOST}"
        remedy = f"Have its reset restore all that step changes. {COST}"
        return InputError(checked.request.place("wrappers"), cause, remedy)
    if fresh and (stale or not has_own_generator):
        cause = (
            f"reset leaves state behind{not_back(stale)}: an episode depends on those before it."
        )
        remedy = f"Have reset restore all that step changes. {_LOST} {COST}"
        return InputError(checked.place("reset"), cause, remedy)
    if uses_globals:
        cause = "the env's randomness ignores its seed: it uses the global random or np.random."
    elif again:
        cause = "two copies of the env differ: its constructor's randomness ignores the seed."
    else:
        cause = IGNORES_SEED
    return InputError(line or checked.place("reset"), cause, f"{_USE_THE_SEED} {COST}")


def touches_globals(action: Callable[[], Any]) -> tuple[Any, bool]:
    """The action's result, and whether it moved a global generator."""

    def state() -> tuple[Any, ...]:
        _, keys, position, *_ = np.random.get_state()
        return random.getstate(), np.asarray(keys).tobytes(), position

    before = state()
    return action(), state() != before


def fixed_seed(checked: CheckedEnv) -> InputError | None:
    """An env that reseeds itself with a constant plays one episode for ever, on every seed."""
    seeds = set()
    for episode in (0, 1):
        checked.reset(episode)
        seeds.add(getattr(checked.bare, "_np_random_seed", None))
    if len(seeds) > 1 or seeds <= {None, -1}:
        return None
    cause = f"the env's randomness ignores its seed: every episode is seeded with {seeds.pop()}."
    return InputError(checked.place("reset"), cause, "Pass reset's own seed to super().reset.")


def unseeded_line(snapshot: Snapshot) -> str | None:
    """The first line that draws random numbers from anything but the seed of ``reset``."""
    for path in snapshot.modules.values():
        text = snapshot.sources[path].decode(errors="replace")
        for number, line in enumerate(text.splitlines(), 1):
            if _UNSEEDED.search(line.partition("#")[0]):
                return f"{shown(str(Path(snapshot.root, path)))}:{number}"
    return None
