"""The stored policies that ``start_from`` names, and whether a variant can begin with them."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.errors import InputError
from rlsweep.networks.multi_policy import MultiPolicy, StoredPolicy, role_policies
from rlsweep.networks.policy import Squashed, SquashedGaussian, Stochastic
from rlsweep.networks.policy_file import read_policy, write_policy
from rlsweep.networks.user_network import UserEncoder
from rlsweep.planning.spaces import space_difference
from rlsweep.spec.experiment import Variant

# A saved policy does not say how long it trained. Its normaliser must still shift only gradually.
_SAVED_ENV_STEPS = 100_000


@dataclass(frozen=True, repr=False)
class StartPolicy:
    data: bytes
    """A policy file."""
    env_steps: int
    """The steps behind it. They stand in for the normaliser's count, where the file has none."""
    afresh: tuple[str, ...] = ()
    """Weights that begin as the settings say, and not as they were stored."""

    @cached_property
    def content(self) -> str:
        rest = json.dumps([self.env_steps, self.afresh]).encode()
        return hashlib.sha256(self.data + rest).hexdigest()[:16]


@dataclass(frozen=True)
class StartPolicies:
    """Those of one stored variant. It holds their bytes, so it needs no folder on a cluster."""

    label: str
    folder: str | None
    """Where they were chosen from, unless a trial was named."""
    settings: Mapping[str, Any]
    by_seed: Mapping[int, StartPolicy]
    top_seed: int

    def for_seed(self, seed: int) -> StartPolicy:
        return self.by_seed.get(seed, self.by_seed[self.top_seed])

    def inherited(self, variant: Variant, env: ResolvedEnv) -> Variant:
        """With the source's normalisation, where the user wrote none: the weights rely on it."""
        params, stored = variant.settings.params, self.settings["params"]
        # A policy that follows Q values would be undone while they moved to another scale.
        keys = ["normalize_rewards"] if params.replay_size else []
        if env.observations.vector_size:
            keys += ["normalize_observations", "observation_epsilon"]
        written = variant.document.data.get("params", {})
        found = {key: stored[key] for key in keys if key in stored and key not in written}
        settings = variant.settings.model_copy(update={"params": params.model_copy(update=found)})
        return replace(variant, settings=settings)

    def fitted(self, variant: Variant, env: ResolvedEnv) -> "StartPolicies":
        """As this variant begins with them. Raises InputError if it cannot."""
        self._require_fit(variant, env)
        params, stored = variant.settings.params, self.settings["params"]
        afresh = tuple(
            weight
            for key, weight in ALGORITHMS[variant.settings.algorithm].initial_weights.items()
            if key in variant.document.data.get("params", {})
            and getattr(params, key) != stored.get(key)
        )
        by_seed = {seed: replace(start, afresh=afresh) for seed, start in self.by_seed.items()}
        return replace(self, by_seed=by_seed)

    def _require_fit(self, variant: Variant, env: ResolvedEnv) -> None:
        settings, place = variant.settings, variant.place("start_from")
        policy = read_policy(self.for_seed(self.top_seed).data, self.label)
        misfit = f"the policy of {self.label} does not fit"
        if found := space_difference(policy, env, "there", "here"):
            remedy = "Give every stage the same spaces, padding observations if need be."
            raise InputError(place, f"{misfit}: {found}.", remedy)
        network = role_policies(policy)[0].network  # All roles have the same settings.
        params, algorithm = settings.params, self.settings["algorithm"]
        if ALGORITHMS[algorithm].agent != ALGORITHMS[settings.algorithm].agent:
            cause = f"{misfit}: algorithm is {algorithm} there, but {settings.algorithm} here."
            raise InputError(place, cause, f"Set `algorithm: {algorithm}`.")
        if difference := _network_difference(network.encoder, variant):
            raise InputError(place, f"{misfit}: {difference[0]}.", difference[1])
        pairs: dict[str, tuple[Any, Any]] = {
            "hiddens": (tuple(len(layer.bias) for layer in network.layers[:-1]), params.hiddens),
            "activation": (network.activation, params.activation),
            "lstm_size": (network.memory and network.memory.size, params.memory_size or None),
        }
        if env.observations.vector_size:
            normalized = network.mean is not None
            pairs["normalize_observations"] = normalized, params.normalize_observations
        differing = [
            (f"params.{key}", json.dumps(there), json.dumps(here))
            for key, (there, here) in pairs.items()
            if there != here
        ]
        if differing:
            causes = (f"{key} is {there} there, but {here} here" for key, there, here in differing)
            lines = (f"`{key}: {there}`" for key, there, _ in differing)
            raise InputError(
                place, f"{misfit}: {'; '.join(causes)}.", f"Set {' and '.join(lines)}."
            )


def _network_difference(stored: UserEncoder | None, variant: Variant) -> tuple[str, str] | None:
    """A cause and a remedy. Its file may have been edited, as it often holds the env as well."""
    settings, ours = variant.settings, "the built-in one"
    # Either FILE:Name, or the text that stands for a Python object.
    here = re.sub(r"^.*:|^<| [0-9a-f]{12}>$", "", settings.network or ours)
    if (there := stored.network.name if stored else ours) != here:
        remedy = f"Name {there} under `network`." if stored else "Leave out `network`."
        return f"the network is {there} there, but {here} here", remedy
    configs = (stored.network.config if stored else {}, settings.network_config)
    there, here = (json.dumps(dict(config), sort_keys=True) for config in configs)
    if there != here:
        return (
            f"network_config is {there} there, but {here} here",
            f"Set `network_config: {there}`.",
        )
    return None


def saved_start(label: str, policy: StoredPolicy) -> StartPolicies:
    """For what ``policy.save`` wrote. It has no settings, but its head tells the algorithm."""
    if not policy.can_sample:
        cause = "it was saved without its exploration, so its algorithm is not known."
        raise InputError(label, cause, "Name the results folder that it came from.")
    each = role_policies(policy)
    head = each[0].head
    traits = isinstance(head, Stochastic | SquashedGaussian), isinstance(head, Squashed)
    algorithm = next(n for n, a in ALGORITHMS.items() if (a.stochastic, a.needs_bounds) == traits)
    params = {"normalize_observations": any(own.network.mean is not None for own in each)}
    spreads = {
        f"{index}/log_std" if isinstance(policy, MultiPolicy) else "log_std": own.head.log_std
        for index, own in enumerate(each)
        if isinstance(own.head, Stochastic) and own.head.log_std is not None
    }
    data = write_policy(policy, spreads)
    by_seed = {0: StartPolicy(data, _SAVED_ENV_STEPS)}
    return StartPolicies(label, None, {"algorithm": algorithm, "params": params}, by_seed, 0)
