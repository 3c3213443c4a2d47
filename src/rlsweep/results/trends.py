"""How a trial's learning went, in a few dozen numbers. Its summary stores them, so that the table
can say what went wrong without reading any episode."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from rlsweep.results.records import Kind, Record
from rlsweep.results.summary import FINAL_LESSON, of_final_lesson

PARTS = 10
HEALTH = ("entropy", "action_std", "approx_kl", "clip_fraction", "q_mean")
_EPISODE = ["env_steps", "episode_return", "episode_length"]
Reader = Callable[[Kind, list[str]], pd.DataFrame]


class Moments(NamedTuple):
    """All that a test of significance needs of some episodes."""

    n: int
    mean: float
    variance: float


class Part(Record):
    """The training episodes that ended in one of the equal parts of a run."""

    env_steps: int
    returns: Moments
    success_rate: float | None = None
    timeout_rate: float | None = None
    """The share that the time limit ended. Older folders do not say."""


class Trends(Record):
    parts: list[Part] = Field(default_factory=list)
    lowest_return: float | None = None
    highest_return: float | None = None
    terminated: bool = False
    """Whether the env itself, and not a time limit, ever ended a training episode."""
    final: Moments | None = None
    best: Moments | None = None
    timeout_rate: float = 0.0
    """The share of the final episodes that were as long as the truncated ones of training.

    If none was truncated, the longest final ones count, where they outlast all of training.
    """
    identical: bool = False
    """Whether the final episodes were all one and the same."""
    health: dict[str, list[float | None]] = Field(default_factory=dict)
    """Each figure's first value, then its mean in each tenth of the run."""


def trends_of(read: Reader, env_steps: int) -> dict[str, Any]:
    """``Trends`` as JSON. ``read`` gives a trial's records, leaving out columns that they lack."""
    columns = [*_EPISODE, "env_index", "terminated", "is_success", FINAL_LESSON]
    episodes = _finite(read("episodes", columns))
    scored = _finite(read("evaluations", [*_EPISODE, "kind", "trajectory"]))
    found: dict[str, Any] = {
        "health": _health(read("iterations", ["env_steps", *HEALTH]), env_steps)
    }
    time_limit = np.inf
    if len(episodes):
        returns, terminated = episodes["episode_return"], episodes["terminated"].to_numpy(bool)
        time_limit = episodes["episode_length"].to_numpy(float)[~terminated].min(initial=np.inf)
        found |= {
            "parts": _parts(episodes, env_steps),
            "lowest_return": returns.min(),
            "highest_return": returns.max(),
            "terminated": bool(terminated.any()),
        }
    if len(scored) and len(final := scored[scored["kind"] == "final"]):
        lengths = final["episode_length"]
        if len(episodes) and lengths.max() > episodes["episode_length"].max():
            time_limit = min(time_limit, lengths.max())
        found |= {
            "final": _moments(final["episode_return"].to_numpy(float)),
            "best": _moments(scored["episode_return"][scored["kind"] == "best"].to_numpy(float)),
            "timeout_rate": (lengths >= time_limit).mean(),
            "identical": len(final) > 1 and _identical(final, scored),
        }
    return Trends(**found).model_dump(mode="json", exclude_defaults=True)


def successes(episodes: pd.DataFrame) -> np.ndarray | None:
    """1 or 0 for each episode, or None if none says. Many envs set the key only on success."""
    if "is_success" not in episodes or episodes["is_success"].isna().all():
        return None
    return np.asarray(episodes["is_success"].map(bool, na_action="ignore").eq(True), dtype=float)


def _finite(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[np.isfinite(rows["episode_return"].to_numpy(float))] if len(rows) else rows


def _moments(values: np.ndarray) -> Moments | None:
    if not len(values):
        return None
    variance = values.var(ddof=1) if np.ptp(values) else 0.0
    return Moments(len(values), float(f"{values.mean():.9g}"), float(f"{variance:.4g}"))


def _parts(episodes: pd.DataFrame, env_steps: int) -> list[Part]:
    """A part is long enough for every env to end an episode. A shorter one would see only the
    short episodes at first, and the mean would seem to change once the long ones came in."""
    final = of_final_lesson(episodes)
    if final.empty:
        return []
    # Under a curriculum they divide its final lesson, or a harder one would look like a collapse.
    start = int(final["env_steps"].min()) - 1 if len(final) < len(episodes) else 0
    episodes, env_steps = final, env_steps - start
    steps, returns = (episodes[name].to_numpy(float) for name in _EPISODE[:2])
    steps = steps - start
    firsts = np.unique(episodes["env_index"].to_numpy(), return_index=True)[1]
    count = int(np.clip(env_steps // max(1, steps[firsts].max()), 1, PARTS))
    index, hits = _part_index(steps, env_steps, count), successes(episodes)
    timeouts = ~episodes["terminated"].to_numpy(bool)
    return [
        Part(
            env_steps=start + round((part + 1) * env_steps / count),
            returns=moments,
            success_rate=None if hits is None else round(hits[index == part].mean(), 4),
            timeout_rate=round(timeouts[index == part].mean(), 4),
        )
        for part in range(count)
        if (moments := _moments(returns[index == part]))
    ]


def _part_index(steps: np.ndarray, env_steps: int, count: int) -> np.ndarray:
    return np.clip(np.ceil(steps * count / max(1, env_steps)) - 1, 0, count - 1)


def _health(iterations: pd.DataFrame, env_steps: int) -> dict[str, list[float | None]]:
    found: dict[str, list[float | None]] = {}
    for name in HEALTH:
        values = iterations[name].to_numpy(float) if name in iterations else np.array([])
        if (known := np.isfinite(values)).any():
            index = _part_index(iterations["env_steps"].to_numpy(float), env_steps, PARTS)
            parts = [values[known][:1], *(values[known & (index == n)] for n in range(PARTS))]
            found[name] = [float(f"{part.mean():.3g}") if len(part) else None for part in parts]
    return found


def _identical(final: pd.DataFrame, scored: pd.DataFrame) -> bool:
    if "trajectory" in final:
        return len(final[["trajectory", "episode_return"]].drop_duplicates()) == 1
    # Equal scores alone prove nothing: a solved CartPole always gets 500. But if policies that
    # score differently each repeat their own score exactly, chance plays no part.
    kinds = scored.drop_duplicates(_EPISODE)
    repeated = len(scored) >= 5 * len(kinds) and kinds["env_steps"].is_unique
    return bool(repeated and kinds["episode_length"].nunique() > 1)
