"""A round so slow that its episodes must be read before it is over."""

from collections import Counter

import pandas as pd
import pytest
from commands import wait_for
from jobs import assert_same_trial, episodes_of, make_job
from trial_cases import ALL_CASES, ppo

from rlsweep.results import live
from rlsweep.results.folder import Folder
from rlsweep.results.lease import lease
from rlsweep.results.store import Store

pytestmark = pytest.mark.slow

CASES = {
    "lockstep": ALL_CASES["ppo box"],
    "overlap": ALL_CASES["ppo overlap"],
    "game": ALL_CASES["self-play"],
    "vector": ppo({"env": "CartPole-v1", "vectorize": True}) | {"record_info": []},
}


def check_pauses(trainer, folder, monkeypatch, case):
    """Workers pause after every episode, and each time a reader looks."""
    case = case | {"steps": 280, "evaluation": False}
    plain, slow = (make_job(folder, case, trial=name) for name in ("plain", "slow"))
    trainer.train(plain)
    monkeypatch.setattr(live, "DELAY_S", 0)
    monkeypatch.setattr("rlsweep.training.engine.PAUSE_S", 0)
    run, seen = trainer.open(slow), []
    show = run._show

    def show_and_read():
        show()
        throttle = run._writer.live._throttle
        wait_for(lambda: throttle._timer is None and not throttle._lock.locked(), "the write")
        seen.append(
            (run.engine.env_steps, live.rows_so_far(Store(folder), "slow", "episodes", None))
        )

    run._show = show_and_read
    with lease(Folder(folder)):
        assert run.advance(600)
    assert_same_trial(plain, slow)
    early = [rows for sampled, rows in seen if len(rows) and rows["env_steps"].max() > sampled]
    assert len(early) > 2
    return episodes_of(slow), [rows.drop(columns="wall_time_s") for rows in early]


def check_each_is_a_final_row(final, seen):
    for rows in seen:
        assert rows["env_steps"].is_unique and rows["env_steps"].is_monotonic_increasing
        same = final[final["env_steps"].isin(rows["env_steps"])].reset_index(drop=True)
        pd.testing.assert_frame_equal(rows, same, check_exact=True)
    assert len(seen[-1]) > len(final) / 2


@pytest.mark.parametrize("name", ["lockstep", "overlap"])
def test_episodes_are_read_during_their_round_and_no_bit_changes(
    trainer, tmp_path, monkeypatch, name
):
    check_each_is_a_final_row(*check_pauses(trainer, tmp_path, monkeypatch, CASES[name]))


def counted(rows):
    return Counter(rows[sorted(set(rows) - {"env_steps"})].astype(str).itertuples(index=False))


@pytest.mark.parametrize("name", ["game", "vector"])
def test_so_are_those_of_envs_out_of_lockstep(trainer, tmp_path, monkeypatch, name):
    final, seen = check_pauses(trainer, tmp_path, monkeypatch, CASES[name])
    assert all(set(rows) == set(final) for rows in seen)
    in_first_round = [rows for rows in seen if rows["env_steps"].max() <= 140][-1]
    assert counted(in_first_round) <= counted(final)


@pytest.mark.ray
def test_and_those_of_remote_workers(trainer, tmp_path, monkeypatch):
    case = CASES["lockstep"] | {"workers": 2}
    check_each_is_a_final_row(*check_pauses(trainer, tmp_path, monkeypatch, case))
