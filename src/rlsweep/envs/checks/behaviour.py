"""Checks on whole episodes. Each returns its warnings, or raises InputError."""

import re
import warnings
from dataclasses import replace

import numpy as np
from gymnasium.utils.passive_env_checker import check_action_space

from rlsweep.envs.checks.play import ENDLESS_STEPS, Play, random_action
from rlsweep.envs.checks.probe import Probe
from rlsweep.envs.checks.repeatability import replays
from rlsweep.envs.loading.creators import suggestion
from rlsweep.envs.seeds import Stream, generator
from rlsweep.errors import InputError

_STEPS_TO_JUDGE_ACTIONS = 100


def check_episodes_end(probe: Probe, play: Play) -> list[InputError]:
    if play.ended or probe.resolved.time_limit:
        return []
    remedy = "Set max_episode_steps in the experiment, or return truncated=True from step."
    cause = f"an episode did not end in {play.steps:,} steps of random play"
    if play.steps >= ENDLESS_STEPS:
        raise InputError(probe.place("step"), f"{cause}, so it may never end.", remedy)
    cause += ", which is all that there was time for."
    return [InputError(probe.place("step"), cause, f"If it never ends: {remedy}")]


def check_reset_restarts(probe: Probe, play: Play, stale: str) -> None:
    first, *later = play.episodes
    if first.length > 2 and len(later) >= 10 and all(episode.length == 1 for episode in later):
        cause = (
            f"reset leaves state behind{stale}: the first episode lasted {first.length} steps, "
            "and every later one ended at once."
        )
        raise InputError(probe.place("reset"), cause, "Set in reset everything that step changes.")


def check_actions_matter(probe: Probe, play: Play) -> list[InputError]:
    rng, actions = generator(1, Stream.CHECK), probe.resolved.actions
    shuffled = [
        replace(episode, actions=[random_action(actions, rng) for _ in episode.actions])
        for episode in play.episodes
    ]
    steps = sum(len(episode.actions) for episode in shuffled)
    if steps < _STEPS_TO_JUDGE_ACTIONS or not replays(probe, shuffled):
        return []
    probe.first_action.refuse_strings()
    cause = f"other actions changed no observation and no reward in {steps} steps."
    remedy = (
        f"See that step understands {probe.resolved.facts.action_space}, whose values are numbers."
    )
    return [InputError(probe.place("step"), cause, remedy)]


def check_recorded_keys(probe: Probe, play: Play) -> list[InputError]:
    seen = sorted({str(key) for episode in play.ended for key in episode.info_keys})
    return [
        InputError(
            probe.request.place("record_info"),
            f"record_info has {key}, but no episode of random play ended with it in its info.",
            suggestion(key, seen, "Put it in the info of an episode's last step."),
        )
        for key in probe.resolved.record_info
        if play.ended and key not in seen
    ]


def check_action_bounds(probe: Probe) -> list[InputError]:
    actions, place = probe.resolved.actions, probe.place("__init__")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_action_space(probe.env.action_space)
    texts = [re.sub(r"\x1b\[\d+m|WARN: ", "", str(warning.message)) for warning in caught]
    found = [InputError(place, f"Gymnasium's checker says: {text}") for text in texts]
    if actions.kind == "box" and not np.isfinite(actions.box_map[2:]).all():
        cause = "the action space is unbounded, so exploration starts at a scale of about 1."
        found.append(InputError(place, cause, "Give it bounds if useful actions are far larger."))
    return found
