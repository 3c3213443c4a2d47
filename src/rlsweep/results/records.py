"""The JSON documents of a results folder. docs/results.md describes the layout."""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_serializer, field_validator
from pydantic_core import to_json

from rlsweep.spec.derived import Derivation
from rlsweep.spec.trial import Trial

FORMAT_VERSION = 4
DEMONSTRATOR = " (demonstrator)"
"""Ends the name of the baseline that played a variant's demonstrations."""

Status = Literal["pending", "running", "finished", "interrupted", "pruned", "failed"]
Kind = Literal["episodes", "iterations", "evaluations"]
KINDS: tuple[Kind, ...] = ("episodes", "iterations", "evaluations")
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
"""One step of a path, which can lead nowhere else."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def to_bytes(self, indent: int | None = None) -> bytes:
        """Under an ASCII locale a name holds its UTF-8 bytes as escapes, which pydantic refuses."""
        text = json.dumps(self.model_dump(mode="json"), ensure_ascii=False)
        data = json.loads(text.encode(errors="surrogateescape").decode(errors="replace"))
        return to_json(data, indent=indent, inf_nan_mode="null")


class Opponent(NamedTuple):
    """Who plays a game's other sides: a baseline, or another trial."""

    name: str
    """The baseline's or the variant's."""
    player: str
    """The baseline's identity, or the path of the policy's file."""
    trial: str | None = None
    seed: int | None = None


class VariantRecord(Record):
    """One combination of settings. The batch figures are the real ones, after scaling."""

    name: str
    group: str | None = None
    swept: dict[str, Any] = {}
    """The value of each dotted key that a grid or a search varies."""
    settings: dict[str, Any] = {}
    """The variant as an experiment file would state it, with every default filled in."""
    json_losses: Any = None
    """Of ``settings``; see ``rlsweep.json_losses``."""
    pip: list[str] = []
    """The experiment's packages for a cluster's nodes."""
    env: str
    """A label that differs whenever the task does: the env, its options or its wrappers."""
    env_key: str
    """The env's entry in ``SweepRecord.envs``."""
    algorithm: str
    reasons: dict[str, str] = {}
    """For each setting that was derived from the task, by dotted key."""
    engine: str = "fast"
    workers: int
    num_envs: int
    steps: int
    steps_per_round: int
    minibatch_size: int
    gradient_steps_per_round: float
    target_return: float | None = None
    phase: Literal["sweep", "search", "confirm"] = "sweep"
    identity: str | None = None
    """Equal for variants that train alike."""
    scoring_key: str = ""
    """Equal, in any folder, for variants whose evaluation returns can be compared."""
    scoring_env: str = ""
    """A label for the env that scores the variant, and for sampled actions."""
    scoring_env_key: str = ""
    """That env's entry in ``SweepRecord.envs``."""
    greedy: bool | Literal["auto"] = True
    """As the experiment says. Under auto, each trial's summary has what it found."""
    baselines: dict[str, str] = {}
    """The identity of each baseline, ``random`` among them, by its name."""
    trained_baselines: list[str] = []
    """The names of those that are saved policies."""
    test_key: str = ""
    """As ``scoring_key``, for the test env. Empty if there is none."""
    test_env_key: str = ""
    """That env's entry in ``SweepRecord.envs``."""
    test_episodes: int = 0
    sides: tuple[str, ...] = ()
    """Their names, if the env's agents compete."""
    panel: list[Opponent] = []
    """The trials that its own play after training, so that a game's variants can be ranked."""

    @property
    def final_episodes(self) -> int:
        return int((self.settings.get("evaluation") or {}).get("final_episodes", 0))

    @property
    def same_reward(self) -> bool:
        return bool(self.settings.get("same_reward"))


class EnvRecord(Record):
    recipe: dict[str, Any]
    sources: list[str]
    """Paths below ``source/<env key>/``."""
    random_return: float | None = None
    random_std: float | None = None
    random_episodes: int | None = None
    random_success_rate: float | None = None
    warnings: list[str] = []
    """What the env's check warned of."""


def scoring_key(recipe: Mapping[str, Any], greedy: bool) -> str:
    """For an env's recipe: its source, options, wrappers and time limit, and how it is played."""
    facts, factory = recipe["facts"], recipe["blueprint"]
    options = [factory[key] for key in ("config", "wrappers", "max_episode_steps")]
    options[0] = {**options[0], **factory.get("attributes", {})}  # A curriculum's final lesson.
    text = json.dumps([facts["name"], facts["source_hash"], options, greedy], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class RunRecord(Record):
    """What made one ``run`` on the folder."""

    started: str
    versions: dict[str, str]
    hardware: dict[str, Any]
    commit: str | None = None
    overrides: dict[str, Any] = {}


class SweepRecord(Record):
    """``sweep.json``: what the folder should hold. Each trial's manifest says what it does."""

    format_version: int = FORMAT_VERSION
    name: str
    engine: str
    """What ``engine: auto`` means in this folder."""
    defaults: dict[str, Any] = {}
    derives_settings: bool = False
    """Whether defaults follow from the task. In formats 1 and 2 they do not."""
    derivations: list[Derivation] = []
    experiment: str = ""
    """The experiment file's text."""
    variants: list[VariantRecord] = []
    trials: list[Trial[VariantRecord]] = []
    earlier: list[Trial[VariantRecord]] = []
    """Stored trials that the experiment no longer asks for."""
    envs: dict[str, EnvRecord] = {}
    runs: list[RunRecord] = []

    def all_trials(self) -> list[Trial[VariantRecord]]:
        return [*self.earlier, *self.trials]

    @field_serializer("trials")
    def _by_name(self, trials: list[Trial[VariantRecord]]) -> list[dict[str, Any]]:
        """The file says nothing of a trial that its variant already says."""
        return [
            {"id": trial.id, "variant": trial.variant.name, "seed": trial.seed}
            | ({"identity": trial.identity} if trial.identity != trial.variant.identity else {})
            for trial in trials
        ]

    @field_validator("trials", mode="before")
    @classmethod
    def _with_variants(cls, trials: list[Any], info: ValidationInfo) -> list[Any]:
        variants = {variant.name: variant for variant in info.data["variants"]}

        def whole(written: dict[str, Any]) -> dict[str, Any]:
            variant = variants[written["variant"]]
            identity = written.get("identity") or variant.identity
            return written | {"variant": variant, "identity": identity}

        return [whole(trial) if isinstance(trial, dict) else trial for trial in trials]


class Summary(Record):
    """A trial's figures. One that is not known is None."""

    env_steps: int = 0
    gradient_steps: int = 0
    episodes: int = 0
    startup_time_s: float | None = None
    train_time_s: float | None = None
    eval_time_s: float | None = None
    sample_time_s: float | None = None
    """Stepping envs and choosing actions: in each round, the slowest worker's time."""
    learn_time_s: float | None = None
    sync_time_s: float | None = None
    """Sending weights to the workers and samples back."""
    steps_per_s: float | None = None
    final_return: float | None = None
    best_return: float | None = None
    best_env_steps: int | None = None
    clone_return: float | None = None
    """With demonstrations: the score, on the final episodes, of the policy that cloned them."""
    recorded_return: float | None = None
    """The mean return of a dataset of demonstrations."""
    lessons: list[tuple[int, str]] = []
    """With a curriculum: the env step at which each lesson began, and its values."""
    last_lesson_at: int | None = None
    """None if training never reached it."""
    train_return: float | None = None
    auc: float | None = None
    target_return: float | None = None
    steps_to_target: int | None = None
    time_to_target_s: float | None = None
    gradient_steps_to_target: int | None = None
    greedy: bool | None = None
    """Whether the final episodes were played greedily."""
    success_rate: float | None = None
    cut_rate: float | None = None
    """The share of the final episodes that rlsweep cut off, because they did not end."""
    outcomes: dict[str, float] = {}
    """The share of the final episodes that ended in each way."""
    final_info: dict[str, float] = {}
    """The mean of each numeric ``record_info`` key over the final episodes."""
    returns: dict[str, float] = {}
    """The final return of each side of a game, against random play, or else of each role."""
    random_returns: dict[str, float] = {}
    """The same for random play, in the same episodes."""
    side_outcomes: dict[str, dict[str, float]] = {}
    """``outcomes`` for each side of a game."""
    rating: float | None = None
    """In a game: the last policy's, on the Elo scale with random play at 0."""
    ratings: list[tuple[int, float, float]] = []
    """The env steps, the rating and its standard error of each policy that was evaluated."""
    trends: dict[str, Any] | None = None
    """A finished trial's ``results.trends.Trends``."""
    fingerprint: str | None = None
    """A hash of the training episodes and last weights, equal for bit-identical trials."""
    oversubscribed: bool = False
    resumed: bool = False
    exact: bool = True
    """False once a resume could not rebuild the exact state of an unbroken run."""
    inexact_reason: str | None = None


class Checkpoint(Record):
    file: FileName
    sha256: str
    env_steps: int


class Live(Record):
    """Names the files in which a running trial shows its rows since its last commit."""

    generation: tuple[int, ...]
    series: FileName


class Manifest(Record):
    """``trials/<id>/manifest.json``. It is written last, and only the files it names count."""

    status: Status = "pending"
    error: str | None = None
    summary: Summary = Summary()
    steps: int | None = None
    """The ``steps`` that the trial was last run for."""
    date: str | None = None
    """When it last reached its stop."""
    checkpoint: Checkpoint | None = None
    chunks: dict[Kind, list[FileName]] = {}
    """Records up to the checkpoint."""
    tail: dict[Kind, list[FileName]] = {}
    """Records after it, such as the final score. A trial that goes on drops them."""
    live: Live | None = None
    """Set while the trial trains. Its rows count only for as long as that writer lives."""
    policies: dict[str, FileName] = {}
    evaluation: dict[str, Any] | None = None
    """The evaluation settings behind the scores."""
    scoring: str | None = None
    """The scoring key of its evaluations, unless they were greedy and on the training env."""
    stops: dict[int, Summary] = {}
    """The summary at each number of env steps that the trial was told to stop at."""
    workers: int | None = None
    """The worker count behind its timings."""
    hosts: list[str] = []
    """The address of the learner's node, then that of each worker's."""

    def row_files(self, kind: Kind) -> list[str]:
        return [*self.chunks.get(kind, []), *self.tail.get(kind, [])]

    def files(self) -> set[str]:
        named = {name for part in (self.chunks, self.tail) for n in part.values() for name in n}
        return named | {
            *self.policies.values(),
            *([self.checkpoint.file] if self.checkpoint else []),
        }
