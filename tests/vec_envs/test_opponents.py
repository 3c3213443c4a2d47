from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from jobs import make_job
from trial_cases import game

from rlsweep.envs.adapters.choice import vec_envs
from rlsweep.envs.adapters.opponents import Match, OpponentEnv
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import RawRow, RowEnd, Sampler, TimeStep
from rlsweep.envs.seeds import Stream


def until_over(env, policy, episode=0):
    steps = []
    for step in Sampler(env, episode).run(policy):
        steps.append((step, [env.raw(row).agent for row in range(len(step.ids))]))
        if step.over:
            return steps


@pytest.mark.parametrize("seat", ["first", "second"])
def test_only_one_seats_moves_are_shown_and_the_last_is_paid_for_the_result(tmp_path, seat):
    resolved = make_job(tmp_path, game("Nim")).resolved
    with closing(SeededEnv(resolved, 0, Stream.FINAL, 0)) as seeded:
        [inner] = vec_envs([seeded])

        def perfect(step):
            return [
                max(inner.raw(row).obs["observation"] % 4 - 1, 0) for row in range(len(step.ids))
            ]

        env = OpponentEnv(inner, resolved.facts, lambda _: Match((seat,), "perfect", perfect))
        for episode in range(5):
            steps = until_over(env, lambda step: np.zeros(len(step.ids), int), episode)
            assert [agents for _, agents in steps] == [[seat]] * len(steps)
            assert [step.env_steps for step, _ in steps] == [0] + [1] * (len(steps) - 1)
            [end] = (last := steps[-1][0]).ends
            wanted = {"episode_return": -1, "side": seat, "opponent": "perfect", "outcome": "loss"}
            assert wanted.items() <= end.record.items()
            assert list(last.rewards) == [-1]


class Knockout:
    """Agent n leaves at step n + 1, with a reward of n."""

    def reset(self, episode_index):
        self.t, self.given = -1, []
        return self.step(None)

    def step(self, actions):
        self.given.append(actions and list(actions))
        self.t += 1
        self.ids = ids = np.arange(max(0, self.t - 1), 3)
        acts, obs = ids >= self.t, np.float32(ids[:, None])
        record = {f"return.{name}": float(n) for n, name in enumerate("abc")}
        ends = [RowEnd(0, True, obs[0], {}, record if self.t == 3 else None)] if self.t else []
        return TimeStep(ids, obs, ids * ~acts, acts, ends, len(ids), self.t == 3, ids)

    def raw(self, row):
        return RawRow("abc"[self.ids[row]], None, {})


@pytest.mark.parametrize(
    ("shown", "last_rows", "outcome"), [("a", "a", "loss"), ("ab", "b", "loss"), ("c", "c", "win")]
)
def test_agents_that_are_out_early_get_the_record_once_the_game_ends(shown, last_rows, outcome):
    facts = SimpleNamespace(agents=tuple("abc"), sides=(("a",), ("b",), ("c",)), draw_margin=0)
    match = Match(tuple(shown), "rest", lambda step: ["theirs"] * len(step.ids))
    env = OpponentEnv(inner := Knockout(), facts, lambda _: match)
    last, agents = until_over(env, lambda step: ["ours"] * len(step.ids))[-1]
    assert (inner.t, "".join(agents), last.ends[-1].record["outcome"]) == (3, last_rows, outcome)
    assert inner.given[1] == ["ours" if name in shown else "theirs" for name in "abc"]
