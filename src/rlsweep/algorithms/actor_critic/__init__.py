"""What SAC, TD3 and DDPG share: an actor, critics with slowly moving targets, and replay."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from rlsweep.algorithms.base import ReplayParams
from rlsweep.values import Number


class ActorCriticParams(ReplayParams):
    critics: ClassVar[int] = 2
    tau: Annotated[Number, Field(gt=0, le=1)]
    noise_correlation: Annotated[Number, Field(ge=0, lt=1)]

    @property
    def network_counts(self) -> tuple[int, int]:
        return 1 + self.critics, self.critics


def defaults(**params: Any) -> dict[str, Any]:
    shared = {
        "steps_per_round": 64,
        "minibatch_size": 256,
        "lr": 1e-3,
        "gamma": 0.99,
        "grad_clip": None,
        "hiddens": [64, 64],
        "activation": "relu",
        "normalize_observations": True,
        "observation_epsilon": 0.0,
        "normalize_rewards": True,
        "updates_per_step": 1.0,
        "buffer_size": 1_000_000,
        "learning_starts": 1000,
        "n_step": 3,
        "prioritized": False,
        "prioritized_beta": 1.0,
        "td_loss": "mse",
        "tau": 0.01,
        "noise_correlation": 0.0,
    }
    return {"num_envs": 16, "params": shared | params}
