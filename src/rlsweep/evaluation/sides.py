"""A game as it is scored: each deal is played once from each side.

Episode n is deal ``n // sides``, whose seed the env gets, played on side ``n % sides``. So neither
the luck of the cards nor the first move favours a player.
"""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from rlsweep.envs.adapters.opponents import Match, OpponentEnv, side_name
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Record, TimeStep, VecEnv
from rlsweep.envs.request import EnvFacts
from rlsweep.envs.seeds import Stream, generator
from rlsweep.networks.policy import Policy

Act = Callable[[TimeStep], Any]
NewActor = Callable[[VecEnv, int], Act]
"""Makes the Sampler's policy for one episode, from the env that it sees and a seed."""


class EachSide(OpponentEnv):
    """``opening`` is how many first moves are random, in every deal but the first."""

    def __init__(
        self, game: VecEnv, env: SeededEnv, opponent: str, new_actor: NewActor, opening: int
    ) -> None:
        super().__init__(game, env.resolved.facts, lambda _: self._next)
        self._env, self._opponent, self._new_actor = env, opponent, new_actor
        self._opening, self._sides = opening, env.resolved.facts.sides

    def seed(self, episode_index: int) -> int:
        return self._env.seed(episode_index // len(self._sides))

    def seat(self, new_actor: NewActor, episode_index: int) -> Act:
        """Makes both players' actors for the next reset, and returns the one that is shown."""
        (deal, side), seed = divmod(episode_index, len(self._sides)), self.seed(episode_index)
        ours, theirs = generator(seed, Stream.ACTIONS, side).integers(2**31, size=2).tolist()
        self._moves = self._opening if deal else 0
        self._rng = generator(seed, Stream.ACTIONS, len(self._sides))
        opponent = self._opened(self._new_actor(self.game, theirs))
        self._next = Match(self._sides[side], self._opponent, opponent)
        return self._opened(new_actor(self, ours))

    def reset(self, episode_index: int) -> TimeStep:
        return super().reset(episode_index // len(self._sides))

    def figures(self, record: Record) -> Record:
        """``margin`` is by how much the side's return beat the mean of the other sides'."""
        others = [
            fmean(record.get(f"return.{agent}", 0.0) for agent in side)
            for side in self._sides
            if side_name(side) != record["side"]
        ]
        margin = record["episode_return"] - fmean(others)
        return {"margin": margin} | ({"opening": self._moves} if self._opening else {})

    def _opened(self, actor: Act) -> Act:
        def act(step: TimeStep) -> Any:
            actions = actor(step)  # A policy with memory must see every turn.
            if self._env.episode_length >= self._moves:
                return actions
            return self._env.resolved.padding.random_actions(self._rng, step.obs, step.agents)

        return act if self._moves else actor


def opening_moves(facts: EnvFacts) -> int:
    """Two policies would repeat one game, unless each side's first move is made for it."""
    return len(facts.sides) if facts.perfect_information and not facts.chance else 0


def is_mixed_strategy(policy: Policy, facts: EnvFacts) -> bool:
    """With perfect information there is a best move. Otherwise a fixed one can be exploited."""
    return facts.competitive and policy.has_log_probs and not facts.perfect_information
