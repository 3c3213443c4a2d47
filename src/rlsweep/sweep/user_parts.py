"""What ``network`` and ``demonstrations`` name, each loaded once for all variants."""

from collections.abc import Mapping, Sequence
from typing import Any

from rlsweep.envs.loading.tracking import without_outputs
from rlsweep.envs.request import texts_in
from rlsweep.envs.user_code import UserCode, UserNetwork, load_code
from rlsweep.errors import InputError
from rlsweep.evaluation.demonstrations import Demonstrations
from rlsweep.evaluation.demonstrations.sources import load_demonstrations
from rlsweep.spec.experiment import Experiment, Variant

Key = tuple[str, tuple[str, ...], tuple[str, ...]]
"""The setting as it is written, ``files``, and the texts in its arguments, which may name files."""
Parts = Mapping[Key, UserCode | Demonstrations]


def load_parts(experiment: Experiment, variants: Sequence[Variant]) -> Parts:
    parts: dict[Key, UserCode | Demonstrations] = {}
    for variant in variants:
        settings = variant.settings
        if settings.network_config and not any(other.settings.network for other in variants):
            cause = "network_config has the arguments of a network of yours, but none is named."
            remedy = "Add `network: nets.py:Class`. The built-in network's size is params.hiddens."
            raise InputError(variant.place("network_config"), cause, remedy)
        for key in ("network", "demonstrations"):
            if getattr(settings, key) and _key(variant, key) not in parts:
                parts[_key(variant, key)] = _load(experiment, variant, key)
    return parts


def parts_of(variant: Variant, parts: Parts) -> dict[str, Any]:
    """As fields of a PlannedVariant."""
    settings, found = variant.settings, dict[str, Any]()
    if settings.network:
        code = parts[_key(variant, "network")]
        assert isinstance(code, UserCode)
        found["network"] = UserNetwork(code, settings.network_config)
    elif settings.network_config:  # It is for the other variants of a sweep.
        found["settings"] = settings.model_copy(update={"network_config": {}})
    if settings.demonstrations:
        found["demonstrations"] = parts[_key(variant, "demonstrations")]
    return found


def _key(variant: Variant, key: str) -> Key:
    settings = variant.settings
    arguments = without_outputs(settings.network_config) if key == "network" else ()
    return getattr(settings, key), settings.files, tuple(texts_in(arguments))


def _load(experiment: Experiment, variant: Variant, key: str) -> UserCode | Demonstrations:
    place, (source, files, texts) = variant.place(key), _key(variant, key)
    given, base_dir = experiment.objects.get(source, source), experiment.base_dir
    if key == "network":
        return load_code(given, base_dir, place, files, texts)
    from rlsweep.sweep.start_from import top_policy  # It ranks trials, so it imports pandas.

    return load_demonstrations(given, base_dir, place, files, top_policy)
