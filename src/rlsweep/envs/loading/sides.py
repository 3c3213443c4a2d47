"""Who competes with whom, as random play shows it.

Each seed is played twice, with other actions, and only the difference between the two counts. That
leaves out all that no agent causes, such as the weather or a reward that grows with time. Agents
whose returns move together are a side. Sides compete if one's gain is the others' loss.
No clock ends the play, since trial ids follow from it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rlsweep.envs.adapters.vec_env import Sampler
from rlsweep.envs.loading.probed_env import ProbedEnv, until_a_fault
from rlsweep.envs.spaces.grouping import Group, grouped, stem

_MOST_STEPS, _EPISODE_STEPS, _REWARDED_EPISODE_STEPS = 6000, 1000, 250
LOOKS = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
"""After this many episodes, play stops if it has shown enough."""
_TEAMMATES, _OPPONENTS = 0.5, -0.3
"""Correlations."""
_SURE, _UNLIKELY = -3.6, -1.0
"""Standard errors."""
_LEAST_PAIRS, _PAIRS_TO_GIVE_UP = 8, 32


@dataclass
class RandomGames:
    """What an env's ``agents`` met in random play."""

    agents: tuple[str, ...]
    time_limit: int | None = None
    rewards: list[np.ndarray] = field(default_factory=list)
    """For each episode ``[agents, moves]``: what came with each of an agent's own observations."""
    last_rewards: list[np.ndarray] = field(default_factory=list)
    """For each episode ``[agents]``."""
    largest_earlier_reward: float = 0
    """In size, of those that were not an agent's last."""
    steps: float = 0
    """An agent's, on average."""
    most_at_once: int = 0
    unlisted: str | None = None
    """An agent that appeared, and is not among ``agents``."""
    always_see_the_same: bool = True
    same_action_paid_otherwise: bool = False

    @property
    def seats_look_alike(self) -> bool:
        """Whether agents need other actions in a state that looks the same to them all."""
        return self.always_see_the_same and self.same_action_paid_otherwise

    def sides(self, turn_based: bool) -> tuple[Group, ...]:
        teams, returns = self._teams(), self._returns()
        if not returns.any():
            # Random play may never finish a game of chess. In Hanabi it loses all that it was paid.
            is_unpaid = self.steps and not any(each.any() for each in self.rewards)
            is_duel = turn_based and len(self.agents) == 2 and is_unpaid
            return tuple((agent,) for agent in self.agents) if is_duel else (self.agents,)
        competes = len(teams) > 1 and (self._is_zero_sum() or self._opposition(teams) <= _SURE)
        return tuple(teams) if competes else (self.agents,)

    def draw_margin(self, sides: Sequence[Group]) -> float:
        """The gap that rewards along the way can make, if it is small beside that of a result."""
        if not self.rewards or self._is_zero_sum():
            return 0.0
        last = self._of_teams(sides, np.array(self.last_rewards).T)
        earlier = self._of_teams(sides, self._returns().T) - last
        # The last reward may hold one more move's cost.
        margin = np.ptp(earlier, axis=0).max() + self.largest_earlier_reward
        stake = np.quantile(np.ptp(last, axis=0), 0.75)  # Half the games may be draws.
        return float(margin) if margin < stake / 4 else 0.0

    def is_enough(self) -> bool:
        telling = int(_gains(self._returns()).any(axis=1).sum())
        if telling < _LEAST_PAIRS:
            return False
        if len(teams := self._teams()) == 1:
            return True
        # Pairs in which only one side's reward moved say nothing about the other's.
        returns = self._of_teams(teams, _gains(self._returns()).T)
        both = int((np.count_nonzero(returns, axis=0) > 1).sum())
        opposition = self._opposition(teams)
        return opposition <= _SURE or (both >= _PAIRS_TO_GIVE_UP and opposition > _UNLIKELY)

    def _is_zero_sum(self) -> bool:
        returns = self._returns()
        return bool(np.abs(returns.sum(axis=1)).max() <= 1e-6 * np.abs(returns).max())

    def _returns(self) -> np.ndarray:
        return np.array([each.sum(axis=1) for each in self.rewards])

    def _teams(self) -> list[Group]:
        stems, returns = [stem(agent) for agent in self.agents], self._returns().T
        gains, at_the_end = _gains(returns.T), _gains(np.array(self.last_rewards))
        norms = np.linalg.norm(gains, axis=0)
        together = gains.T @ gains > _TEAMMATES * np.outer(norms, norms)
        together &= at_the_end.T @ at_the_end >= 0  # A long game may cost opponents alike.
        team = np.arange(len(stems))
        for n, own in enumerate(stems):
            mates = together[n] | (returns == returns[n]).all(axis=-1)
            if len(set(stems)) > 1:  # Names such as red_0, red_1 and blue_0.
                mates |= np.equal(stems, own)
            team[np.isin(team, team[mates])] = team[n]
        return grouped(self.agents, dict(zip(self.agents, team.tolist(), strict=True)).get)

    def _of_teams(self, teams: Sequence[Group], values: np.ndarray) -> np.ndarray:
        index = {agent: n for n, agent in enumerate(self.agents)}
        return np.array([values[[index[agent] for agent in team]].mean(axis=0) for team in teams])

    def _opposition(self, teams: Sequence[Group]) -> float:
        """In standard errors, for the median team against the rest. Below 0 they are opposed.

        Large rewards for something else may hide a contest in the returns. Then the last rewards
        still show a win, and single steps a catch. Shaping on every step hides that in turn, but
        it changes slowly, so a catch is still a jump from one step to the next.
        """
        found = []
        for totals in (self._returns(), np.array(self.last_rewards)):
            own = self._of_teams(teams, _gains(totals).T)
            rest = _less(own.sum(axis=0), own)
            scale = np.linalg.norm(own, axis=1) * np.linalg.norm(rest, axis=1)
            found.append(_standard_errors(own * rest, scale))
        signs, jumps = np.zeros((2, *own.shape))
        counts, squares = np.zeros(len(teams)), np.zeros((2, len(teams)))
        for n, (a, b) in enumerate(zip(self.rewards[::2], self.rewards[1::2], strict=False)):
            moves = min(a.shape[1], b.shape[1])
            steps = self._of_teams(teams, _less(a[:, :moves], b[:, :moves]))
            agree = np.sign(steps * _less(steps.sum(axis=0), steps))
            signs[:, n] = agree.sum(axis=1) / np.maximum(1, np.abs(agree).sum(axis=1))
            counts += agree.any(axis=1)
            ours = _less(steps[:, 1:], steps[:, :-1])
            theirs = _less(ours.sum(axis=0), ours)
            jumps[:, n] = (ours * theirs).sum(axis=1)
            squares += np.square([ours, theirs]).sum(axis=2)
        found.append(_standard_errors(signs, counts))
        found.append(_standard_errors(jumps, np.sqrt(squares.prod(axis=0))))
        return float(np.median(np.min(found, axis=0)))


def _gains(totals: np.ndarray) -> np.ndarray:
    """From ``[episodes, agents]``, how much more each got in a seed's first than in its second."""
    return _less(totals[:-1:2], totals[1::2])


def _less(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """With no difference where there is only rounding."""
    return np.where(np.isclose(a, b, rtol=1e-6, atol=1e-12), 0.0, a - b)


def _standard_errors(products: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Of each row's sum from 0, were each sign a coin's. A weak correlation counts as none."""
    sums = products.sum(axis=1)
    errors = np.maximum(np.linalg.norm(products, axis=1), np.finfo(float).tiny)
    return np.where(sums < _OPPONENTS * scale, sums / errors, 0.0)


def play_games(
    env: ProbedEnv, agents: tuple[str, ...], time_limit: int | None, looks: Sequence[int] = LOOKS
) -> RandomGames:
    """Until it is clear who competes, at one of ``looks``. It stops at the env's first fault."""
    games = RandomGames(agents, time_limit)
    with until_a_fault():
        for played in range(1, looks[-1] + 1):
            _play_one(env, games)
            if games.steps >= _MOST_STEPS or games.unlisted:
                break
            if played in looks and games.is_enough():
                break
    return games


def _play_one(env: ProbedEnv, games: RandomGames) -> None:
    paid: dict[str, list[float]] = defaultdict(list)
    is_rewarded = False
    for length, step in enumerate(Sampler(env, len(games.rewards)).run(env.random_actions)):
        by_action: dict[bytes, float] = {}
        for agent, _, reward, *_ in env.call.reports:
            paid[str(agent)].append(reward)
            is_rewarded |= bool(reward)
            if agent in env.taken:
                action = np.asarray(env.taken[agent]).tobytes()
                games.same_action_paid_otherwise |= by_action.setdefault(action, reward) != reward
        games.steps += len(env.taken) / len(games.agents)
        games.most_at_once = max(games.most_at_once, len(step.ids))
        games.always_see_the_same &= all(
            all(map(np.array_equal, env.seen[0], own)) for own in env.seen[1:]
        )
        limit = _REWARDED_EPISODE_STEPS if is_rewarded else _EPISODE_STEPS
        if step.over or length >= limit or length == games.time_limit:
            break
    for agent, _, reward, *_ in () if step.over else env.truncate():
        paid[str(agent)].append(reward)
    games.unlisted = next((agent for agent in paid if agent not in games.agents), None)
    rewards = np.zeros((len(games.agents), max(map(len, paid.values()))))
    for row, agent in zip(rewards, games.agents, strict=True):
        row[: len(paid[agent])] = paid[agent]
    games.rewards.append(rewards)
    earlier = [abs(reward) for own in paid.values() for reward in own[:-1]]
    games.largest_earlier_reward = max([games.largest_earlier_reward, *earlier])
    games.last_rewards.append(np.array([[0.0, *paid[agent]][-1] for agent in games.agents]))
