"""The shape of a search (waves, rungs and confirming seeds), and the checks before it starts."""

import itertools
import math
from importlib.util import find_spec

from rlsweep.errors import InputError
from rlsweep.planning.trials import PlannedVariant
from rlsweep.spec.experiment import Experiment
from rlsweep.spec.metrics import ON_TRAINING_REWARD, column_of, require_recorded, require_target
from rlsweep.spec.search import Search
from rlsweep.spec.settings import MAX_TRIALS, Settings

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


def require_fitting_metric(by: str, variant: PlannedVariant, place: str) -> None:
    column, name = column_of(by), variant.facts.name
    if variant.facts.competitive and column in ON_TRAINING_REWARD:
        cause = f"the agents of {name} compete, so {column} says nothing of how well they play."
        raise InputError(place, cause, "Leave evaluation on, and choose by its scores.")
    if column.startswith("match_") and not variant.facts.competitive:
        cause = f"{column} is for games, and {name} has no agents that compete."
        raise InputError(place, cause, "Use final_return.")


def check_search(experiment: Experiment, baseline: PlannedVariant) -> None:
    search, settings = experiment.search, baseline.settings
    assert search is not None
    objective, place = search.settings.objective, search.document.place("objective")
    if baseline.facts.competitive and "objective" not in search.settings.model_fields_set:
        cause = (
            "a search scores each candidate alone, which in a game means against random play. "
            "All good policies beat that, and by most those that others could exploit."
        )
        remedy = (
            "Use a grid, whose variants play each other, with `seeds: auto` to drop the weak ones. "
            "If beating random play is the aim, write `objective: final_return`."
        )
        raise InputError(place, cause, remedy)
    if column_of(objective).startswith("match_"):
        cause = f"the candidates of a search do not play each other, so they have no {objective}."
        raise InputError(place, cause, "Use a grid, or another objective.")
    require_fitting_metric(objective, baseline, place)
    require_recorded(objective, settings, place)
    require_target(objective, baseline.target_return, place)
    fresh = fresh_seeds(search, settings)
    if seen := sorted(set(fresh) & set(settings.seeds)):
        cause = f"the search itself runs on seed {seen[0]}, so that seed cannot confirm it."
        raise InputError(search.document.place("confirm", "seeds"), cause, "Give a count instead.")
    options = search.settings
    trials = options.candidates * len(settings.seeds) + (options.confirm.top + 1) * len(fresh)
    if trials > MAX_TRIALS:
        cause = f"this makes {trials:,} trials, and the limit is {MAX_TRIALS:,}."
        raise InputError(
            search.document.place("candidates"), cause, "Use fewer candidates or seeds."
        )
    if find_spec("optuna") is None:
        remedy = "Install it: pip install optuna"
        raise InputError(search.document.origin, "a search needs Optuna.", remedy)
