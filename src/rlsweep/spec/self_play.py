"""The ``self_play`` setting."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer, PlainValidator

from rlsweep import values
from rlsweep.algorithms.base import Share
from rlsweep.values import Model, Positive


class SelfPlay(Model):
    """Planning derives those that the user leaves out."""

    latest_share: Share = 0.8
    """Of the games, those against the latest policy. The rest are against one of the pool."""
    pool_size: Annotated[Positive, Field(le=1000)] = 10
    snapshot_every: Positive = 20_000
    """Env steps between the policies that join the pool."""


def _read(value: Any) -> SelfPlay | bool | Literal["auto"]:
    if isinstance(value, SelfPlay | Mapping):
        return SelfPlay.model_validate(value)
    word = "auto" if value is None else str(value).lower()
    if word == "auto":
        return "auto"
    if word not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError(
            f"cannot be {values.shown(value)}.\n"
            f"Choose from auto, true, false, or set {', '.join(SelfPlay.model_fields)} under it."
        )
    return word in ("true", "yes", "on")


SelfPlaySetting = Annotated[
    SelfPlay | bool | Literal["auto"],
    PlainValidator(_read),
    PlainSerializer(lambda given: given.model_dump() if isinstance(given, SelfPlay) else given),
]
