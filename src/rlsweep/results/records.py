"""The JSON documents of a results folder. docs/results.md describes the layout."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1

Status = Literal["pending", "running", "finished", "interrupted", "pruned", "failed"]
Kind = Literal["episodes", "iterations", "evaluations"]
KINDS: tuple[Kind, ...] = ("episodes", "iterations", "evaluations")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class VariantRecord(Record):
    """One combination of settings. The batch figures are the real ones, after scaling."""

    name: str
    group: str | None = None
    swept: dict[str, Any] = {}
    """The value of each dotted key that a grid or a search varies."""
    settings: dict[str, Any] = {}
    """The variant as an experiment file would state it, with every default filled in."""
    env: str
    """A label that differs whenever the task does: the env, its options or its wrappers."""
    env_key: str
    """The env's entry in ``SweepRecord.envs``."""
    algorithm: str
    engine: str = "fast"
    workers: int
    num_envs: int
    steps: int
    steps_per_round: int
    minibatch_size: int
    gradient_steps_per_round: float
    target_return: float | None = None
    phase: Literal["sweep", "search", "confirm"] = "sweep"


class TrialRecord(Record):
    id: str
    variant: str
    seed: int


class EarlierTrial(Record):
    """A stored trial that the experiment no longer asks for."""

    id: str
    variant: VariantRecord
    seed: int


class EnvRecord(Record):
    recipe: dict[str, Any]
    sources: list[str]
    """Paths below ``source/<env key>/``."""
    random_return: float | None = None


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
    experiment: str = ""
    """The experiment file's text."""
    variants: list[VariantRecord] = []
    trials: list[TrialRecord] = []
    earlier: list[EarlierTrial] = []
    envs: dict[str, EnvRecord] = {}
    runs: list[RunRecord] = []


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
    train_return: float | None = None
    auc: float | None = None
    target_return: float | None = None
    steps_to_target: int | None = None
    time_to_target_s: float | None = None
    gradient_steps_to_target: int | None = None
    success_rate: float | None = None
    cut_rate: float | None = None
    """The share of the final episodes that rlsweep cut off, because they did not end."""
    outcomes: dict[str, float] = {}
    """The share of the final episodes that ended in each way."""
    final_info: dict[str, float] = {}
    """The mean of each numeric ``record_info`` key over the final episodes."""
    fingerprint: str | None = None
    """A hash of the training episodes and last weights, equal for bit-identical trials."""
    oversubscribed: bool = False
    resumed: bool = False
    exact: bool = True
    """False once a resume could not rebuild the exact state of an unbroken run."""


class Checkpoint(Record):
    file: str
    sha256: str
    env_steps: int


class Manifest(Record):
    """``trials/<id>/manifest.json``. It is written last, and only the files it names count."""

    status: Status = "pending"
    error: str | None = None
    summary: Summary = Summary()
    steps: int | None = None
    """The ``steps`` that the trial was last run for."""
    checkpoint: Checkpoint | None = None
    chunks: dict[Kind, list[str]] = {}
    """Records up to the checkpoint."""
    tail: dict[Kind, list[str]] = {}
    """Records after it, such as the final score. A trial that goes on drops them."""
    policies: dict[str, str] = {}
    evaluation: dict[str, Any] | None = None
    """The evaluation settings behind the scores."""
    stops: dict[int, Summary] = {}
    """The summary at each number of env steps that the trial was told to stop at."""
    hosts: list[str] = []
    """The address of the learner's node, then that of each worker's."""

    def files(self) -> set[str]:
        named = {name for part in (self.chunks, self.tail) for n in part.values() for name in n}
        return named | {
            *self.policies.values(),
            *([self.checkpoint.file] if self.checkpoint else []),
        }


class Candidate(Record):
    number: int
    variant: str | None
    """None for a candidate whose settings were invalid."""
    settings: dict[str, Any]
    status: Literal["running", "finished", "pruned", "failed", "invalid"]
    env_steps: int = 0
    """The steps a seed at which ``score`` was taken."""
    score: float | None = None
    """The objective, averaged over the search's seeds."""
    error: str | None = None


class Finalist(Record):
    """A variant that is run again on fresh seeds. ``candidate`` is None for the baseline."""

    variant: str
    candidate: int | None
    settings: dict[str, Any]


class SearchRecord(Record):
    """``search.json``: the course of a hyperparameter search."""

    method: str
    objective: Literal["final_return", "auc", "steps_to_target", "time_to_target_s"]
    """A column of the trials. The two that count up to the target are minimised."""
    space: dict[str, dict[str, Any]]
    """For each dotted key, its range as written, such as ``{"log_uniform": [1e-5, 0.01]}``."""
    rungs: list[int]
    candidates: list[Candidate] = []
    finalists: list[Finalist] = []
    winner: str | None = None
    """The candidate's variant with the best confirmed score, once all are confirmed."""
    importance: dict[str, float] = {}
