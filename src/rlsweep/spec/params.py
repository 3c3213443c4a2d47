"""``params``: what is learned. A key means the same maths on both engines."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rlsweep.values import Count, Listed, Model, Number, Points, Positive, Schedule, Word

Share = Annotated[Number, Field(ge=0, le=1)]


def _levels(setting: float | Points) -> list[float]:
    return [level for _, level in setting] if isinstance(setting, tuple) else [setting]


def _learns(setting: float | Points) -> float | Points:
    if max(_levels(setting)) == 0:
        raise ValueError("is 0, so nothing would be learned.\nTry 3e-4.")
    return setting


def _probability(setting: float | Points) -> float | Points:
    if max(_levels(setting)) > 1:
        raise ValueError("is a probability, so it cannot be over 1.\nGive values from 0 to 1.")
    return setting


class Params(Model):
    steps_per_round: Annotated[Positive, Field(le=100_000_000)]
    minibatch_size: Positive
    lr: Annotated[Schedule, AfterValidator(_learns)]
    gamma: Share
    grad_clip: Annotated[Number, Field(gt=0)] | None
    hiddens: Annotated[tuple[Annotated[Positive, Field(le=16_384)], ...], Listed]
    activation: Annotated[Literal["tanh", "relu"], Word]
    normalize_observations: bool


class PPOParams(Params):
    num_epochs: Positive
    gae_lambda: Share
    clip_param: Annotated[Number, Field(gt=0)]
    entropy_coeff: Schedule
    vf_loss_coeff: Annotated[Number, Field(ge=0)]
    normalize_rewards: bool


class DQNParams(Params):
    updates_per_step: Annotated[Number, Field(gt=0)]
    buffer_size: Positive
    learning_starts: Annotated[Count, Field(ge=0)]
    target_update_steps: Positive
    epsilon: Annotated[Schedule, AfterValidator(_probability)]
    double_q: bool
    dueling: bool
    n_step: Annotated[Positive, Field(le=1000)]
    prioritized: bool


PARAMS: dict[str, type[PPOParams] | type[DQNParams]] = {"ppo": PPOParams, "dqn": DQNParams}
