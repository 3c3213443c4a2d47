"""Whether the results at a rung are reason enough to stop a candidate."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rlsweep.analysis.estimates import variance
from rlsweep.analysis.significance import exceeds
from rlsweep.planning.trials import Trial
from rlsweep.results.store import Store
from rlsweep.results.trends import Moments
from rlsweep.sweep.search.candidates import Candidate


def has_learned(store: Store, trials: Sequence[Trial], env_steps: int, tests: int = 1) -> bool:
    """Whether these seeds' training return had risen by the round that holds ``env_steps``.

    Evaluation cannot tell: untrained policies score far apart, by the luck of their weights.
    """
    seeds = []
    for trial in trials:
        episodes = store.rows(trial.id, "episodes", ["env_steps", "env_index", "episode_return"])
        if len(episodes):
            size = trial.planned.batch.steps_per_round
            seeds.append(episodes[episodes["env_steps"] <= -(-env_steps // size) * size])
    return rose(seeds, tests)


def rose(seeds: Sequence[pd.DataFrame], tests: int = 1) -> bool:
    """Whether the last third of episodes is significantly above the first, in one of ``tests``.

    The thirds are each env's own. Of all envs together the short episodes end first, which would
    look like a rise.
    """
    first: list[float] = []
    last: list[float] = []
    for episodes in seeds:
        for _, returns in episodes.groupby("env_index")["episode_return"]:
            if third := round(len(returns) / 3):
                first += list(returns.iloc[:third])
                last += list(returns.iloc[-third:])
    return len(first) > 1 and exceeds(_moments(last), _moments(first), tests)


def stoppable(weaker: Sequence[Candidate], kept: Sequence[Candidate]) -> list[Candidate]:
    """Not one that has yet to take a gradient step, or that ties with all of those that go on."""
    scores = {candidate.merits[-1][0] for candidate in kept}
    return [c for c in weaker if c.updated and scores != {c.merits[-1][0]}]


def _moments(values: list[float]) -> Moments:
    return Moments(len(values), float(np.mean(values)), variance(np.array(values)))
