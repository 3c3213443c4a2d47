"""What the report shows of a leader at play. Reading it runs nothing.

A file is named by a digest of the policy, the env and the episodes, so it serves no other policy.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Self

from pydantic import Field

from rlsweep.results.records import Manifest, Record, SweepRecord, VariantRecord
from rlsweep.results.scores import policy_path
from rlsweep.results.store import Store
from rlsweep.spec.trial import Trial, digest

CLIPS = "clips"
MOST_BYTES = 1_900_000
"""For the frames of one page, or of one file."""


class Episode(Record):
    episode_length: int
    episode_return: float | None = None
    """None if it was cut for taking too long."""
    side: str = ""
    outcome: str = ""
    repeated: bool = True
    """False if the env played it otherwise than when it was scored."""


class Clip(Episode):
    frames: dict[int, str] = Field(min_length=1)
    """By step: a WebP picture in base 64, or text."""
    size: tuple[int, int] | None = None
    """The pictures' width and height. None for text."""

    def thinned(self, most_bytes: int, size_of: Callable[[str], int] = len) -> Self:
        """With evenly fewer frames, which end with the last."""
        sizes = {frame: size_of(frame) for frame in self.frames.values()}
        steps = sorted(self.frames)
        for stride in range(1, len(steps) + 1):
            kept = {step: self.frames[step] for step in [*steps[:-1:stride], steps[-1]]}
            if sum(sizes[frame] for frame in set(kept.values())) <= most_bytes:
                break
        return self.model_copy(update={"frames": kept})


class Trace(Episode):
    actions: dict[str, dict[int, float]]
    """By agent and component, and then by step."""
    rewards: dict[str, dict[int, float]]
    discrete: bool
    left_out: int
    """How many more components there are."""
    whole: bool


class Recording(Record):
    """``clips/KEY.json``."""

    returns: dict[str, float] = Field(default_factory=dict)
    """What the ``leader``'s episode and its ``worst`` returned when they were scored."""
    clips: dict[Literal["leader", "random", "worst"], Clip] = Field(default_factory=dict)
    fps: float = 1.0
    trace: Trace | None = None
    """Only where there are no clips."""
    problem: str = ""
    """Why there are none, if the env should render."""
    try_again: bool = False


def recording_file(sweep: SweepRecord, trial: Trial[VariantRecord], manifest: Manifest) -> str:
    """An edit that changes only the render keeps the trial, so the env's content counts."""
    variant, policy = trial.variant, policy_path(trial.id, manifest, "last")
    env = sweep.envs.get(variant.scoring_env_key)
    parts = [policy, variant.scoring_key, env and env.recipe.get("content_hash")]
    return f"{CLIPS}/{digest([*parts, variant.final_episodes])}.json"


def read_recording(store: Store, file: str) -> Recording | None:
    """None for one that is missing or damaged: the next run records it."""
    with suppress(ValueError):
        return Recording.model_validate_json(store.folder.read(file) or b"")
    return None
