"""Recognises running statistics in an env or a wrapper, which no saved policy could carry."""

import re
from collections import defaultdict

import gymnasium as gym

from rlsweep.envs.adapters.state import State
from rlsweep.envs.request import EnvRequest
from rlsweep.errors import InputError

_CENTRE = {"mean", "mu", "avg", "sum"}
_SPREAD = {"var", "variance", "std", "sigma", "m2", "sq", "sumsq", "squares"}
_RESCALES = re.compile(r"normali[sz]|\bnorm\b|\brms\b|\bscale|standardi[sz]|whiten")


def running_statistics(
    request: EnvRequest, stale: State, depends_on_history: bool, first_observation_moved: bool
) -> InputError | None:
    """``stale`` is what a reset did not restore. ``depends_on_history``: a new copy repeats its
    episodes, and a used one does not.

    State that only logs, or that sets a curriculum, must pass. So it takes two signs: of the
    names that such statistics go by, and of an effect on what the env returns.
    """
    owners: dict[str, State] = defaultdict(dict)
    for name, attribute in stale.items():
        if attribute.holds_floats:
            owners[name.partition(".")[0]][name] = attribute
    only_wrappers = all(attribute.scope == "wrapper" for attribute in stale.values())
    found: State = {}
    for owner, floats in owners.items():
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", " ".join(floats))]
        has_spread, rescales = bool(_SPREAD & {*words}), bool(_RESCALES.search(" ".join(words)))
        is_wrapper = all(attribute.scope == "wrapper" for attribute in floats.values())
        if has_spread and rescales and (is_wrapper or "rms" in words):
            found |= floats  # Even with no effect yet: random play may never meet a reward.
        elif depends_on_history and has_spread and (is_wrapper or _CENTRE & {*words}):
            found |= floats
        elif depends_on_history and only_wrappers and not hasattr(gym.wrappers, owner):
            found |= floats if rescales or first_observation_moved else {}
    if not found:
        return None
    names = list(dict.fromkeys(name.partition(".")[0] for name in found))
    who = " and ".join("the env" if name == "self" else name for name in names)
    return InputError(
        request.place("wrappers"),
        f"{who} keep{'s' * (len(names) == 1)} running statistics "
        f"(such as {next(iter(found))}). They would "
        "reach neither evaluation nor the saved policy, and returns would be in changing units.",
        "Remove the normalisation. params.normalize_observations and params.normalize_rewards do "
        "the same, are on by default, and are saved with the policy.",
    )
