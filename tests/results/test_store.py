import errno
import json
import os

import pandas as pd
import pytest

from rlsweep.errors import InputError, StorageError
from rlsweep.results.lease import in_use, lease
from rlsweep.results.records import SweepRecord
from rlsweep.results.store import Store
from rlsweep.results.summary import score_figures, training_figures
from rlsweep.results.writer import MAX_CHUNKS, TrialWriter


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "résultats 1")


def commit(store, steps, *, checkpoint=True, trial="t", **row):
    writer = TrialWriter(store, trial)
    writer.pending["episodes"] += [{"env_steps": step, **row} for step in steps]
    writer.commit(checkpoint=(steps[-1], [b"state"]) if checkpoint else None, status="running")
    return writer


def stored(store):
    return store.rows("t", "episodes")["env_steps"].tolist()


def test_rows_past_the_checkpoint_are_shown_but_never_doubled(store):
    commit(store, [1, 2])
    commit(store, [3, 4], checkpoint=False)
    assert stored(store) == [1, 2, 3, 4]
    commit(store, [3, 4, 5])
    assert stored(store) == [1, 2, 3, 4, 5]


@pytest.mark.slow
def test_old_checkpoints_are_pruned_and_chunks_merged(store):
    for step in range(40):
        commit(store, [step])
    names = store.folder.files("trials/t")
    assert sum("checkpoint" in name for name in names) == 1
    assert len(names) <= MAX_CHUNKS + 3
    assert stored(store) == list(range(40))


@pytest.mark.parametrize("good_writes", range(4))
def test_a_full_disk_leaves_the_last_commit_whole(store, monkeypatch, good_writes):
    commit(store, [1, 2])
    outcomes = iter([None] * good_writes)

    def fsync(descriptor):
        if next(outcomes, "full"):
            raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        commit(store, [3])
    assert stored(store) == [1, 2]
    with TrialWriter(store, "t").checkpoint() as file:
        assert file.read() == b"state"
    writer = commit(store, [3])
    assert len(store.folder.files("trials/t")) == len(writer.manifest.files()) + 2


@pytest.mark.slow
def test_a_reader_follows_chunks_that_were_merged_under_it(store, monkeypatch):
    for step in range(MAX_CHUNKS):
        commit(store, [step])
    stale = [store.manifest("t")]
    commit(store, [MAX_CHUNKS])
    current = store.manifest
    monkeypatch.setattr(store, "manifest", lambda trial: stale.pop() if stale else current(trial))
    assert len(stored(store)) == MAX_CHUNKS + 1


def test_info_of_mixed_types_is_kept(store):
    writer = TrialWriter(store, "t")
    writer.pending["episodes"] += [{"k": 1.5}, {"k": "high"}, {}]
    writer.commit(checkpoint=(1, []))
    commit(store, [2], k=True)
    assert store.rows("t", "episodes")["k"].dropna().tolist() == ["1.5", "high", True]


def test_a_cut_off_file_is_named_and_spoils_no_other_trial(store):
    chunk = commit(store, [1]).manifest.chunks["episodes"][0]
    commit(store, [1], trial="other")
    store.folder.write(f"trials/t/{chunk}", store.trial_file("t", chunk)[:50])
    with pytest.raises(StorageError, match=rf"(?s){chunk}.*cut off.*Delete"):
        stored(store)
    store.folder.write("trials/t/manifest.json", b'{"status": "fini')
    found = store.manifests(["t", "other", "unborn"])
    assert [manifest.status for manifest in found.values()] == ["failed", "running", "pending"]


def test_a_folder_that_is_not_ours_to_read(store):
    with pytest.raises(InputError, match="no results here"):
        store.sweep()
    store.folder.write("sweep.json", b"{")
    with pytest.raises(StorageError, match="cut off"):
        store.sweep()
    newer = SweepRecord(name="x", engine="fast").model_dump() | {"format_version": 99}
    store.folder.write("sweep.json", json.dumps(newer).encode())
    with pytest.raises(InputError, match="Upgrade rlsweep"):
        store.sweep()


def test_a_folder_takes_one_run_at_a_time(store):
    with lease(store.folder):
        assert in_use(store.folder)
        with pytest.raises(InputError, match="another run"), lease(Store(store.folder.path).folder):
            pass
    assert not in_use(store.folder)


def figures(returns, target):
    steps = [10 * (n + 1) for n in range(len(returns))]
    episodes = pd.DataFrame({"env_steps": steps, "episode_return": returns, "wall_time_s": steps})
    iterations = pd.DataFrame({"env_steps": [400], "gradient_steps": [40]})
    return training_figures(episodes, iterations, 10 * len(returns), target)


def test_training_figures():
    found = figures([0.0] * 20 + [20.0] * 20, target=10)
    assert (found["train_return"], found["steps_to_target"]) == (20, 300)
    assert (found["time_to_target_s"], found["gradient_steps_to_target"]) == (300, 30)
    assert found["auc"] == pytest.approx(sum(range(1, 20)) / 40)


def test_a_lucky_first_episode_does_not_reach_the_target():
    assert figures([100.0] + [0.0] * 39, target=10)["steps_to_target"] is None


def test_a_missing_figure_is_missing_and_not_zero():
    assert {figures([], 1)[key] for key in ("train_return", "auc", "steps_to_target")} == {None}
    assert "success_rate" not in score_figures([{"episode_return": 1}], ())


def test_success_counts_every_episode():
    rows = [
        {"episode_return": 2, "is_success": True, "outcome": "goal", "k": 4.0},
        {"episode_return": 0},
    ]
    assert score_figures(rows, ("k",)) == {
        "final_return": 1,
        "success_rate": 0.5,
        "cut_rate": 0,
        "outcomes": {"goal": 0.5},
        "final_info": {"k": 4},
    }
