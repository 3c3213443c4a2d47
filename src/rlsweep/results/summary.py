"""The figures that sum up a trial's episodes."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from rlsweep.envs.loading.resolved import ResolvedEnv

SMOOTHING_EPISODES = 20
FINAL_LESSON = "final_lesson"
CURVE_COLUMNS = ["env_steps", "wall_time_s", "episode_return", FINAL_LESSON]
SCORE_FIELDS = (
    *("final_return", "best_return", "best_env_steps", "success_rate", "cut_rate"),
    *("outcomes", "final_info", "trends"),
    *("returns", "random_returns", "side_outcomes", "rating", "ratings"),
)


def smooth(returns: np.ndarray) -> np.ndarray:
    """The training curve: at each episode, the mean return of the last 20 (or all so far)."""
    window = pd.Series(returns, dtype=float).rolling(SMOOTHING_EPISODES, min_periods=1)
    return np.asarray(window.mean())


def of_final_lesson(episodes: pd.DataFrame) -> pd.DataFrame:
    """The returns of a curriculum's easier lessons say nothing of the task."""
    return episodes[episodes[FINAL_LESSON].ne(False)] if FINAL_LESSON in episodes else episodes


def train_return(episodes: pd.DataFrame, env_steps: int) -> float:
    """The mean return in the last tenth of training, or in the tenth up to the last episode's end.

    The seed that learned most may have episodes so long that none ends in the last tenth.
    """
    steps, returns = episodes["env_steps"].to_numpy(), episodes["episode_return"].to_numpy()
    late = steps > 0.9 * env_steps
    return float(returns[late if late.any() else steps > steps.max() - 0.1 * env_steps].mean())


def training_figures(
    episodes: pd.DataFrame, iterations: pd.DataFrame, env_steps: int, target: float | None
) -> dict[str, Any]:
    """The ``Summary`` fields that follow from the training episodes and the target."""
    figures: dict[str, Any] = {
        **dict.fromkeys(["train_return", "auc", "steps_to_target", "time_to_target_s"]),
        "gradient_steps_to_target": None,
        "episodes": len(episodes),
        "target_return": target,
    }
    episodes = of_final_lesson(episodes)
    if episodes.empty:
        return figures
    steps, returns = episodes["env_steps"].to_numpy(), episodes["episode_return"].to_numpy()
    curve = smooth(returns)
    figures["train_return"] = train_return(episodes, env_steps)
    if len(episodes) == figures["episodes"]:
        # Each height holds until the next episode ends; the first also stands for the time before.
        figures["auc"] = float(np.average(curve, weights=np.diff([0, *steps[1:], env_steps])))
    if target is None:
        return figures
    # A part-filled window would let one lucky first episode reach the target.
    reached = np.flatnonzero(curve[SMOOTHING_EPISODES - 1 :] >= target - 1e-9)
    if len(reached):
        at = reached[0] + SMOOTHING_EPISODES - 1
        figures["steps_to_target"] = int(steps[at])
        figures["time_to_target_s"] = float(episodes["wall_time_s"].iloc[at])
        if not iterations.empty:
            known = [0, *iterations["env_steps"]], [0, *iterations["gradient_steps"]]
            figures["gradient_steps_to_target"] = round(float(np.interp(steps[at], *known)))
    return figures


def score_figures(episodes: list[dict[str, Any]], record_info: Iterable[str]) -> dict[str, Any]:
    """The ``Summary`` fields that follow from the last policy's final episodes."""
    figures: dict[str, Any] = {"final_return": mean_return(episodes)}
    figures["cut_rate"] = float(np.mean([episode.get("cut") is True for episode in episodes]))
    if any(episode.get("is_success") is not None for episode in episodes):
        # Many envs set the key only on success.
        figures["success_rate"] = float(np.mean([bool(e.get("is_success")) for e in episodes]))
    figures["outcomes"] = _shares(episodes)
    if is_game(episodes):
        sides = _by_side(episodes)
        figures["outcomes"] = _game_shares(episodes)
        figures["side_outcomes"] = {side: _game_shares(own) for side, own in sides.items()}
        figures["returns"] = {side: mean_return(own) for side, own in sides.items()}
    numbers = {
        key: [
            e[key] for e in episodes if isinstance(e.get(key), int | float) and np.isfinite(e[key])
        ]
        for key in record_info
    }
    figures["final_info"] = {key: float(np.mean(found)) for key, found in numbers.items() if found}
    return figures


def is_game(episodes: list[dict[str, Any]]) -> bool:
    return all("side" in episode and "opponent" in episode for episode in episodes)


def beside_random_play(
    env: "ResolvedEnv",
    episodes: list[dict[str, Any]],
    at_random: Callable[[], list[dict[str, Any]]],
) -> dict[str, dict[str, float]]:
    """The ``Summary`` fields for each side of a game, or else for each of several roles."""

    def returns(played: list[dict[str, Any]]) -> dict[str, float]:
        if env.facts.competitive:
            return {side: mean_return(own) for side, own in _by_side(played).items()}
        found = {
            role.name: [e[key] for e in played for a in role.agents if (key := f"return.{a}") in e]
            for role in env.roles
        }
        return {role: float(np.mean(own)) for role, own in found.items() if own}

    if not env.facts.competitive and len(env.roles) < 2:
        return {}
    return {"returns": returns(episodes), "random_returns": returns(at_random())}


def _by_side(episodes: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    sides = dict.fromkeys(episode["side"] for episode in episodes)
    return {side: [e for e in episodes if e["side"] == side] for side in sides}


def _shares(episodes: list[dict[str, Any]]) -> dict[str, float]:
    outcomes = Counter(str(e["outcome"]) for e in episodes if e.get("outcome") is not None)
    return {name: count / len(episodes) for name, count in outcomes.most_common()}


def _game_shares(episodes: list[dict[str, Any]]) -> dict[str, float]:
    return dict.fromkeys(("win", "draw", "loss"), 0.0) | _shares(episodes)


def mean_return(episodes: list[dict[str, Any]]) -> float:
    return float(np.mean([episode["episode_return"] for episode in episodes]))
