"""Whether a variant trains by self-play, and what an env with several roles cannot have."""

import math
from dataclasses import replace

from rlsweep.algorithms.base import Derived
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvFacts, RandomPlay
from rlsweep.errors import InputError
from rlsweep.spec.curriculum import Lessons
from rlsweep.spec.experiment import Variant
from rlsweep.spec.self_play import SelfPlay
from rlsweep.spec.settings import Evaluation

_SECTION = "self_play."
_SNAPSHOTS = 20
# By the most moves of all agents in a game: how many games are played periodically, and at the end.
_GAMES = {30: (20, 400), 150: (10, 100)}


def self_play_defaults(steps: int) -> dict[str, Derived]:
    """An algorithm's ``derive`` may give others under the same keys."""
    usual = SelfPlay()
    return {
        "self_play.latest_share": Derived(
            usual.latest_share, "the agents compete, and the latest policy is the hardest opponent"
        ),
        "self_play.pool_size": Derived(
            usual.pool_size, "a policy should go on beating its past selves"
        ),
        "self_play.snapshot_every": Derived(
            max(1, steps // _SNAPSHOTS), f"{steps:,} steps then make {_SNAPSHOTS} past policies"
        ),
    }


def evaluation_defaults(facts: EnvFacts, play: RandomPlay) -> dict[str, Derived]:
    """A game gives only a win or a loss, so it takes many to measure a win rate."""
    moves = (play.episode_length or math.inf) * len(facts.agents)
    for most, (periodic, final) in _GAMES.items():
        if moves <= most:
            reason = f"a game of about {moves} moves is quick to play, and says little alone"
            found = {"evaluation.final_episodes": Derived(final, reason)}
            if periodic != Evaluation().episodes:
                found["evaluation.episodes"] = Derived(periodic, "the rating needs many games too")
            return found
    return {}


def with_self_play(variant: Variant, facts: EnvFacts) -> Variant:
    """With its ``self_play`` as False or as every one of its values."""
    given, derived = variant.settings.self_play, variant.derived
    chosen: SelfPlay | bool = False
    if given is False or (given == "auto" and not facts.competitive):
        derived = {key: d for key, d in derived.items() if not key.startswith(_SECTION)}
    else:
        _require_game(variant, facts)
        own = {k.removeprefix(_SECTION): d.value for k, d in derived.items() if _SECTION in k}
        written = given.model_dump(exclude_unset=True) if isinstance(given, SelfPlay) else {}
        chosen = SelfPlay.model_validate(own | written)
    settings = variant.settings.model_copy(update={"self_play": chosen})
    return replace(variant, settings=settings, derived=derived)


def require_one_role_for_demonstrations(variant: Variant, env: ResolvedEnv) -> None:
    if variant.settings.demonstrations and len(env.roles) > 1:
        names = ", ".join(role.name for role in env.roles)
        raise InputError(
            variant.place("demonstrations"),
            f"demonstrations teach one policy, but {env.facts.name} has one for each of {names}.",
            "Remove demonstrations, or set `roles: shared` if the agents have the same spaces.",
        )


def _require_game(variant: Variant, facts: EnvFacts) -> None:
    if not facts.competitive:
        why = "in random play, no agent of {} gained what another lost"
        raise InputError(
            variant.place("self_play"),
            "self-play needs agents that compete, but "
            f"{(why if len(facts.agents) > 1 else '{} lists no agents').format(facts.name)}.",
            "Remove self_play, or say who competes: `sides: separate`, or `sides: [[a, b], [c]]`.",
        )
    if isinstance(variant.settings.curriculum, Lessons):
        raise InputError(
            variant.place("curriculum"),
            "lessons move on by the training score, which self-play keeps level however well "
            "the policy plays.",
            "Give each attribute a schedule, such as `size: [[0, 3], [50%, 5]]`.",
        )
