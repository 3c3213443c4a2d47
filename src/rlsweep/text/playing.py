"""A person plays a stored policy, by reading what is printed and typing their moves."""

import io
import sys
import warnings
from collections import Counter
from contextlib import ExitStack, redirect_stdout
from typing import Any

import numpy as np

from rlsweep.analysis.wording import listing, number
from rlsweep.envs.adapters.multi_agent import MultiAgentEnv
from rlsweep.envs.adapters.opponents import Match, OpponentEnv
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Record, Sampler, TimeStep
from rlsweep.envs.request import EnvFacts
from rlsweep.envs.seeds import Stream, generator, global_random_state_kept, seed_global_random_state
from rlsweep.errors import InputError, TrialError
from rlsweep.evaluation.hidden_moves import hides_moves
from rlsweep.networks.multi_policy import StoredPolicy
from rlsweep.sampling.transitions import Actor
from rlsweep.sweep.rescoring import Rescoring
from rlsweep.sweep.stored_policies import find_trial
from rlsweep.text.formats import say
from rlsweep.text.moves import legal_moves, move_text, observation_text, typed_move

_RESULTS = {"win": "You win.", "draw": "It is a draw.", "loss": "You lose."}
_QUIT = ("q", "quit", "exit")


def play_games(
    scoring: Rescoring, trial_id: str | None, checkpoint: str, agent: str | None, render: bool
) -> None:
    """Until the person stops. They are ``agent``, or else each agent in turn."""
    trial = find_trial(scoring.store, trial_id, checkpoint)
    resolved = scoring.env(trial.variant)
    _require_seat(resolved.facts, agent)
    seats = resolved.facts.agents if agent is None else (agent,)
    for role in resolved.padding.roles:
        if role.actions.kind == "mixed" and set(role.agents) & set(seats):
            cause = f"the actions of {role.agents[0]} are a Dict or a Tuple, which cannot be typed."
            remedy = "Take another seat with --agent, or watch it with `rlsweep evaluate --video`."
            raise InputError(resolved.facts.name, cause, remedy)
    policy = scoring.policy(trial, checkpoint)
    with ExitStack() as stack:
        stack.enter_context(global_random_state_kept())
        env = stack.enter_context(scoring.opened(trial))
        modes = env.env.metadata.get("render_modes", ())
        # Beside rgb_array, human stands for a window.
        in_text = ["ansi"] if "rgb_array" in modes else ["ansi", "human"]
        mode = next((mode for mode in in_text if mode in modes), None)
        if render and mode:
            env.close()
            env = stack.enter_context(scoring.opened(trial, mode))
        _tell(
            f"You play the {checkpoint} policy of trial {trial.id} "
            f"({trial.variant.name}, seed {trial.seed}). Type q to stop."
        )
        _Games(env, policy, seats, render and bool(mode or not modes)).run()


def _require_seat(facts: EnvFacts, agent: str | None) -> None:
    if len(facts.agents) < 2:
        cause = "this is not a game of several agents, so there is no seat to take."
        raise InputError(facts.name, cause, "To watch it, use `rlsweep evaluate --video`.")
    if agent is not None and agent not in facts.agents:
        remedy = f"Choose from {listing(facts.agents, 12)}."
        raise InputError("--agent", f"the game has no agent {agent!r}.", remedy)


class _Games:
    """The person is the Sampler's policy, and the stored one is the env's opponent."""

    def __init__(
        self, env: SeededEnv, policy: StoredPolicy, seats: tuple[str, ...], renders: bool
    ) -> None:
        self._env, self._policy, self._seats, self._renders = env, policy, seats, renders
        self._facts, self._padding = env.resolved.facts, env.resolved.padding
        self._game = OpponentEnv(MultiAgentEnv(env), self._facts, self._match)
        self._untold: list[str] = []
        self._outcomes = Counter[str]()

    def run(self) -> None:
        try:
            game = 0
            while self._play(game) and _agrees("Another game?"):
                game += 1
        except (EOFError, KeyboardInterrupt):
            print()
        if counts := self._outcomes:
            _tell(f"You won {counts['win']}, drew {counts['draw']} and lost {counts['loss']}.")

    def _match(self, game: int) -> Match:
        rng = None if self._policy.greedy else generator(self._env.seed(game), Stream.ACTIONS)
        actor = Actor(self._policy, rng, {})

        def act(step: TimeStep) -> Any:
            actions = actor(step)
            assert step.agents is not None
            for agent, action in zip(step.agents[step.acts], actions[step.acts], strict=True):
                role = self._padding.role_of[agent]
                codec = self._padding.roles[role].actions
                move = move_text(self._padding.action(role, action), codec)
                self._untold.append(f"{self._facts.agents[agent]} plays {move}.")
            return actions

        return Match((self._seat(game),), "policy", act)

    def _seat(self, game: int) -> str:
        return self._seats[game % len(self._seats)]

    def _play(self, game: int) -> bool:
        """Whether it was played to its end."""
        seat = self._seat(game)
        # What the env prints as it steps would repeat its render, or give its secrets away.
        with redirect_stdout(io.StringIO()):
            is_hidden = self._facts.turn_based and hides_moves(self._env, seat)
        _tell(f"\nGame {game + 1}. You are {seat}.")
        if is_hidden:
            _tell(
                "Your observations do not show the others' moves, so those are listed at the end."
            )
        seed_global_random_state(self._env.seed(game))
        steps, total = Sampler(self._game, game).run(lambda _: actions), 0.0
        while True:
            with redirect_stdout(io.StringIO()):
                step = next(steps)
            if step.over or not is_hidden:
                while self._untold:
                    _tell(self._untold.pop(0))
            print(f"\n{self._view(step, seat)}\n")
            total += (reward := float(np.sum(step.rewards)))
            if step.over:
                self._finish(next(end.record for end in step.ends if end.record), total)
                return True
            if reward:
                _tell(f"Your reward: {number(reward)}")
            if (actions := self._ask(step)) is None:
                return False

    def _view(self, step: TimeStep, seat: str) -> str:
        if self._renders and (text := self._render()):
            return text
        row = self._game.raw(len(step.ids) - 1)
        # The row of a game that ended before the person's first turn may be another's.
        return observation_text(row.obs) if str(row.agent) == seat else ""

    def _render(self) -> str:
        """What it returns as text, or else prints."""
        try:
            with (
                redirect_stdout(printed := io.StringIO()),
                warnings.catch_warnings(action="ignore"),
            ):
                returned = self._env.render()
        except TrialError as error:
            self._renders = False
            if not isinstance(error.__context__, NotImplementedError):
                _tell(f"{error}\nYour observation is shown instead.")
            return ""
        return (returned if isinstance(returned, str) else printed.getvalue()).strip("\n")

    def _ask(self, step: TimeStep) -> Any:
        """An action for each row, or None to stop."""
        assert step.agents is not None
        index = self._padding.role_of[step.agents[-1]]
        role, obs = self._padding.roles[index], self._padding.obs(index, step.obs[-1])
        codec, mask = role.actions, np.ones(sum(role.actions.sizes))
        if role.observations.mask_size:
            mask = role.observations.masks(obs)
        while (line := _read(f"Your move ({legal_moves(codec, mask)}): ")) not in _QUIT:
            if (move := typed_move(line, codec, mask)) is not None:
                rows = len(step.ids)
                return self._padding.join_actions([(slice(None), np.array([move] * rows))], rows)
            if line:
                _tell("That is not a legal move. Try again, or type q to stop.")
        return None

    def _finish(self, record: Record, total: float) -> None:
        if not self._facts.competitive:
            _tell(f"The game is over. Your return: {number(total)}.")
            return
        self._outcomes[record["outcome"]] += 1
        returns = (f"{a} {number(record.get(f'return.{a}', 0))}" for a in self._facts.agents)
        _tell(f"{_RESULTS[record['outcome']]} Returns: {', '.join(returns)}.")


def _agrees(question: str) -> bool:
    while (answer := _read(f"{question} [Y/n] ")) not in ("", "y", "yes", "n", "no", *_QUIT):
        _tell("Type y or n.")
    return answer in ("", "y", "yes")


def _read(prompt: str) -> str:
    try:
        return input(prompt).strip().lower()
    except UnicodeDecodeError:
        return "?"


def _tell(text: str) -> None:
    say(text, sys.stdout)
