"""Checks on whole episodes. Each returns its warnings, or raises InputError."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gymnasium.utils.passive_env_checker import check_action_space

from rlsweep.envs.adapters.masks import MASKABLE
from rlsweep.envs.adapters.state import State
from rlsweep.envs.adapters.time_limit import HARD_LIMIT_FACTOR, patience_for
from rlsweep.envs.adapters.vec_env import random_actions
from rlsweep.envs.checks.checked_env import CheckedEnv
from rlsweep.envs.checks.play import ENDLESS_STEPS, Play, replays
from rlsweep.envs.checks.repeatability import not_back
from rlsweep.envs.loading.lookup import suggestion
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream, generator
from rlsweep.envs.spaces.cameras import FAINTEST_IMAGE, pixel_range
from rlsweep.envs.spaces.observations import key_name, leaves
from rlsweep.errors import InputError

_STEPS_TO_JUDGE_ACTIONS = 100


def check_episodes_end(checked: CheckedEnv, play: Play) -> list[InputError]:
    if play.records or checked.resolved.time_limit:
        return []
    remedy = "set max_episode_steps in the experiment."
    cause = f"an episode did not end in {play.steps:,} steps of random play"
    if play.steps >= ENDLESS_STEPS:
        remedy = f"To end it, or to allow a longer one, {remedy}"
        raise InputError(checked.place("step"), f"{cause}, so it may never end.", remedy)
    cause += ", which is as many as the check had time for."
    patience = patience_for(None)
    remedy = (
        f"If it ends later, all is well. If it never ends, {remedy} Evaluation would otherwise "
        f"play {patience:,} to {HARD_LIMIT_FACTOR * patience:,} steps before it cuts an episode."
    )
    return [InputError(checked.place("step"), cause, remedy)]


def check_time_limit(request: EnvRequest, ends: list[tuple[int, bool]]) -> Iterator[InputError]:
    """``ends`` has each episode's length, and whether the env itself truncated it."""
    longest = max((length for length, _ in ends), default=0)
    # An env may also truncate for other reasons, but then at one length only by chance.
    is_limit = bool(ends) and ends.count((longest, True)) >= min(2, len(ends))
    if is_limit and longest < (request.max_episode_steps or 0):
        yield InputError(
            request.place("max_episode_steps"),
            f"max_episode_steps is {request.max_episode_steps:,}, but the env truncates its "
            f"episodes itself after {longest:,} steps, so none lasts longer.",
            "Raise the env's own limit, in its code or env_config, or remove max_episode_steps.",
        )


def check_reset_restarts(checked: CheckedEnv, play: Play, stale: State) -> None:
    first, *later = play.of_episodes("episode_length") or [0]
    if first > 2 and len(later) >= 10 and set(later) == {1}:
        cause = (
            f"reset leaves state behind{not_back(stale)}: the first episode lasted "
            f"{first} steps, and every later one ended at once."
        )
        raise InputError(checked.place("reset"), cause, "Have reset restore all that step changes.")


def check_actions_matter(checked: CheckedEnv, play: Play) -> list[InputError]:
    rng, codecs = (
        generator(1, Stream.CHECK),
        (checked.resolved.observations, checked.resolved.actions),
    )
    shuffled = [
        replace(trace, actions=[random_actions(*codecs, rng, obs) for obs in trace.obs])
        for trace in play.traces
    ]
    steps = sum(len(trace.actions) for trace in shuffled)
    if steps < _STEPS_TO_JUDGE_ACTIONS or not replays(checked, shuffled):
        return []
    checked.first_action.refuse_strings()
    cause = "actions seem to have no effect: other actions changed no observation and no reward "
    cause += f"in {steps} steps."
    remedy = (
        f"Check that step uses its action, which is from {checked.resolved.facts.action_space}."
    )
    return [InputError(checked.place("step"), cause, remedy)]


def check_recorded_keys(checked: CheckedEnv, play: Play) -> Iterator[InputError]:
    at_end = {key for keys in play.of_episodes("info_keys") for key in keys}
    for key in checked.resolved.record_info if play.records else ():
        if key in checked.resolved.info_reductions:
            seen, missing, remedy = (
                checked.info_keys,
                "step of random play had",
                "Put it in step's info.",
            )
        else:
            seen, missing = at_end, "episode of random play ended with"
            remedy = f"Put it in the info of an episode's last step, or record `{key}: sum`."
        if key not in seen:
            cause = f"record_info has {key}, but no {missing} it in its info."
            remedy = suggestion(key, sorted(seen), remedy)
            yield InputError(checked.request.place("record_info"), cause, remedy)


def check_action_bounds(checked: CheckedEnv) -> list[InputError]:
    actions, place = checked.resolved.actions, checked.place("__init__")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_action_space(checked.env.action_space)
    texts = [re.sub(r"\x1b\[\d+m|WARN: ", "", str(warning.message)) for warning in caught]
    found = [InputError(place, f"Gymnasium's checker says: {text}") for text in texts]
    if not actions.is_bounded:
        cause = "the action space is unbounded, so exploration starts at a scale of about 1."
        found.append(InputError(place, cause, "Give it bounds if useful actions are far larger."))
    return found


def check_mask_is_usable(checked: CheckedEnv) -> Iterator[InputError]:
    request, resolved = checked.request, checked.resolved
    if (
        checked.mask_source
        and request.action_mask is None
        and resolved.actions.kind not in MASKABLE
    ):
        yield InputError(
            request.place("env"),
            f"the mask in {checked.mask_source} cannot be used, since masks need Discrete or "
            f"MultiDiscrete actions, and these are {resolved.facts.action_space}.",
            "Change the action space, or set `action_mask: false` to go on without.",
        )


def check_cameras(checked: CheckedEnv) -> Iterator[InputError]:
    spaces: dict[Any, Any] = dict(leaves(checked.env.observation_space))
    for path, (least, greatest) in checked.ranges.items():
        box = spaces[path]
        low, scale = pixel_range(box)
        if scale != 1 and 0 < (greatest - least) * scale < FAINTEST_IMAGE:
            middle, spread = ((least + greatest) / 2 - low) * scale, (greatest - least) * scale / 2
            yield InputError(
                checked.request.place("cameras"),
                f"{key_name(path)} is read as a camera image, and scaling by its bounds "
                f"[{box.low.min():g}, {box.high.max():g}] turns every value into "
                f"{middle:.2g} ± {spread:.1g}, from which little can be learned.",
                "If it is no image, set `cameras: false` or list the keys that are. If it is one, "
                "narrow the bounds of its Box.",
            )
