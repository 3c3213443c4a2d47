"""Plays a function from the env's own observation to its own action, through the Sampler."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rlsweep.envs.adapters.env_adapter import spaces_of
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import TimeStep, VecEnv
from rlsweep.envs.faults import Hang, env_line, is_env_fault, one_line, return_line
from rlsweep.envs.seeds import Stream, generator, global_random_state_kept, seed_global_random_state
from rlsweep.envs.spaces.actions import ActionCodec, EnvAction
from rlsweep.envs.user_code import UserCode
from rlsweep.envs.watchdog import Watch
from rlsweep.errors import InputError
from rlsweep.evaluation.baselines import Baseline
from rlsweep.evaluation.baselines.actions import IllegalActionError, legal_action
from rlsweep.evaluation.baselines.copies import OwnRandomState, copier, reseed_attributes
from rlsweep.evaluation.baselines.own_env import OwnEnv, beneath_wrappers
from rlsweep.evaluation.scoring import Player

_MASKS = ("mask", "action_mask", "action_masks")
_AT_START = ("agent", "rng", "observation_space", "action_space")
_AT_STEP = ("info", *_MASKS, *_AT_START)


@dataclass(frozen=True)
class FunctionBaseline(Baseline):
    code: UserCode
    kind = "function"

    @contextmanager
    def playing(self, env: SeededEnv, timeout_s: float | None) -> Iterator[Player]:
        watch = Watch(timeout_s)
        with ExitStack() as stack:
            stack.callback(watch.stop)
            stack.enter_context(global_random_state_kept())
            seed_global_random_state(0)  # For what its module draws as it is imported.
            try:
                new = copier(stack.enter_context(self.code.imported(env.resolved.snapshot)))
            except Exception as error:
                remedy = f"Mend {env_line(error) or self.source}."
                raise self.fault(f"could not be loaded: {one_line(error)}", remedy) from error
            own = stack.enter_context(beneath_wrappers(env.env))
            yield rule_player(self, new, env, own, watch, self.code.working_dir())


def rule_player(
    baseline: Baseline,
    new: Callable[[], Any],
    env: SeededEnv,
    own: OwnEnv,
    watch: Watch,
    working_dir: AbstractContextManager[Any],
) -> Player:
    """``new`` makes each agent its own rule. ``watch`` and ``working_dir`` are for its calls."""
    actor = partial(_RuleActor, baseline, new, env, own, watch, working_dir)
    # Swapping the global generators at each step costs several times as much as all else.
    return Player(baseline.name, partial(actor, swaps=True), partial(actor, swaps=False))


class _RuleActor:
    """One episode of a rule, as a policy for the Sampler."""

    def __init__(
        self,
        baseline: Baseline,
        new: Callable[[], Any],
        env: SeededEnv,
        own: OwnEnv,
        watch: Watch,
        working_dir: AbstractContextManager[Any],
        rows: VecEnv,
        seed: int,
        swaps: bool,
    ) -> None:
        self._baseline, self._new, self._env, self._rows = baseline, new, env, rows
        self._own, self._watch, self._working_dir = own, watch, working_dir
        self._padding = padding = env.resolved.padding
        self._codecs = [role.actions for role in padding.roles]
        if len(padding.roles) == 1:
            self._codecs = [ActionCodec.from_space(own.action_space)]
        self._all_legal = [np.ones(sum(codec.sizes), bool) for codec in self._codecs]
        self._rng = generator(seed, Stream.ACTIONS)
        self._rules: dict[int, tuple[Any, list[str], dict[str, Any]]] = {}
        own_seed = int(self._rng.integers(2**31))
        self._generators = OwnRandomState(own_seed).in_use if swaps else nullcontext

    def __call__(self, step: TimeStep) -> np.ndarray:
        actions = np.empty(len(step.ids), object)
        with self._generators():
            for row in step.acts.nonzero()[0].tolist():
                actions[row] = EnvAction(self._act(step, row))
        return actions

    def _act(self, step: TimeStep, row: int) -> Any:
        role = 0 if step.agents is None else int(self._padding.role_of[step.agents[row]])
        codec, actions = self._padding.roles[role].observations, self._codecs[role]
        agent, obs, info = self._rows.raw(row)
        obs = obs if self._own.obs is None else self._own.obs
        mask = self._all_legal[role]
        if codec.mask_size and codec.mask_size == len(mask):
            mask = codec.masks(self._padding.obs(role, step.obs[row])) != 0
        if isinstance(obs, np.ndarray) and not obs.ndim:
            obs = obs[()]  # As a vector env's Discrete comes, which could not be a dict's key.
        self._watch.ticks += 1
        try:
            with self._working_dir:
                if (key := int(step.ids[row])) not in self._rules:
                    self._rules[key] = self._begin(agent)
                rule, wanted, fixed = self._rules[key]
                given = fixed | {name: mask.copy() for name in wanted if name in _MASKS}
                if "info" in wanted:
                    given["info"] = {name: _copied(value) for name, value in (info or {}).items()}
                action = rule(_copied(obs), **given)
        except BaseException as error:
            if isinstance(error, InputError) or not is_env_fault(error):
                raise
            what = "outlasted the time limit" if isinstance(error, Hang) else "raised an error"
            detail = "." if isinstance(error, Hang) else f": {one_line(error)}"
            remedy = f"Mend {env_line(error) or self._baseline.source}. It was given {_brief(obs)}."
            raise self._baseline.fault(f"{what} {self._when(agent)}{detail}", remedy) from error
        finally:
            self._watch.ticks += 1
        try:
            return legal_action(action, actions, mask)
        except IllegalActionError as error:
            cause = f"played {_brief(action)} {self._when(agent)}, but {error.cause}."
            space = " ".join(str(self._spaces(agent).action_space).split())
            remedy = error.remedy or f"Return an action of {space}"
            if line := return_line(_function_of(rule)):
                remedy = f"{remedy}, at {line}"
            raise self._baseline.fault(cause, f"{remedy}.") from None

    def _begin(self, agent: Any) -> tuple[Any, list[str], dict[str, Any]]:
        """The rule, what it asks for, and those of its arguments that stay the same."""
        rule = self._new()
        offered = {"agent": agent, "rng": self._rng.spawn(1)[0]}

        def fixed(wanted: list[str]) -> dict[str, Any]:
            for name in ("observation_space", "action_space"):
                if name in wanted:
                    offered[name] = space = deepcopy(getattr(self._spaces(agent), name))
                    space.seed(int(self._rng.integers(2**31)))
            return {name: offered[name] for name in wanted if name in _AT_START}

        if inspect.isclass(rule):
            rule = rule(**fixed(self._wanted(rule, _AT_START, skip=0)))
            reseed_attributes(rule)
            if not callable(rule):
                remedy = "Give it `def __call__(self, observation)`, which returns the action."
                raise self._baseline.fault("is a class with no __call__.", remedy)
        wanted = self._wanted(rule, _AT_STEP, skip=1)
        return rule, wanted, fixed(wanted)

    def _spaces(self, agent: Any) -> OwnEnv:
        return self._own if len(self._codecs) == 1 else OwnEnv(*spaces_of(self._env.env, agent))

    def _wanted(self, rule: Any, offered: tuple[str, ...], skip: int) -> list[str]:
        try:
            parameters = list(inspect.signature(rule).parameters.values())
        except ValueError:  # Native code may have no signature.
            return []
        if len(parameters) < skip:
            remedy = "Give it the observation as its first parameter."
            raise self._baseline.fault("takes no arguments.", remedy)
        named = [p for p in parameters[skip:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        for each in named:
            if each.name not in offered and each.default is each.empty:
                names = ", ".join(name for name in offered if name not in _MASKS[1:])
                remedy = f"Give it a default. By name it can ask for {names}."
                raise self._baseline.fault(f"needs an argument {each.name}.", remedy)
        bound = rule.keywords if isinstance(rule, partial) else ()
        return [p.name for p in named if p.name in offered and p.name not in bound]

    def _when(self, agent: Any) -> str:
        whose = "" if agent is None else f" for agent {agent!r}"
        env, is_turn = self._env, self._env.resolved.facts.turn_based
        step = f"{'turn' if is_turn else 'step'} {env.episode_length + 1}"
        return f"in episode {env.episode_index}, {step}{whose}"


def _copied(value: Any) -> Any:
    """An env may hand out its own state, which a rule must not be able to change."""
    if type(value) is np.ndarray:
        return value.copy()
    with suppress(Exception):
        return deepcopy(value)
    return value


def _function_of(rule: Any) -> Any:
    rule = getattr(rule, "func", rule)
    return rule if inspect.isroutine(rule) else type(rule).__call__


def _brief(value: Any) -> str:
    plain = value.tolist() if isinstance(value, np.generic) else value
    text = " ".join(repr(plain).split())
    return text if len(text) <= 80 else f"{text[:77]}..."
