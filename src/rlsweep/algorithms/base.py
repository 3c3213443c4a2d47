"""What an algorithm declares, and what it is given to learn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field

from rlsweep.envs.goals import GoalFacts
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import RandomPlay
from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.envs.user_code import UserNetwork
from rlsweep.values import Count, Listed, Model, Number, Positive, Schedule, Word, levels

Share = Annotated[Number, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, strict=True)]


class DivergedError(ArithmeticError):
    """A loss or its gradient is no longer a finite number."""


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

    @property
    def memory_size(self) -> int:
        """The units of the policy's LSTM."""
        return 0

    @property
    def replay_size(self) -> int:
        """The steps that a replay buffer holds."""
        return 0

    @property
    def relabels(self) -> bool:
        """Whether steps are replayed with other goals than their own."""
        return False

    @property
    def warmup_steps(self) -> int:
        """The env steps before the first gradient step."""
        return 0

    @property
    def network_counts(self) -> tuple[int, int]:
        """How many networks are trained, and how many target networks follow them."""
        raise NotImplementedError


class ReplayParams(Params):
    """Of every algorithm that learns from a replay buffer."""

    updates_per_step: Annotated[Number, Field(gt=0)]
    buffer_size: Positive
    learning_starts: Annotated[Count, Field(ge=0)]
    n_step: Annotated[Positive, Field(le=1000)]
    prioritized: bool
    prioritized_beta: Share
    td_loss: Annotated[Literal["mse", "huber"], Word]
    hindsight: bool

    def batch(self, num_envs: int, steps: int, scale: int) -> Batch:
        if max(self.minibatch_size, steps * scale) > self.buffer_size:
            raise BatchError(
                f"params.buffer_size is {self.buffer_size}, too small for a minibatch of "
                f"{self.minibatch_size} and a round of {steps * scale} steps.",
                "Raise it above both.",
                ("buffer_size", "minibatch_size", "steps_per_round"),
            )
        updates = Fraction(str(self.updates_per_step)) * steps
        return Batch(num_envs * scale, steps * scale, self.minibatch_size, updates)

    @property
    def replay_size(self) -> int:
        return self.buffer_size

    @property
    def relabels(self) -> bool:
        return self.hindsight

    @property
    def warmup_steps(self) -> int:
        return self.learning_starts


def original_replay_params(td_loss: str) -> dict[str, Any]:
    shared = {"observation_epsilon": 1e-8, "prioritized_beta": 0.4, "normalize_rewards": False}
    return shared | {"td_loss": td_loss, "hindsight": False}


@dataclass(frozen=True)
class Stock:
    """How the stock engine trains an algorithm that RLlib has whole."""

    engine: str
    """``module:Class`` of its StockEngine."""
    rllib_settings: dict[str, Any]
    """The type of each key of its own that ``rllib`` may have."""
    lacks: tuple[str, ...] = ()
    """Keys of ``params`` that only the fast engine heeds."""


@dataclass(frozen=True)
class TaskFacts:
    """All that a default may follow from. It has no name and no timing."""

    steps: int
    observations: ObservationCodec
    actions: ActionCodec
    kind: Literal["single", "vector", "many_agents"]
    time_limit: int | None
    """None also for an env that counts its own steps."""
    random_play: Callable[[], RandomPlay]
    """The first call plays the env, which takes a while if the env is slow."""
    goals: GoalFacts | None = None
    """Of a goal env."""
    competitive: bool = False
    perfect_information: bool = False
    """Of a game: whether whoever moves can tell all that the others have seen and done."""


class Derived(NamedTuple):
    value: Any
    """As an experiment file would have it. A schedule counts env steps, not percent."""
    reason: str
    """It follows "since"."""


def _nothing(task: TaskFacts) -> dict[str, Derived]:
    return {}


@dataclass(frozen=True)
class Algorithm:
    params: type[Params]
    defaults: dict[str, Any]
    """A results folder stores those that it began with, so a change spares existing sweeps."""
    actions: tuple[str, ...]
    """The kinds of ActionCodec that it takes."""
    agent: str
    """``module:Class`` of its Agent, which is imported only to train."""
    derive: Callable[[TaskFacts], dict[str, Derived]] = _nothing
    """Better defaults for one task, under ``num_envs`` or ``params.KEY``. A folder keeps them."""
    needs_bounds: bool = False
    """Whether its actions come out of a tanh, which cannot cover an unbounded Box."""
    stochastic: bool = False
    """Whether it learns a distribution over actions, and does not just add noise to one."""
    soft_values: bool = False
    """Whether its values hold an entropy bonus, so that returns do not bound them."""
    stock: Stock | None = None
    original_params: dict[str, Any] = field(default_factory=dict)
    """For each key that a release added, the value that does what was done before it."""
    initial_weights: dict[str, str] = field(default_factory=dict)
    """Keys that only say where a learned weight begins, and the name of that weight."""

    @property
    def off_policy(self) -> bool:
        return issubclass(self.params, ReplayParams)

    @property
    def updates_key(self) -> str:
        """The setting that says how many gradient steps an env step brings."""
        return "params.updates_per_step" if self.off_policy else "params.num_epochs"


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
    network: UserNetwork | None = None
    """The user's own, which gives the features that the heads read."""
    env: ResolvedEnv | None = None
    """For an agent that needs a copy of its own."""

    @property
    def autograd(self) -> bool:
        """Whether the heads' gradient step is torch's. On a CPU, plain MLPs can take NumPy's."""
        has_convolutions = self.observations.cameras and not self.network
        is_plain = not (has_convolutions or self.params.memory_size)
        return bool(self.force_autograd or self.is_stock or self.gpus or not is_plain)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Task":
        # RLlib copies its configs many times over.
        return self
