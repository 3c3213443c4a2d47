"""Which settings shape a trial's training, and which only its scores.

Stored trials are found by a hash of these. So a key that came after format 1 counts only where it
differs from its field's default, and no such default may ever change.
"""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel

from rlsweep.spec.settings import Settings

_NOT_TRAINING = {
    *("steps", "seeds", "target_return", "evaluation", "record_info"),
    *("resources", "recovery", "track", "env_python"),
    # These count as what they resolve to.
    *("env", "imports", "engine", "start_from"),
}
_FORMAT_1_KEYS = {
    *("env_config", "wrappers", "max_episode_steps", "algorithm", "num_envs", "batch_scaling"),
    *("params", "rllib", "workers"),
}
_FORMAT_1_PARAMS = {
    *("steps_per_round", "minibatch_size", "lr", "gamma", "grad_clip", "hiddens", "activation"),
    *("normalize_observations", "num_epochs", "gae_lambda", "clip_param", "entropy_coeff"),
    *("vf_loss_coeff", "normalize_rewards", "updates_per_step", "buffer_size", "learning_starts"),
    *("target_update_steps", "epsilon", "double_q", "dueling", "n_step", "prioritized"),
}
_FORMAT_1_EVALUATION = {"every", "episodes", "final_episodes"}


def training_record(settings: Settings) -> dict[str, Any]:
    """The settings that shape training."""
    written = _counted(settings, settings.as_written(), _FORMAT_1_KEYS)
    written["params"] = _counted(settings.params, written["params"], _FORMAT_1_PARAMS)
    return {key: value for key, value in written.items() if key not in _NOT_TRAINING}


def later_options(settings: Settings) -> dict[str, Any]:
    """Those of them that format 1 did not have. Some, such as ``cameras``, change the env."""
    return {k: v for k, v in training_record(settings).items() if k not in _FORMAT_1_KEYS}


def evaluation_record(settings: Settings, scoring: str | None = None) -> dict[str, Any]:
    """The settings that shape a trial's scores but not its training, and its ``scoring``."""
    written = settings.as_written()
    evaluation = written["evaluation"]
    if settings.evaluation is not None:
        evaluation = _counted(settings.evaluation, evaluation, _FORMAT_1_EVALUATION)
        evaluation |= {"scoring": scoring} if scoring else {}
    return {"evaluation": evaluation, "record_info": written["record_info"]}


def _counted(model: BaseModel, written: dict[str, Any], always: Collection[str]) -> dict[str, Any]:
    fields = type(model).model_fields
    return {
        key: value
        for key, value in written.items()
        if key in always
        or getattr(model, key) != fields[key].get_default(call_default_factory=True)
    }
