"""The fixed shape of a search: its waves, its rungs, and the seeds that confirm it."""

import itertools
import math

from rlsweep.analysis.wording import counted
from rlsweep.spec.search import Search
from rlsweep.spec.settings import Settings

# Fixed, so that neither the machine nor the number of candidates changes what is proposed.
WAVE = 9
KEEP_ONE_IN = 3
_FIRST_FRESH_SEED = 1000


def rungs(search: Search, settings: Settings) -> list[int]:
    """The env steps at which candidates are compared: a ninth, a third and all of ``steps``."""
    shares = (KEEP_ONE_IN**2, KEEP_ONE_IN, 1) if search.settings.early_stopping else (1,)
    return sorted({math.ceil(settings.steps / share) for share in shares})


def survivors(count: int) -> int:
    return math.ceil(count / KEEP_ONE_IN)


def fresh_seeds(search: Search, settings: Settings) -> tuple[int, ...]:
    wanted = search.settings.confirm.seeds
    if isinstance(wanted, tuple):
        return wanted
    unused = (seed for seed in itertools.count(_FIRST_FRESH_SEED) if seed not in settings.seeds)
    return tuple(itertools.islice(unused, wanted))


def describe(search: Search, settings: Settings) -> str:
    options = search.settings
    stops = " and ".join(f"{rung:,}" for rung in rungs(search, settings)[:-1])
    return (
        f"a {options.method.replace('tpe', 'TPE')} search of {options.candidates} candidates"
        + f" on {counted(len(settings.seeds), 'seed')}"
        + (f", with the weaker ones stopped at {stops} steps" if stops else "")
        + f"; then the top {options.confirm.top} and your own settings (the baseline) on "
        + (f"{search.auto_seeds.min} to " if search.auto_seeds else "")
        + f"{len(fresh_seeds(search, settings))} fresh seeds"
    )
