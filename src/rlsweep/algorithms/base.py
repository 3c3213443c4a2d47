"""What an algorithm declares, and what it is given to learn."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.values import Listed, Model, Number, Positive, Schedule, Word, levels

Share = Annotated[Number, Field(ge=0, le=1)]


class BatchError(ValueError):
    """Settings that do not fit together. Its arguments: the cause, the remedy, and the keys."""


def above_zero(setting: Any) -> Any:
    if max(levels(setting)) == 0:
        raise ValueError(
            "is 0, so nothing would be learned.\nGive a value above 0, such as the default."
        )
    return setting


@dataclass(frozen=True)
class Batch:
    """The totals after ``batch_scaling``, with the round a whole number of steps an env."""

    num_envs: int
    steps_per_round: int
    minibatch_size: int
    gradient_steps_per_round: Fraction

    @property
    def steps_per_env(self) -> int:
        return self.steps_per_round // self.num_envs

    def split_by_worker(self, workers: int, block: int = 1) -> list[range]:
        """Each sampling process's env indexes, in whole blocks. The first get any extra."""
        workers = max(1, workers)
        size, extra = divmod(-(-self.num_envs // block), workers)
        edges = [min(self.num_envs, (n * size + min(n, extra)) * block) for n in range(workers + 1)]
        return [range(edges[n], edges[n + 1]) for n in range(workers)]

    def updates_due(self, env_steps: int, learning_starts: int) -> int:
        """The gradient steps so far. Counting from the total lets no rounding add up."""
        rate, steps = self.gradient_steps_per_round, max(0, env_steps - learning_starts)
        return steps * rate.numerator // (rate.denominator * self.steps_per_round)


class Params(Model):
    """A key means the same maths for every algorithm that has it, and on both engines."""

    steps_per_round: Annotated[Positive, Field(le=100_000_000)]
    minibatch_size: Positive
    lr: Annotated[Schedule, AfterValidator(above_zero)]
    gamma: Share
    grad_clip: Annotated[Number, Field(gt=0)] | None
    hiddens: Annotated[tuple[Annotated[Positive, Field(le=16_384)], ...], Listed]
    activation: Annotated[Literal["tanh", "relu", "elu", "silu"], Word]
    normalize_observations: bool
    observation_epsilon: Annotated[Number, Field(ge=0)]
    normalize_rewards: bool

    def batch(self, num_envs: int, steps: int, scale: int) -> Batch:
        """For a round of ``steps``, both then multiplied by ``scale`` workers."""
        raise NotImplementedError

    def fitted(self, written: Any) -> "Params":
        """With defaults adjusted to the keys that the user has ``written``."""
        return self


@dataclass(frozen=True)
class Algorithm:
    params: type[Params]
    defaults: dict[str, Any]
    """A results folder stores those that it began with, so a change spares existing sweeps."""
    actions: tuple[str, ...]
    """The kinds of ActionCodec that it takes."""
    agent: str
    """``module:Class`` of its Agent, which is imported only to train."""
    needs_bounds: bool = False
    """Whether its actions come out of a tanh, which cannot cover an unbounded Box."""


@dataclass(frozen=True)
class Task:
    """All that an Agent, its Learner and its RLModule are built from."""

    params: Any
    batch: Batch
    observations: ObservationCodec
    actions: ActionCodec
    seed: int
    gpus: float = 0.0
    force_autograd: bool = False
    rllib: dict[str, Any] = field(default_factory=dict)
    is_stock: bool = False

    @property
    def autograd(self) -> bool:
        """Whether the gradient step is torch's. Plain MLPs on a CPU take the NumPy one."""
        is_plain = not (self.observations.cameras or getattr(self.params, "lstm_size", None))
        return bool(self.force_autograd or self.is_stock or self.gpus or not is_plain)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Task":
        # RLlib copies its configs many times over.
        return self
