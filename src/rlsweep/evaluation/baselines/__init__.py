"""Players that are scored and not trained. Each pickles plainly, with its code or its weights."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import ClassVar

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Record
from rlsweep.errors import InputError
from rlsweep.evaluation.scoring import Player, play, policy_player, random_player
from rlsweep.networks.policy_file import read_policy, with_stored_code
from rlsweep.planning.spaces import space_difference


@dataclass(frozen=True)
class Baseline(ABC):
    name: str
    source: str
    """What the user named, as text."""
    place: str
    identity: str
    """Changes with whatever decides its actions, but not with its name or where its files lie."""
    kind: ClassVar[str]
    is_trained: ClassVar[bool] = False

    @abstractmethod
    def playing(self, env: SeededEnv, timeout_s: float | None) -> AbstractContextManager[Player]:
        """Its own faults are InputErrors. ``timeout_s`` limits one call of the user's code."""

    def score(
        self, env: SeededEnv, episodes: Iterable[int], timeout_s: float | None = None
    ) -> list[Record]:
        """The rows that an agent gets from ``score``."""
        with self.playing(env, timeout_s) as player:
            return play(player, env, episodes)

    def fault(self, cause: str, remedy: str) -> InputError:
        return InputError(self.place, f"the baseline {self.name} {cause}", remedy)


@dataclass(frozen=True)
class RandomBaseline(Baseline):
    kind = "random"

    def playing(self, env: SeededEnv, timeout_s: float | None) -> AbstractContextManager[Player]:
        return nullcontext(random_player(env.resolved))


@dataclass(frozen=True)
class PolicyBaseline(Baseline):
    data: bytes = field(repr=False)
    """A policy file of ours."""
    kind, is_trained = "policy", True

    def playing(self, env: SeededEnv, timeout_s: float | None) -> AbstractContextManager[Player]:
        # Whatever loaded it has required trust in any code that it holds.
        policy = with_stored_code(read_policy(self.data, self.place), self.place)
        found = space_difference(policy, env.resolved, "there", "here")
        if not found and policy.observations.mask_size != env.resolved.observations.mask_size:
            where = "there" if policy.observations.mask_size else "here"
            found = f"there is an action mask only {where}"
        if found:
            remedy = "Name a policy that was trained with the same spaces and wrappers."
            raise self.fault(f"({self.source}) does not fit this env: {found}.", remedy)
        return nullcontext(policy_player(policy, self.name))


RANDOM = RandomBaseline("random", "random", "baselines", "random")
