"""Hyperparameter search: Optuna proposes, Tune trains, and fresh seeds confirm."""
