import io
import tracemalloc

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.sampling.replay import ALPHA, Priorities, ReplayBuffer
from rlsweep.sampling.rollout import EpisodeEnd, Rollout
from rlsweep.training.checkpoint import read_checkpoint, write_checkpoint

BETA = 0.4
GAMMA = 0.9


def codecs(space):
    return ObservationCodec.from_space(space), ActionCodec.from_space(Discrete(99))


PAIRS = codecs(Box(-99, 99, (2,)))


def fill(buffer, rng, rounds, steps, envs):
    """An observation is (time, env); an episode's last one is (-time, env). Returns the history."""
    history = {}
    for start in range(0, rounds * steps, steps):
        grid = np.stack(
            np.meshgrid(start + np.arange(steps + 1), np.arange(envs), indexing="ij"), -1
        )
        rewards, endings = rng.normal(size=(steps, envs)), []
        for t, env in np.ndindex(steps, envs):
            end = rng.choice(["", "terminated", "truncated"], p=[0.7, 0.15, 0.15])
            history[start + t, env] = rewards[t, env], end
            if end:
                endings.append(
                    EpisodeEnd(t, env, end == "terminated", np.array([-start - t - 1, env]), {})
                )
        buffer.add(Rollout(endings, grid.astype(np.float32), grid[:-1].sum(-1), rewards))
    return history


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_samples_agree_with_a_plain_walk_through_the_history(seed):
    rng = np.random.default_rng(seed)
    envs, steps, rounds, n_step = rng.integers(1, [5, 6, 12, 6]).tolist()
    capacity = int(rng.integers(envs * steps, 60))
    buffer = ReplayBuffer(capacity, envs, *PAIRS, GAMMA, n_step, BETA if seed % 2 else None)
    history = fill(buffer, rng, rounds, steps, envs)
    _, batch = buffer.sample(rng, 1500)
    seen = set()
    for row, (time, env) in enumerate(batch.observations.astype(int).tolist()):
        seen.add((time, env))
        total, taken, end = 0.0, 0, ""
        while taken < n_step and not end and (time + taken, env) in history:
            reward, end = history[time + taken, env]
            total, taken = total + GAMMA**taken * reward, taken + 1
        assert batch.actions[row] == time + env
        assert batch.rewards[row] == pytest.approx(total, abs=1e-5)
        assert np.broadcast_to(batch.steps, 1500)[row] == taken
        assert batch.alive[row] == (end != "terminated")
        if end != "terminated":
            expected = [(time + taken) * (-1 if end else 1), env]
            assert batch.next_observations[row].tolist() == expected
    assert seen == set(sorted(history)[-len(buffer) :])


def test_a_cut_episode_does_not_run_on_into_the_next():
    buffer = ReplayBuffer(10, 1, *PAIRS, 1.0, 5, beta=None)
    for first in (0, 10):
        seen = np.full((3, 1, 2), first + np.arange(3)[:, None, None])
        buffer.add(Rollout([], seen, np.zeros((2, 1), int), np.ones((2, 1))))
        buffer.cut(0)
    batch = buffer.sample(np.random.default_rng(0), 50)[1]
    assert set(batch.rewards) == {1, 2}
    assert set(batch.next_observations[:, 0]) == {2, 12}


@pytest.mark.parametrize(("capacity", "beta"), [(10**6, None), (10, BETA)])
def test_its_state_holds_only_the_rows_in_use(capacity, beta):
    buffer, copy = (ReplayBuffer(capacity, 2, *PAIRS, GAMMA, 2, beta) for _ in range(2))
    fill(buffer, np.random.default_rng(0), 3, 4, 2)
    saved = b"".join(write_checkpoint(buffer.get_state()))
    copy.set_state(read_checkpoint(io.BytesIO(saved), "checkpoint"))
    assert len(saved) < 20_000
    np.testing.assert_equal(*(b.sample(np.random.default_rng(1), 30) for b in (buffer, copy)))


@pytest.mark.slow
def test_pixels_are_kept_once_as_bytes_and_saved_a_block_at_a_time(tmp_path):
    observations, actions = codecs(Box(0, 255, (4, 84, 84), np.uint8))
    steps, envs, frames = 50, 4, 10_000
    rollout = Rollout([], observations.empty(steps + 1, envs), *np.zeros((2, steps, envs), int))
    tracemalloc.start()
    buffer = ReplayBuffer(frames, envs, observations, actions, GAMMA, 1, beta=None)
    for _ in range(frames // (steps * envs)):
        buffer.add(rollout)
    held = tracemalloc.get_traced_memory()[0]
    with (tmp_path / "checkpoint").open("wb+") as file:
        file.writelines(write_checkpoint(buffer.get_state()))
        file.seek(0)
        buffer.set_state(read_checkpoint(file, "checkpoint"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert held < 1.01 * frames * 84 * 84 * 4
    assert peak < held * 4 / 3


def test_rows_are_drawn_in_proportion_to_priority():
    priorities, rows = Priorities(5000, BETA), np.array([0, 31, 32, 1500, 4999])
    errors = np.array([1.0, -2, 4, 8, 0.5])
    priorities.add(rows)
    priorities.update(rows, errors)
    drawn, weights = priorities.sample(np.random.default_rng(0), 40_000)
    expected = np.abs(errors) ** ALPHA
    shares = [(drawn == row).mean() for row in rows]
    np.testing.assert_allclose(shares, expected / expected.sum(), atol=0.01)
    assert sum(shares) == pytest.approx(1)
    found = [weights[drawn == row][0] for row in rows]
    np.testing.assert_allclose(found, (expected / expected.min()) ** -BETA, rtol=1e-5)


def test_the_full_correction_restores_the_mean_even_beside_a_row_with_no_error():
    priorities, errors = Priorities(4, 1.0), np.array([1.0, 1, 10, 0])
    priorities.update(np.arange(4), errors)
    drawn, weights = priorities.sample(np.random.default_rng(0), 40_000)
    assert np.mean(weights * errors[drawn]) == pytest.approx(4, rel=0.03)


def test_a_new_row_gets_the_highest_priority_yet():
    priorities = Priorities(3, BETA)
    priorities.update(np.array([0]), np.array([100.0]))
    priorities.add(np.array([1]))
    assert priorities.sample(np.random.default_rng(0), 4000)[0].mean() == pytest.approx(
        0.5, abs=0.03
    )
