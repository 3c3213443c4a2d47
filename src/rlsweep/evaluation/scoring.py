"""Plays evaluation episodes and reports their returns."""

import random
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rlsweep.envs.adapters.choice import vec_envs
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Record, Sampler, TimeStep, VecEnv
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream, generator, global_random_state_kept, seed_global_random_state
from rlsweep.evaluation.sides import Act, EachSide, NewActor, opening_moves
from rlsweep.networks.multi_policy import MultiPolicy
from rlsweep.networks.policy import Policy
from rlsweep.sampling.transitions import Actor

_OF_TRAINING = ("env_index", "terminated")


class Player(NamedTuple):
    name: str
    new_actor: NewActor
    quick_actor: NewActor | None = None
    """Plays alike while nothing draws from the global generators. The first episode in which
    something does is played again by ``new_actor``, which then plays the rest."""


def policy_player(policy: Policy, name: str = "policy", sample: bool | None = None) -> Player:
    """It plays as the policy was scored, unless ``sample`` says otherwise."""
    samples = not policy.greedy if sample is None else sample

    def actor(_rows: VecEnv, seed: int) -> Actor:
        return Actor(policy, generator(seed, Stream.ACTIONS) if samples else None, {})

    return Player(name, actor)


def random_player(resolved: ResolvedEnv) -> Player:
    def actor(_rows: VecEnv, seed: int) -> Act:
        rng = generator(seed, Stream.ACTIONS)
        return lambda step: resolved.padding.random_actions(rng, step.obs, step.agents)

    return Player("random", actor)


class TranscribedEnv(SeededEnv):
    """An env of which ``play`` keeps every time step, with the actions that led to it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.transcripts: dict[int, list[tuple[Any, TimeStep]]] = {}
        """By the index of the reset, for which the actions are None."""

    def run(self, sampler: Sampler, actor: Callable[[TimeStep], Any]) -> Iterator[TimeStep]:
        kept = self.transcripts[sampler.episode_index + 1] = []
        actions = None
        for step in sampler.run(lambda _: actions):  # noqa: B023
            kept.append((actions, step))
            yield step
            actions = actor(step)


def score(
    policy: Policy,
    env: SeededEnv,
    episodes: Iterable[int],
    after_step: Callable[[], None] | None = None,
    sample: bool = False,
    opponent: Player | None = None,
) -> list[Record]:
    """``play`` for a policy, whose actions are greedy unless ``sample``."""
    return play(policy_player(policy, sample=sample), env, episodes, after_step, opponent)


def match(policy: Policy, other: Policy, env: SeededEnv, episodes: Iterable[int]) -> list[Record]:
    """Games between two trained policies, from random openings where they would repeat one."""
    opening = opening_moves(env.resolved.facts)
    player, opponent = (_for_any_roles(each, env.resolved) for each in (policy, other))
    return play(player, env, episodes, None, opponent, opening)


def _for_any_roles(policy: Policy, resolved: ResolvedEnv) -> Player:
    """A sweep over ``roles`` may bring padded actions to an env that pads none."""
    player, codec = policy_player(policy), resolved.actions
    if not isinstance(policy, MultiPolicy) or len(resolved.roles) > 1:
        return player

    def actor(rows: VecEnv, seed: int) -> Act:
        padded = player.new_actor(rows, seed)
        return lambda step: [codec.internal(action) for action in padded(step)]

    return player._replace(new_actor=actor)


def play(
    player: Player,
    env: SeededEnv,
    episodes: Iterable[int],
    after_step: Callable[[], None] | None = None,
    opponent: Player | None = None,
    opening: int = 0,
) -> list[Record]:
    """A row for each episode index: its return, its length and the recorded info.

    An episode depends on its index alone, so the indexes may be split over processes in any way.
    In an endless env, episode n is the nth to begin, since the first to end would be short.
    In a game the player takes each side in turn, against ``opponent`` or else random play.
    ``after_step`` is called after each reset and each step.
    """
    [rows], indexes = vec_envs([env]), list(episodes)
    quick_actor, game = player.quick_actor, None
    if env.resolved.facts.competitive:
        other = opponent or random_player(env.resolved)
        rows = game = EachSide(rows, env, other.name, other.new_actor, opening)
    seed_of = game.seed if game else env.seed

    def play_from(index: int, wanted: set[int]) -> dict[int, Record]:
        nonlocal quick_actor
        if quick_actor:
            found = play_with(quick_actor, index, wanted)
            if not _has_drawn(seed_of(index)):
                return found
            quick_actor = None
        return play_with(player.new_actor, index, wanted)

    def play_with(make: NewActor, index: int, wanted: set[int]) -> dict[int, Record]:
        # This makes scores repeatable even for an env that draws from the global generators.
        seed_global_random_state(seed := seed_of(index))
        actor = game.seat(make, index) if game else make(rows, seed)
        found: dict[int, Record] = {}
        trajectory = 0  # Equal returns do not prove that two episodes were the same.
        sampler = Sampler(rows, index)
        steps = env.run(sampler, actor) if isinstance(env, TranscribedEnv) else sampler.run(actor)
        for step in steps:
            trajectory = zlib.crc32(step.obs.data, trajectory)
            if after_step:
                after_step()
            for end in step.ends:
                if end.record is not None:
                    n = int(step.ids[end.row]) if rows.endless else 0
                    kept = {k: v for k, v in end.record.items() if k not in _OF_TRAINING}
                    kept |= game.figures(kept) if game else {}
                    found.setdefault(n, {"trajectory": trajectory + n} | kept)
            if step.over or (found and wanted <= found.keys()):
                break
        return found

    with global_random_state_kept():
        found = play_from(0, set(indexes)) if rows.endless else {}
        # One that never began, because those before it were cut, gets a reset of its own too.
        return [found.get(n) or play_from(n, {0})[0] for n in indexes]


def _has_drawn(seed: int) -> bool:
    """Whether either global generator has been used since it was given this seed."""
    drawn = random.random(), np.random.random()
    seed_global_random_state(seed)
    return drawn != (random.random(), np.random.random())
