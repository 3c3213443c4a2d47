"""A trial's evaluations in a game whose agents compete.

Episodes are games against random play. Those cannot tell good policies apart, so the rating and
the choice of the best policy rest on games between the trial's own policies.
"""

import math
from statistics import fmean

from rlsweep.envs.seeds import Stream
from rlsweep.evaluation.rating import RANDOM_PLAY, opponents_after, points, ratings
from rlsweep.evaluation.selection import Row, is_ahead
from rlsweep.evaluation.sides import is_mixed_strategy, opening_moves
from rlsweep.networks.multi_policy import StoredPolicy
from rlsweep.networks.policy_file import played, write_policy
from rlsweep.results.summary import mean_return
from rlsweep.training.evaluator import Evaluator

# Games for the rating take about this share of the steps that training took meanwhile.
_RATING_SHARE = 0.03
_MOST_GAMES = 200


class GameEvaluator(Evaluator):
    def periodic(self, data: bytes, env_steps: int) -> None:
        totals, policy = self._totals, self._as_played(data)
        rows = self._play(policy, Stream.SELECT, False, self._episodes(self.settings.episodes))
        self._recorder.add_evaluation(env_steps, "periodic", rows, mean_return(rows))
        earlier = {at: self._read(kept) for at, kept in totals.earlier_policies}
        count = len(totals.ratings)
        games = self._rating_games(rows, env_steps - totals.evaluated_at, len(earlier))
        totals.results.append((env_steps, RANDOM_PLAY, len(rows), points(rows)))
        for at, opponent in earlier.items():
            if at != env_steps:
                # New deals each time, or one lucky deal would tilt the whole curve.
                episodes = self._match_episodes(policy, games, skip=count * _MOST_GAMES)
                rows = self._play(policy, Stream.SELECT, False, episodes, opponent)
                totals.results.append((env_steps, at, len(rows), points(rows)))
        totals.ratings, totals.evaluated_at = ratings(totals.results), env_steps
        self._recorder.points.append((env_steps, {"rating": totals.ratings[-1][1]}))
        self._keep(played(data, greedy=policy.greedy), write_policy(policy), env_steps)

    def begin_again(self) -> None:
        totals = self._totals
        totals.results, totals.ratings, totals.earlier_policies = [], [], []
        totals.best_policy, totals.best_env_steps, totals.evaluated_at = None, None, 0

    def _keep(self, data: bytes, for_acting: bytes, env_steps: int) -> None:
        """The policies that the next one will play, and the one with the highest rating."""
        totals = self._totals
        rated: dict[int | None, float] = {at: rating for at, rating, _ in totals.ratings}
        wanted = {totals.ratings[n][0] for n in opponents_after(len(totals.ratings))}
        kept = [*totals.earlier_policies, (env_steps, for_acting)]
        totals.earlier_policies = [(at, policy) for at, policy in kept if at in wanted]
        if rated[env_steps] >= rated.get(totals.best_env_steps, -math.inf):
            totals.best_policy, totals.best_env_steps = data, env_steps

    def _last(self, data: bytes) -> StoredPolicy:
        return self._as_played(data)

    def _proves_better(self, earlier: StoredPolicy, last: StoredPolicy) -> bool:
        def play(episodes: range) -> list[Row]:
            return self._play(earlier, Stream.VALIDATE, False, episodes, last)

        episodes = self._match_episodes(last, self.settings.final_episodes)
        first = len(self._episodes(len(episodes) // 4))
        rows = play(episodes[:first])
        if sum(row["margin"] for row in rows) <= 0:
            return False
        deterministic = last.greedy and not self._facts.chance
        return is_ahead(rows + play(episodes[first:]), len(self._facts.sides), deterministic)

    def _ways_to_play(self, policy: StoredPolicy) -> list[StoredPolicy]:
        """Scores cannot choose: a greedy policy may beat any opponent that does not adapt."""
        ways = super()._ways_to_play(policy)
        return ways[-1:] if is_mixed_strategy(policy, self._facts) else ways[:1]

    def _as_played(self, data: bytes) -> StoredPolicy:
        return self._ways_to_play(self._read(data))[0]

    def _episodes(self, count: int) -> range:
        sides = len(self._facts.sides)
        return range(sides * math.ceil(count / sides))

    def _match_episodes(self, policy: StoredPolicy, count: int, skip: int = 0) -> range:
        """Where nothing varies, one game from each side is all that there is."""
        facts, sides = self._facts, len(self._facts.sides)
        if policy.greedy and not facts.chance and not opening_moves(facts):
            return range(sides)
        return range(skip * sides, skip * sides + len(self._episodes(count)))

    def _rating_games(self, played: list[Row], env_steps: int, opponents: int) -> int:
        """Against each opponent. ``env_steps`` are those since the last evaluation."""
        moving = 1 if self._facts.turn_based else len(self._facts.agents)
        steps = moving * max(1.0, fmean(row["episode_length"] for row in played))
        affordable = int(_RATING_SHARE * env_steps / steps / max(1, opponents))
        return min(max(affordable, self.settings.episodes // 2, 1), _MOST_GAMES)
