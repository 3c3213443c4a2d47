"""The settings of one variant."""

import json
import math
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, SerializeAsAny

from rlsweep import values
from rlsweep.algorithms.base import Params
from rlsweep.json_losses import losses_of
from rlsweep.spec.agents import Roles, Sides
from rlsweep.spec.curriculum import CurriculumSetting
from rlsweep.spec.layers import lookup, merged
from rlsweep.spec.self_play import SelfPlaySetting
from rlsweep.values import Count, Listed, Model, Number, Positive, Seconds, Word

MAX_TRIALS = MAX_EPISODES = 100_000
RANDOM = "random"
AFTER_TRAINING = ("test", "baselines", "same_reward")
"""Settings that touch no trial."""
_ONLY_IF_SET = (*AFTER_TRAINING, "network", "network_config", "demonstrations", "curriculum")
_COLUMNS = {
    *("trial", "kind", "terminated", "env_steps", "env_index", "wall_time_s", "cut"),
    *("episode_return", "episode_length", "lesson"),
}


def seed_list(value: Any) -> tuple[int, ...]:
    if not isinstance(value, list | tuple | range):
        total = values.count(value)
        if not 1 <= total <= MAX_TRIALS:
            raise ValueError(
                f"is a count from 1 to {MAX_TRIALS:,}, not {total:,}.\n"
                f"For the one seed {total}, write [{total}]."
            )
        return tuple(range(total))
    seeds = tuple(values.count(seed) for seed in value)
    if not seeds or min(seeds) < 0 or len(set(seeds)) < len(seeds):
        raise ValueError(
            "must list different seeds, none negative.\nWrite it like [0, 1, 2], or 3."
        )
    return seeds


def _wrapper(value: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(value, str):
        return value, {}
    if isinstance(value, Mapping) and len(value) == 1:
        [(name, arguments)] = value.items()
        if isinstance(name, str) and isinstance(arguments, Mapping | None):
            return name, dict(arguments or {})
    raise ValueError(
        f"has an entry that is not a wrapper: {values.shown(value)}.\n"
        "Write a name, or a name with its arguments: FrameStackObservation: {stack_size: 4}."
    )


def switch(value: Any) -> Any:
    text = str(value).lower()
    return (
        None if text in ("false", "no", "off") else {} if text in ("true", "yes", "on") else value
    )


def _auto_or_switch(value: Any) -> Any:
    if (state := switch(value)) in (None, {}):
        return state == {} if value is not None else "auto"
    if values.word(value) != "auto":
        raise ValueError(f"cannot be {values.shown(value)}.\nChoose from auto, true, false.")
    return "auto"


def _camera_choice(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    state = switch(value)
    return state == {} if state in (None, {}) else tuple(map(str, values.listed(value)))


def _reductions(value: Any, prefix: str = "") -> dict[str, str]:
    """How each info key is recorded. A key that is only listed takes its last value."""
    found: dict[str, str] = {}
    for entry in values.listed(value):
        for key, how in entry.items() if isinstance(entry, Mapping) else [(entry, None)]:
            if not isinstance(key, str):
                raise ValueError(f"must be text, not {values.shown(key)}.\nPut it in quotes.")
            key, how = prefix + key, values.word(how) or "last"
            if isinstance(how, Mapping):
                found |= _reductions(how, f"{key}.")
                continue
            if key in _COLUMNS or (key in ("is_success", "outcome") and how != "last"):
                raise ValueError(
                    f"has {key}, which rlsweep records itself.\nRename it in the env's info."
                )
            if how not in ("last", "sum", "mean"):
                raise ValueError(
                    f"cannot take {values.shown(how)} of {key}.\nChoose one of last, sum, mean."
                )
            found[key] = how
    return found


def _storable(value: Any) -> Any:
    """Trial ids and the results folder need the env's arguments as JSON."""
    try:
        json.dumps(value)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"must hold plain numbers, text, lists and mappings ({error}).\n"
            "Build anything else inside the env, or in a factory."
        ) from None
    return value


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value or None


def _baselines(value: Any) -> dict[str, Any]:
    """One that is set to null is left out, so a group or ``--set`` can take it off.

    An object from Python goes by its name here. Planning takes it from the document.
    """
    if not isinstance(value, Mapping | None):
        raise ValueError(
            "must give each baseline a name.\nWrite it like `baselines: {my-rule: rules.py:act}`."
        )
    found = {str(name): source for name, source in (value or {}).items() if source is not None}
    for name, source in found.items():
        if name == RANDOM and source != RANDOM:
            raise ValueError(f"has {RANDOM}, the row of random actions.\nGive yours another name.")
        if isinstance(source, list | int | float):
            raise ValueError(
                f"cannot take {values.shown(source)} for {name}.\n"
                "Name a function, such as rules.py:act, or the file of a saved policy."
            )
    return {name: _named(source) for name, source in found.items()}


def _named(source: Any) -> Any:
    if isinstance(source, Mapping):
        return {key: _named(part) for key, part in source.items()}
    if isinstance(source, list):
        return list(map(str, source))
    if isinstance(source, str | bool | None):
        return source
    return getattr(source, "__name__", type(source).__name__)


def _whole_above_one(amount: float) -> float:
    if amount > 1 and amount != math.floor(amount):
        raise ValueError(f"is {amount:g}, but Ray takes no fractions above 1.\nRound it.")
    return amount


AutoSwitch = Annotated[bool | Literal["auto"], BeforeValidator(_auto_or_switch)]
Episodes = Annotated[Positive, Field(le=MAX_EPISODES)]
Amount = Annotated[Number, Field(ge=0), AfterValidator(_whole_above_one)]
Arguments = Annotated[dict[str, Any], AfterValidator(_storable)]
Wrappers = Annotated[
    tuple[Annotated[tuple[str, dict[str, Any]], BeforeValidator(_wrapper)], ...],
    Listed,
    AfterValidator(_storable),
    PlainSerializer(lambda pairs: [{name: kw} if kw else name for name, kw in pairs]),
]


class Evaluation(Model):
    every: Positive | None = None
    """Env steps between evaluations. By default the gap widens as training goes on."""
    episodes: Episodes = 10
    final_episodes: Episodes = 30
    env_config: Arguments = Field(default_factory=dict)
    """Merged over the training env's."""
    wrappers: Wrappers | None = None
    """In place of the training env's, so an empty list takes those off."""
    max_episode_steps: Positive | None = None
    greedy: AutoSwitch = "auto"
    """With auto, a policy is sampled from if it plays better that way."""


class FinalTest(Model):
    """An env that is played once training is over, and chooses nothing."""

    episodes: Episodes | None = None
    """By default as many as ``evaluation.final_episodes``."""
    env_config: Arguments = Field(default_factory=dict)
    """Merged over the evaluation env's."""
    wrappers: Wrappers | None = None
    max_episode_steps: Positive | None = None


class Resources(Model):
    cpus_per_worker: Annotated[Amount, Field(ge=0.01)] = 1.0
    gpus: Amount = 0.0
    memory: Annotated[int, BeforeValidator(values.size_in_bytes)] | None = None
    custom: dict[str, Amount] = Field(default_factory=dict)


class Recovery(Model):
    checkpoint_every: Seconds = 30.0
    env_timeout: Annotated[Seconds, Field(gt=0)] = 300.0
    restarts: Annotated[Count, Field(ge=0)] = 3


class Settings(Model):
    env: str
    imports: Annotated[tuple[str, ...], Listed] = ()
    files: Annotated[tuple[str, ...], Listed] = ()
    env_config: Arguments = Field(default_factory=dict)
    wrappers: Wrappers = ()
    max_episode_steps: Positive | None = None
    cameras: Annotated[bool | tuple[str, ...] | None, BeforeValidator(_camera_choice)] = None
    """Which Box observations are images: all that can be, none, or these keys. None guesses."""
    action_mask: AutoSwitch = "auto"
    """Planning replaces auto with whether the env offers a mask."""
    record_info: Annotated[dict[str, str], BeforeValidator(_reductions)] = Field(
        default_factory=dict
    )
    algorithm: Annotated[str, Word]
    steps: Positive
    seeds: Annotated[tuple[int, ...], BeforeValidator(seed_list)] = (0, 1, 2)
    workers: Annotated[Count, Field(ge=0, le=10_000)] = 0
    num_envs: Annotated[Positive, Field(le=100_000)]
    batch_scaling: Annotated[Literal["fixed", "per_worker"], Word] = "fixed"
    engine: Annotated[Literal["auto", "fast", "stock"], Word] = "auto"
    overlap: bool = False
    vectorize: bool = False
    env_python: Annotated[str | None, BeforeValidator(_path)] = None
    start_from: Annotated[str | None, BeforeValidator(_path)] = None
    network: Annotated[str | None, BeforeValidator(_path)] = None
    network_config: Arguments = Field(default_factory=dict)
    demonstrations: Annotated[str | None, BeforeValidator(_path)] = None
    curriculum: CurriculumSetting = None
    roles: Roles = "auto"
    """Which agents share a policy. Planning replaces it with what it comes to, as it does sides."""
    sides: Sides = "auto"
    """Which agents compete."""
    self_play: SelfPlaySetting = "auto"
    """Planning replaces auto and true with a SelfPlay, or with False if no agents compete."""
    track: Annotated[tuple[Annotated[Literal["mlflow", "wandb"], Word], ...], Listed] = ()
    target_return: Number | None = None
    params: SerializeAsAny[Params]
    evaluation: Annotated[Evaluation | None, BeforeValidator(switch)] = Evaluation()
    test: Annotated[FinalTest | None, BeforeValidator(switch)] = None
    baselines: Annotated[Arguments, BeforeValidator(_baselines)] = Field(default_factory=dict)
    same_reward: bool = False
    """The user's word that the swept env settings leave the reward alone, so returns compare."""
    resources: Resources = Resources()
    recovery: Recovery = Recovery()
    rllib: Arguments = Field(default_factory=dict)

    @property
    def info_reductions(self) -> dict[str, str]:
        return {key: how for key, how in self.record_info.items() if how != "last"}

    @property
    def greedy(self) -> bool:
        """False if actions are always sampled. Such scores do not compare with the others."""
        return self.evaluation is None or self.evaluation.greedy is not False

    def final_lesson(self, *scorers: Evaluation | FinalTest | None) -> tuple[dict[str, Any], ...]:
        """For an env that scores policies: the last lesson, less what its ``env_config`` sets."""
        last = self.curriculum.lessons[-1] if self.curriculum else {}
        own = [scorer.env_config for scorer in scorers if scorer]
        kept = {k: v for k, v in last.items() if all(lookup(given, k) is None for given in own)}
        return (kept,) if kept else ()

    def for_evaluation(self) -> "Settings":
        """With the options of the env that scores policies in place of the training env's."""
        return self._with_env(self.evaluation or Evaluation())

    def for_test(self) -> "Settings":
        """With the options of the test env, which are laid over those of the evaluation env."""
        return self.for_evaluation()._with_env(self.test or FinalTest())

    @property
    def test_episodes(self) -> int:
        if self.test is None:
            return 0
        return self.test.episodes or (self.evaluation or Evaluation()).final_episodes

    def _with_env(self, given: Evaluation | FinalTest) -> "Settings":
        options = {
            "env_config": merged(self.env_config, given.env_config),
            "wrappers": self.wrappers if given.wrappers is None else given.wrappers,
            "max_episode_steps": given.max_episode_steps or self.max_episode_steps,
        }
        return self.model_copy(update=options)

    def as_written(self) -> dict[str, Any]:
        """As JSON, which with ``json_losses`` reads back as these settings."""
        return self._dumped("json")

    @property
    def json_losses(self) -> Any:
        return losses_of(self._dumped("python"))

    def _dumped(self, mode: str) -> dict[str, Any]:
        data = self.model_dump(mode=mode)
        if not self.info_reductions:
            data["record_info"] = list(self.record_info)
        data["evaluation"] = data["evaluation"] or False
        return {k: v for k, v in data.items() if v or k not in _ONLY_IF_SET}
