"""Whether the results at a rung are reason enough to stop a candidate."""

from collections.abc import Sequence

import numpy as np

from rlsweep.analysis.estimates import rose, variance
from rlsweep.analysis.significance import exceeds
from rlsweep.planning.trials import Trial
from rlsweep.results.store import Store
from rlsweep.results.trends import Moments
from rlsweep.spec.metrics import RECORDED, column_of
from rlsweep.sweep.search.candidates import Candidate


def training_returns(store: Store, trial: Trial, env_steps: int) -> np.ndarray:
    """Up to the end of the round that holds ``env_steps``, however far the trial has gone since."""
    episodes = store.rows(trial.id, "episodes", ["env_steps", "episode_return"])
    if episodes.empty:
        return np.array([])
    size = trial.planned.batch.steps_per_round
    so_far = episodes["env_steps"] <= -(-env_steps // size) * size
    return np.asarray(episodes["episode_return"][so_far], dtype=float)


def clearly_behind(
    candidates: Sequence[Candidate], returns: Sequence[Sequence[np.ndarray]], objective: str
) -> list[Candidate]:
    """Those that trail a candidate which has learned. ``returns`` is [candidate][seed].

    Untrained policies differ in score by the luck of their weights, so a gap counts only once
    training has raised the rival's return, and the candidate has had updates of its own.
    """
    column = column_of(objective)
    if column in ("steps_per_s", "train_time_s"):
        return list(candidates)
    recent = {c: _last_third(seeds) for c, seeds in zip(candidates, returns, strict=True)}
    learners = [
        candidate
        for candidate, seeds in zip(candidates, returns, strict=True)
        if candidate.updated and any(map(rose, seeds))
    ]

    def trails(candidate: Candidate, rival: Candidate) -> bool:
        if candidate.merits[-1][0] >= rival.merits[-1][0]:
            return False
        # A metric of the user's own may well go against the return.
        return column.startswith(RECORDED) or exceeds(
            recent[rival], recent[candidate], len(learners)
        )

    return [c for c in candidates if c.updated and any(trails(c, rival) for rival in learners)]


def _last_third(seeds: Sequence[np.ndarray]) -> Moments:
    values = np.concatenate([returns[len(returns) * 2 // 3 :] for returns in seeds])
    if len(values) < 2:
        return Moments(0, 0.0, 0.0)
    return Moments(len(values), float(values.mean()), variance(values))
