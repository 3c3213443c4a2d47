"""Deriving a variant's algorithm and defaults from its task, or taking those of a folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rlsweep.algorithms.base import Derived, TaskFacts
from rlsweep.algorithms.registry import ALGORITHMS, AUTO, choose_algorithm
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import RandomPlay
from rlsweep.errors import InputError
from rlsweep.planning.engines import can_be_stock
from rlsweep.planning.games import evaluation_defaults, self_play_defaults
from rlsweep.planning.trials import task_of
from rlsweep.spec.derived import Derivation
from rlsweep.spec.experiment import Variant
from rlsweep.spec.trial import digest

# A budget is the only sign of what a step costs that is the same on any machine.
_MOST_RANDOM_STEPS, _BUDGET_PER_RANDOM_STEP = 1000, 20
_MOST_BUDGET_RATIO = 4
_CLONE_KL = 0.02

Values = dict[str, Derived]
Play = Callable[[Variant, ResolvedEnv, int], RandomPlay]


@dataclass
class Deriver:
    """It gathers what it derives, for the folder to keep."""

    play: Play
    stored: Sequence[Derivation] = ()
    derives_settings: bool = True
    """False in a folder that began before any were derived."""
    _used: dict[tuple[Any, ...], Derivation] = field(default_factory=dict)
    _plays: dict[tuple[str, int], RandomPlay] = field(default_factory=dict)

    def for_folder(self, stored: Sequence[Derivation], derives_settings: bool) -> "Deriver":
        return Deriver(self.play, stored, derives_settings, _plays=self._plays)

    @property
    def derivations(self) -> list[Derivation]:
        used = list(self._used.values())
        return [*(kept for kept in self.stored if kept not in used), *used]

    def derived(
        self, variant: Variant, env: ResolvedEnv, start: Mapping[str, Any] | None
    ) -> tuple[Values, Values]:
        """By dotted key: what the variant gets, and what it would get in a new folder.

        ``start`` has the settings behind ``start_from``.
        """
        _require_goals(variant, env)
        is_stock = variant.settings.engine == "stock" or bool(variant.settings.rllib)
        goals = None if is_stock else env.goals
        sides = {"sides": env.facts.sides} if env.facts.competitive else {}
        task, steps = digest(task_of(variant.settings, env.facts) | sides), variant.settings.steps
        random_steps = _random_steps(steps)

        def play() -> RandomPlay:
            if (key := (task, random_steps)) not in self._plays:
                alike = (d for d in self.stored if (d.task, _random_steps(d.steps)) == key)
                found = next((kept.play for kept in alike if kept.play), None)
                self._plays[key] = found or self.play(variant, env, random_steps)
            return self._plays[key]

        def keep(name: str, today: Values, able: Sequence[str] = ()) -> Values:
            played = self._plays.get((task, random_steps))
            kind = (
                env.facts.kind,
                *["cameras"] * bool(env.observations.cameras),
                *["goals"] * bool(goals),
            )
            among = " ".join([*able, *kind]) if able else ""
            new = Derivation(task, name, variant.group, steps, today, played, among=among)
            if kept := self._kept(new, "steps" in variant.swept, able):
                new = replace(new, values=kept.values, derived_for=kept.derived_for or kept.steps)
            self._used[task, name, variant.group, steps, among] = new
            return new.values

        facts = TaskFacts(
            steps,
            env.observations,
            env.actions,
            env.facts.kind,
            env.time_limit,
            play,
            env.goals,
            env.facts.competitive,
            env.facts.perfect_information,
        )
        name, choice, choice_today = variant.settings.algorithm, Values(), Values()
        if variant.algorithm_options and start:
            choice = choice_today = {"algorithm": Derived(start["algorithm"], "as in start_from")}
        elif variant.algorithm_options:
            able = _able(variant, env)
            choice_today = {"algorithm": choose_algorithm(replace(facts, goals=goals), able)}
            choice = keep(AUTO, choice_today, able)
        name = choice["algorithm"].value if choice else name
        today = ALGORITHMS[name].derive(facts)
        if env.facts.competitive:
            today = self_play_defaults(steps) | today | evaluation_defaults(env.facts, play())
        values = keep(name, today if self.derives_settings else {})
        if variant.settings.evaluation is None:
            values = {key: d for key, d in values.items() if not key.startswith("evaluation.")}
        if variant.settings.demonstrations and "target_kl" in ALGORITHMS[name].params.model_fields:
            limit = {"params.target_kl": Derived(_CLONE_KL, "one large update can undo a clone")}
            values, today = values | limit, today | limit
        return choice | _as_started(values, start), choice_today | _as_started(today, start)

    def _kept(self, new: Derivation, sweeps_steps: bool, able: Sequence[str]) -> Derivation | None:
        """One for a budget near it will do, so that raising ``steps`` continues the trials."""
        found = [
            kept
            for kept in reversed(self.stored)
            if (kept.task, kept.algorithm) == (new.task, new.algorithm)
            and (kept.steps == new.steps or (_is_near(kept, new.steps) and not sweeps_steps))
            and (not able or kept.values["algorithm"].value in able)
        ]

        def likeness(kept: Derivation) -> tuple[bool, ...]:
            return kept.among == new.among, kept.group == new.group, kept.steps == new.steps

        return max(found, key=likeness, default=None)


def _require_goals(variant: Variant, env: ResolvedEnv) -> None:
    wanted = variant.is_written("params.hindsight") and variant.settings.params.relabels
    if wanted and (env.goals is None or env.goals.problem):
        needs = "achieved_goal and desired_goal in a Dict observation, and a compute_reward method"
        why = env.goals.problem if env.goals else f"that needs {needs}"
        cause = f"{env.facts.name} cannot be replayed with hindsight, since {why}."
        remedy = "Change the env, or remove params.hindsight."
        raise InputError(variant.place("params.hindsight"), cause, remedy)


def _is_near(kept: Derivation, steps: int) -> bool:
    """A short trial run's schedules would spoil the real run, and its steps would save little."""
    first = kept.derived_for or kept.steps
    return max(first, steps) <= _MOST_BUDGET_RATIO * min(first, steps)


def _random_steps(budget: int) -> int:
    return min(_MOST_RANDOM_STEPS, budget // _BUDGET_PER_RANDOM_STEP)


def _able(variant: Variant, env: ResolvedEnv) -> list[str]:
    """If none can train it, the error of the one that has its settings says why."""
    options, actions = variant.algorithm_options, [role.actions for role in env.padding.roles]
    able = [
        name
        for name in options
        if all(codec.kind in ALGORITHMS[name].actions for codec in actions)
        and (all(codec.is_bounded for codec in actions) or not ALGORITHMS[name].needs_bounds)
        and can_be_stock(name, variant.settings)
    ]
    return able or [options[0]]


def _as_started(values: Values, start: Mapping[str, Any] | None) -> Values:
    if not (start and values):
        return values
    started = Values()
    if "gamma" in start["params"]:  # A saved zip has no settings.
        started["params.gamma"] = Derived(start["params"]["gamma"], "as in start_from")
    if lr := values.get("params.lr"):
        reason = "half a new policy's first rate adapts a stored one without undoing it"
        started["params.lr"] = Derived(lr.value[0][1] / 2, reason)
    return values | started
