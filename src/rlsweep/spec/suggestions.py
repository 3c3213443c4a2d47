"""What a user probably meant by a key that does not exist."""

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.spec.self_play import SelfPlay
from rlsweep.spec.settings import Evaluation, FinalTest, Recovery, Resources, Settings
from rlsweep.spelling import misspelling_of
from rlsweep.values import Model

# Stable-Baselines3's, CleanRL's and RLlib's names, old and new.
_OTHER_NAMES = {
    "env": "env_id env_name environment",
    "env_config": "env_kwargs env_args",
    "wrappers": "env_wrapper wrapper",
    "algorithm": "algo run agent",
    "steps": "total_timesteps n_timesteps timesteps timesteps_total total_steps stop",
    "seeds": "seed num_seeds n_seeds num_samples",
    "workers": "num_workers num_rollout_workers num_env_runners n_workers rollout_workers",
    "num_envs": "n_envs num_envs_per_worker num_envs_per_env_runner",
    "max_episode_steps": "horizon time_limit",
    "sweep": "grid grid_search",
    "start_from": "restore pretrained trained_agent load_path init_from warm_start resume_from",
    "network": "custom_model features_extractor_class features_extractor encoder net rl_module",
    "network_config": "custom_model_config features_extractor_kwargs network_kwargs",
    "demonstrations": "demos expert imitation offline_data",
    "self_play.latest_share": "play_against_latest_model_ratio",
    "self_play.pool_size": "window",
    "self_play.snapshot_every": "save_steps",
    "track": "tracker trackers logger mlflow wandb",
    "evaluation": "eval validation",
    "test": "testing holdout",
    "baselines": "baseline heuristics rules",
    "evaluation.every": "eval_freq evaluation_interval",
    "evaluation.episodes": "n_eval_episodes evaluation_duration evaluation_num_episodes",
    "evaluation.greedy": "deterministic deterministic_eval explore sample stochastic",
    "resources.gpus": "num_gpus num_gpus_per_learner device",
    "resources.cpus_per_worker": "num_cpus_per_worker num_cpus_per_env_runner",
    "params": "hyperparams hyperparameters config",
    "params.lr": "learning_rate lr_schedule",
    "params.gamma": "discount discount_factor",
    "params.steps_per_round": "n_steps num_steps train_freq rollout_fragment_length",
    "params.minibatch_size": "batch_size sgd_minibatch_size mini_batch_size num_minibatches",
    "params.grad_clip": "max_grad_norm",
    "params.hiddens": "net_arch fcnet_hiddens policy_kwargs model model_config hidden_sizes",
    "params.activation": "activation_fn fcnet_activation",
    "params.normalize_observations": "norm_obs observation_filter normalize",
    "params.normalize_rewards": "norm_reward",
    "params.clip_rewards": "clip_reward",
    "params.td_loss": "td_error_loss_fn loss",
    "params.prioritized_beta": "beta prioritized_replay_beta",
    "params.num_epochs": "n_epochs num_sgd_iter update_epochs epochs",
    "params.gae_lambda": "lambda lambda_",
    "params.clip_param": "clip_range clip_coef",
    "params.entropy_coeff": "ent_coef entropy_coeff_schedule",
    "params.vf_loss_coeff": "vf_coef",
    "params.updates_per_step": "gradient_steps training_intensity",
    "params.buffer_size": "capacity replay_buffer_config",
    "params.learning_starts": "num_steps_sampled_before_learning_starts",
    "params.target_update_steps": "target_update_interval target_network_update_freq",
    "params.epsilon": "exploration_fraction exploration_initial_eps exploration_final_eps "
    "exploration_config",
    "params.init_std": "log_std_init std",
    "params.lstm_size": "use_lstm lstm_hidden_size lstm_cell_size recurrent",
    "params.tau": "polyak",
    "params.initial_temperature": "initial_alpha alpha",
    "params.exploration_noise": "action_noise noise_std noise_type",
    "params.noise_correlation": "use_sde ou_theta",
    "params.target_noise": "target_policy_noise policy_noise",
    "params.target_noise_clip": "noise_clip",
    "params.policy_delay": "policy_frequency",
    "action_mask": "action_masks action_masking use_masking",
    "params.prioritized": "prioritized_replay prioritised",
}
_OURS = {theirs: ours for ours, names in _OTHER_NAMES.items() for theirs in names.split()}
# Where the other name's value, copied as it is, would mean something else under ours.
_DIFFERENCES = {
    "n_steps num_steps train_freq rollout_fragment_length": "It is a total over all envs and "
    "workers, so multiply by num_envs.",
    "num_envs_per_worker num_envs_per_env_runner": "It is a total over all workers.",
    "seed": "It is a count. For the one seed 42, write `seeds: [42]`.",
    "stop": "It is a number of env steps.",
    "restore resume_from": "It begins new trials with a stored policy. To resume a run, give "
    "the same command again.",
    "eval_freq evaluation_interval": "It counts env steps, over all envs.",
    "explore sample stochastic": "It is the opposite: `greedy: false` samples actions.",
    "device": "It is a count: 1 for a GPU, 0 for the CPU.",
    "num_minibatches": "It is the size of one: steps_per_round divided by their number.",
    "policy_kwargs model model_config": "It lists the layer sizes, such as [64, 64].",
    "gradient_steps training_intensity": "It is gradient steps per env step, such as 0.25.",
    "replay_buffer_config": "It is a number of transitions.",
    "exploration_fraction exploration_initial_eps exploration_final_eps exploration_config": "It "
    "is the whole schedule, such as [[0, 1], [10%, 0.05]].",
    "log_std_init": "It is the standard deviation, not its log: write 1 for 0.",
    "use_lstm recurrent": "It is a size, such as 64.",
    "polyak": "It is the share by which a target net moves: write 0.005 for 0.995.",
    "alpha": "It is only the first value, as the temperature is learned.",
    "action_noise noise_type": "It is the noise's standard deviation, such as 0.1.",
    "use_sde ou_theta": "It is the share of the noise that lasts into the next step, such as 0.9.",
}
_DIFFERS = {name: text for names, text in _DIFFERENCES.items() for name in names.split()}
_TEST = {"test", "testing", "holdout"}
_HELD_OUT = {"eval", "evaluation", "val", "valid", "validation", *_TEST}
_SECTIONS: dict[str, type[Model]] = {
    "evaluation": Evaluation,
    "resources": Resources,
    "recovery": Recovery,
    "self_play": SelfPlay,
}
FILE_KEYS = ("name", "pip", "sweep", "groups", "search")


def our_name(name: str, algorithm: str) -> str | None:
    """The dotted key for a setting that goes by ``name`` here or in another library."""
    off_policy = ALGORITHMS[algorithm].off_policy
    if name in ("train_batch_size", "train_batch_size_per_learner"):
        return "params.minibatch_size" if off_policy else "params.steps_per_round"
    if name == "n_steps" and off_policy:
        return "params.n_step"
    keys = _keys(algorithm)
    found = [key for key in keys if key.rpartition(".")[2] == name] or [_OURS.get(name, "")]
    return found[0] if found[0] in keys else None


def for_unknown_key(section: str, name: str, algorithm: str) -> str:
    """A remedy for ``name`` in ``section``, which is empty at the top level."""
    name = name.lower().replace("-", "_").replace(" ", "_")
    if not section and name in FILE_KEYS:
        return f"Put {name} at the top level of the file."
    rest = "_".join(word for word in name.split("_") if word not in _HELD_OUT)
    if section in ("evaluation", "test"):
        return _for_held_out(section, name, rest)
    if rest not in (name, ""):
        return _for_held_out(
            "evaluation" if _TEST.isdisjoint(name.split("_")) else "test", name, rest
        )
    names = [key.rpartition(".")[2] for other in ALGORITHMS for key in _keys(other)]
    meant = misspelling_of(name, [*names, *_OURS, "train_batch_size"]) or name
    if meant == "ent_coef" and our_name("alpha", algorithm):
        meant = "alpha"  # Stable-Baselines3 gives SAC's temperature the name of PPO's bonus.
    if ours := our_name(meant, algorithm):
        return _did_you_mean(ours, meant)
    if owners := {other.upper(): key for other in ALGORITHMS if (key := our_name(meant, other))}:
        return (
            f"{next(iter(owners.values()))} is a setting of {', '.join(owners)}. Remove it, or "
            "use groups to give each algorithm its own."
        )
    siblings = [k.rpartition(".")[2] for k in _keys(algorithm) if k.rpartition(".")[0] == section]
    return f"The keys here are {', '.join(siblings)}."


def points_to(key: str, remedy: str) -> bool:
    return remedy.startswith(_did_you_mean(key, ""))


def _did_you_mean(ours: str, theirs: str) -> str:
    differs = "" if ours == "params.n_step" else _DIFFERS.get(theirs, "")
    return f"Did you mean {ours}? {differs}".strip()


def _for_held_out(section: str, *spellings: str) -> str:
    """Never a training key: following that would train on what was meant to be held out."""
    model = FinalTest if section == "test" else Evaluation
    ours = {key: key for key in model.model_fields}
    names = {
        theirs: own
        for theirs, key in _OURS.items()
        if (own := key.removeprefix("evaluation.")) in ours
    }
    names |= ours | dict.fromkeys(("config", "kwargs", "env_params"), "env_config")
    for spelling in spellings:
        if meant := misspelling_of(spelling, names):
            return _did_you_mean(f"{section}.{names[meant]}", meant)
    return (
        f"The keys here are {', '.join(ours)}, under {section}. It uses the same env class as "
        f"training, and its own arguments go under {section}.env_config."
    )


def _keys(algorithm: str) -> list[str]:
    sections: dict[str, type[Model]] = {"params": ALGORITHMS[algorithm].params, **_SECTIONS}
    nested = [f"{name}.{key}" for name, model in sections.items() for key in model.model_fields]
    return [*Settings.model_fields, *FILE_KEYS, *nested]
