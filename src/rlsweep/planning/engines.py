"""Which engine trains each variant."""

from collections.abc import Sequence

from rlsweep.errors import InputError
from rlsweep.spec import suggestions
from rlsweep.spec.env import EnvFacts
from rlsweep.spec.experiment import Variant

# What rlsweep sets itself so that results mean what they say, and what would replace the model.
_OWNED = {
    "env_runner_cls", "learner_class", "algo_class", "framework", "framework_str", "explore",
    "observation_space", "action_space", "normalize_actions", "clip_actions", "batch_mode",
    "sample_timeout_s", "num_learners", "create_local_env_runner", "create_env_on_local_worker",
    "enable_rl_module_and_learner", "enable_env_runner_and_connector_v2", "rl_module_spec",
    "rl_module", "catalog_class", "num_atoms", "noisy", "restart_failed_env_runners",
    "ignore_env_runner_failures", "restart_failed_sub_environments", "episodes_to_numpy",
    "gym_env_vectorize_mode", "custom_resources_per_env_runner", "num_gpus_per_env_runner",
    "num_cpus_per_learner", "num_cpus_for_main_process", "policies", "count_steps_by",
    "shuffle_batch_per_epoch", "num_aggregator_actors_per_learner",
}  # fmt: skip
_OWNED_PREFIXES = ("_", "evaluation_", "min_", "offline_", "input_", "output")


def choose_engine(
    variants: Sequence[tuple[Variant, EnvFacts]], began_with: str | None
) -> tuple[str, str]:
    """What ``auto`` means for this experiment, and why. A folder keeps what it ``began_with``."""
    blockers = []
    for variant, facts in variants:
        _check_rllib_keys(variant)
        if (blocker := _needs_stock(variant, facts)) is None:
            continue
        if variant.settings.engine == "fast":
            cause = f"the fast engine cannot train this: {blocker}."
            raise InputError(variant.place("engine"), cause, "Set engine to auto or stock.")
        if variant.settings.engine == "auto":
            if began_with == "fast":
                cause = f"this results folder began on the fast engine, but now {blocker}."
                remedy = "Give another --out, or set `engine: stock` to train everything anew."
                raise InputError(variant.place("engine", "rllib", "env"), cause, remedy)
            blockers.append(blocker)
    if blockers:
        return "stock", blockers[0]
    if began_with == "stock":
        return "stock", "this results folder began with it"
    return "fast", "it covers every trial"


def _needs_stock(variant: Variant, facts: EnvFacts) -> str | None:
    if variant.settings.rllib:
        return "the rllib settings need the stock engine"
    if facts.has_images:
        return f"{facts.name} has camera images, which need the stock engine's CNN"
    return None


def _check_rllib_keys(variant: Variant) -> None:
    for key in variant.settings.rllib:
        place = variant.place(f"rllib.{key}")
        if ours := suggestions.our_name(key, variant.settings.algorithm):
            raise InputError(place, f"rllib.{key} is set by rlsweep.", f"Use {ours} instead.")
        if key in _OWNED or key.startswith(_OWNED_PREFIXES):
            cause = f"rllib.{key} is set by rlsweep, or would replace its model."
            raise InputError(place, cause, "Remove it.")
