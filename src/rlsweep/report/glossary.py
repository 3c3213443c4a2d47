"""What each recorded figure is called, and how to read it."""

from rlsweep.analysis.traces import RATING, RETURN, Source, of_episodes

COLUMNS = {
    "env_steps": "Env steps",
    "wall_time_s": "Training time (s)",
    "gradient_steps": "Gradient steps",
    "final_return": "Final return",
    "best_return": "Best policy's return",
    "match_return": "Match return",
    "match_points": "Share of the points in matches",
    "test_return": "Test return",
    "train_return": "Train return",
    "auc": "Area under the training curve (auc)",
    "success_rate": "Success rate",
    "steps_to_target": "Env steps to target",
    "time_to_target_s": "Time to target (s)",
    "gradient_steps_to_target": "Gradient steps to target",
    "steps_per_s": "Env steps per second",
    "train_time_s": "Training time (s)",
}
EPISODES = {
    RETURN: ("return", "The sum of an episode's rewards."),
    "episode_length": ("episode length", "The env steps in an episode."),
    "success_rate": ("success rate", "The share of episodes that ended with is_success."),
}
GAMES = {
    RETURN: "Return",
    "outcome.win": "Win rate",
    "outcome.draw": "Draw rate",
    "outcome.loss": "Loss rate",
}
"""In a competitive game these are of evaluation, which is against random play."""
_RATING = (
    "Strength on the Elo scale, from games against random play, which is 0, and against the "
    "trial's own earlier policies."
)
HEALTH = {
    "entropy": ("Entropy", "How random the policy is, in nats. An early drop ends exploration."),
    "approx_kl": ("Approximate KL", "How far the updates of one round moved the policy."),
    "clip_fraction": ("Clip fraction", "The share of samples outside the clip range."),
    "explained_variance": (
        "Explained variance",
        "How well the value net predicts its targets: 1 is exact, 0 no better than their mean.",
    ),
    "policy_loss": ("Policy loss", "The actor's loss. It need not fall as the policy improves."),
    "value_loss": ("Value loss", "The value net's error. It can grow as returns grow."),
    "td_loss": ("TD loss", "The Q network's temporal-difference error."),
    "q_mean": ("Mean Q value", "The predicted discounted return. Endless growth is divergence."),
    "action_std": ("Action std", "The spread of the actions, or of the exploration noise."),
    "epsilon": ("Epsilon", "The share of actions that are random."),
    "temperature": ("Temperature", "The learned weight of the entropy bonus."),
    "grad_norm": ("Gradient norm", "The size of the gradient before clipping."),
    "lr": ("Learning rate", "The optimiser's step size."),
}
_SOURCES = {
    "training": "Training episodes include exploration.",
    "evaluation": "Evaluation plays separate episodes with the policy of that step.",
}


def column_title(column: str) -> str:
    return COLUMNS.get(column, column)


def curve_title(source: Source, y: str, game: bool = False) -> str:
    if y == RATING:
        return "Rating"
    if game and y in GAMES:
        return f"{GAMES[y]} against random play"
    if y in EPISODES:
        return f"{source.title()} {EPISODES[y][0]}"
    return f"{y} in {source}" if of_episodes(y) else HEALTH.get(y, (y,))[0]


def curve_meaning(source: Source, y: str) -> str:
    if y == RATING:
        return _RATING
    if y in HEALTH:
        return HEALTH[y][1]
    own = "Your env's own metric, from record_info."
    if y.startswith("outcome."):
        own = "The share of episodes that ended this way."
    return f"{EPISODES[y][1] if y in EPISODES else own} {_SOURCES[source]}"
