"""``sweep.json`` of an older folder."""

from typing import Any

from rlsweep.results.migrations.recipes import lifted_recipe
from rlsweep.results.records import scoring_key
from rlsweep.spec.defaults import DEFAULTS, original_values
from rlsweep.spec.layers import merged

# Formats 1 and 2 stored only each algorithm's own defaults. These are the rest.
_UNRECORDED_DEFAULTS = {
    "seeds": 3,
    "workers": 0,
    "batch_scaling": "fixed",
    "evaluation": {"every": None, "episodes": 10, "final_episodes": 30},
}


def lifted_index(sweep: dict[str, Any]) -> dict[str, Any]:
    """``sweep.json``, with every setting that it did not know as its trials really had it."""
    stored = sweep.get("defaults", {})
    sweep["defaults"] = {name: _defaults(name, stored.get(name)) for name in DEFAULTS}
    for env in sweep.get("envs", {}).values():
        if "blueprint" in env["recipe"]:
            env["recipe"] = lifted_recipe(env["recipe"])
    earlier = (trial["variant"] for trial in sweep.get("earlier", ()))
    for variant in (*sweep.get("variants", ()), *earlier):
        if settings := variant.get("settings"):
            original = original_values(variant["algorithm"])
            variant["settings"] = merged(settings, merged(original, settings))
        if not variant.get("scoring_key"):
            _score_on_training_env(variant, sweep.get("envs", {}))
    for trial in sweep.get("earlier", ()):
        trial["identity"] = trial.get("identity") or trial["variant"].get("identity")
    return sweep


def _defaults(algorithm: str, stored: dict[str, Any] | None) -> dict[str, Any]:
    original = merged(_UNRECORDED_DEFAULTS, original_values(algorithm))
    if stored is None:
        del original["params"]  # The folder is older than the algorithm.
    return _only(DEFAULTS[algorithm], merged(original, stored or {}))


def _only(today: Any, stored: Any) -> Any:
    """Just the keys that have a default. Anyone may have written the others, to run their code."""
    if not isinstance(today, dict):
        return stored
    return {k: _only(value, stored[k]) if k in stored else value for k, value in today.items()}


def _score_on_training_env(variant: dict[str, Any], envs: dict[str, Any]) -> None:
    """In format 1, every variant was scored greedily on the env that it trained on."""
    key = variant["env_key"]
    recipe = envs.get(key, {}).get("recipe", {})
    variant["scoring_key"] = scoring_key(recipe, True) if "blueprint" in recipe else key
    variant |= {"scoring_env": variant["env"], "scoring_env_key": key}
