"""Games on default settings: ``python benchmarks/games.py [GAME ...]``.

We set only the env and the steps, and judge what ``load_policy`` gives by code that shares nothing
with rlsweep's own scoring. A seed's time is the CPU time of the whole run, in one process on one
thread. It needs the ``bench`` extra.
"""

import argparse
import os
import resource
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
import pyspiel
from harness import ROOT, measured, verdict
from open_spiel.python.policy import TabularPolicy
from openspiel_env import observe
from scipy.special import softmax

import rlsweep

CONNECT_FOUR_GAMES, EPISODES = 1000, 200
MOST_CPU_S = 600


def losses_to_perfect_play(policy_of):
    """The exact share of games, half from each seat, against a random one of the best moves."""
    start = pyspiel.load_game("tic_tac_toe").new_initial_state()
    values = {}

    def value(state):
        """For X, if both play perfectly."""
        if (board := str(state)) not in values:
            best = (max, min)[len(state.history()) % 2]
            after = (value(state.child(move)) for move in state.legal_actions())
            values[board] = best(after, default=state.returns()[0])
        return values[board]

    def loss(state, seat):
        if state.is_terminal():
            return state.returns()[seat] < 0
        if state.current_player() != seat:
            after = map(state.child, state.legal_actions())
            return fmean(loss(each, seat) for each in after if value(each) == value(state))
        marks = np.zeros((2, 9), np.int8)
        for turn, cell in enumerate(state.history()):
            marks[(turn + seat) % 2, cell] = 1
        seen = {"observation": marks, "action_mask": 1 - marks.sum(axis=0)}
        chances = enumerate(probabilities(policy_of("XO"[seat]), seen))
        return sum(chance * loss(state.child(move), seat) for move, chance in chances if chance)

    return {"losses": fmean(loss(start, seat) for seat in (0, 1))}


def exploitability(name, policy_of):
    """What a best response wins a game, on average over the seats. No policy is uniform play."""
    game = pyspiel.load_game(name)
    table = TabularPolicy(game)
    for state, row in zip(table.states, table.action_probability_array, strict=True):
        player = state.current_player()
        if policy := policy_of(f"player_{player}"):
            row[:] = probabilities(policy, observe(state, player))
    return {"exploitability": pyspiel.exploitability(game, table.to_dict())}


def probabilities(loaded, seen):
    """Of each action, as the loaded policy plays when it is called."""
    codec = loaded.policy.observations
    rows = codec.encode(seen)[None]
    codec.masks(rows)[:] = seen["action_mask"]
    [scores] = loaded.policy.act(rows).outputs.astype(float)
    return np.eye(len(scores))[scores.argmax()] if loaded.greedy else softmax(scores)


def returns(module, policies, episodes):
    """Of each agent, by PettingZoo's own loop. Those without a policy play at random."""
    env, rng = import_module(module).env(), np.random.default_rng(0)
    totals = {agent: np.zeros(episodes) for agent in env.possible_agents}
    for episode in range(episodes):
        env.reset(seed=episode)
        for policy in policies.values():
            policy.reset(seed=int(rng.integers(2**32)))
        for agent in env.agent_iter():
            seen, reward, terminated, truncated, _ = env.last()
            totals[agent][episode] += reward
            if terminated or truncated:
                env.step(None)
            elif agent in policies:
                env.step(policies[agent](seen))
            elif isinstance(seen, dict):
                env.step(rng.choice(np.flatnonzero(seen["action_mask"])))
            else:
                env.step(rng.integers(env.action_space(agent).n))
    return totals


def wins_against_random_play(module, policy_of):
    seats = (
        returns(module, {agent: policy_of(agent)}, CONNECT_FOUR_GAMES // 2)[agent]
        for agent in ("player_0", "player_1")
    )
    return {"wins": fmean(np.mean(seat > 0) for seat in seats)}


@cache
def random_returns(module):
    found = returns(module, {}, EPISODES)
    print(f"{module}, random play:", *(f"{a} {own.mean():.1f}" for a, own in found.items()))
    return found


def gains_over_random_play(module, roles, policy_of):
    """Each role's return while the others play at random, less its return at random itself."""
    gains = {}
    for role, agents in roles.items():
        found = returns(module, {agent: policy_of(agent) for agent in agents}, EPISODES)
        gains[f"gain of {role}"] = np.mean([found[a] - random_returns(module)[a] for a in agents])
    return gains


class Game(NamedTuple):
    experiment: dict
    judge: Callable
    target: str
    is_met: Callable
    """By one figure of all the seeds."""


def poker(name, steps, most):
    env = {"env": f"{ROOT}/benchmarks/openspiel_env.py:OpenSpiel", "env_config": {"game": name}}
    judge = partial(exploitability, name)
    return Game(env | {"steps": steps}, judge, f"{most} or less", lambda each: fmean(each) <= most)


def particles(module, steps, **roles):
    experiment = {"env": f"{module}:parallel_env", "steps": steps}
    judge = partial(gains_over_random_play, module, roles)
    return Game(experiment, judge, "3 deviations", lambda each: fmean(each) > 3 * stdev(each))


CONNECT_FOUR = "pettingzoo.classic.connect_four_v3"
GAMES = {
    "tic-tac-toe": Game(
        {"env": f"{ROOT}/envs/tic_tac_toe.py:TicTacToe", "steps": 200_000},
        losses_to_perfect_play,
        "under 0.01",
        lambda each: fmean(each) < 0.01,
    ),
    "connect-four": Game(
        {"env": f"{CONNECT_FOUR}:env", "steps": 500_000},
        partial(wins_against_random_play, CONNECT_FOUR),
        "0.97 or more",
        lambda each: fmean(each) >= 0.97,
    ),
    "kuhn": poker("kuhn_poker", 200_000, 0.05),
    "leduc": poker("leduc_poker", 1_200_000, 0.3),
    "spread": particles("mpe2.simple_spread_v4", 120_000, agent=["agent_0", "agent_1", "agent_2"]),
    "adversary": particles(
        "mpe2.simple_adversary_v3", 120_000, adversary=["adversary_0"], agent=["agent_0", "agent_1"]
    ),
}


def train_and_judge(game, experiment):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with measured(experiment, "--in-process") as run:
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        figures = game.judge(cache(lambda agent: rlsweep.load_policy(run.results, agent=agent)))
    return figures, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", metavar="GAME", help=", ".join(GAMES))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), metavar="SEED")
    parser.add_argument("--steps", type=int, help="in place of the game's own")
    given = parser.parse_args()
    if unknown := set(given.games) - set(GAMES):
        parser.error(f"no game {', '.join(unknown)}. Choose from {', '.join(GAMES)}.")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    for name in given.games or GAMES:
        game, found, seconds = GAMES[name], [], []
        if name in ("kuhn", "leduc"):
            print(f"{name}, uniform play: {game.judge(lambda _: None)['exploitability']:.3f}")
        steps = given.steps or game.experiment["steps"]
        for seed in given.seeds:
            settings = game.experiment | {"steps": steps, "seeds": [seed]}
            figures, cpu_s = train_and_judge(game, settings)
            found.append(figures)
            seconds.append(cpu_s)
            shown = ", ".join(f"{figure} {value:.3f}" for figure, value in figures.items())
            print(f"{name}, seed {seed}: {shown} in {cpu_s:.0f} s", flush=True)
        for figure in found[0] if len(found) > 1 else ():
            each = [figures[figure] for figures in found]
            measure = f"{fmean(each):.3f} ± {stdev(each):.3f} in {fmean(seconds):.0f} s"
            met = game.is_met(each) and max(seconds) <= MOST_CPU_S
            verdict(f"{name}, {steps:,} steps: {figure}", measure, game.target, met)


if __name__ == "__main__":
    main()
