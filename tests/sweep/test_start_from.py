from pathlib import Path

import pytest

from rlsweep.errors import InputError
from rlsweep.results.store import Store
from rlsweep.sweep.start_from import load_start, top_policy

DATA = Path(__file__).parents[1] / "data"


def test_the_last_policy_can_be_named_as_well_as_the_best():
    store = Store(DATA / "format-1")
    [trial, *_] = [
        trial.id
        for trial in store.sweep().all_trials()
        if store.policy(trial.id, "best")[1] != store.policy(trial.id, "last")[1]
    ]
    for suffix, which in (("", "best"), (":best", "best"), (":last", "last")):
        assert top_policy(f"format-1:{trial}{suffix}", DATA) == store.policy(trial, which)[1]
    start = load_start(f"format-1:{trial}:last", DATA, "")
    assert start.for_seed(0).env_steps == store.manifest(trial).summary.env_steps
    lasts = [store.policy(trial.id, "last")[1] for trial in store.sweep().trials]
    assert all(start.data in lasts for start in load_start("format-1:last", DATA, "").by_seed.values())


def test_a_file_is_no_folder_of_results(tmp_path):
    (tmp_path / "policy.zip").touch()
    assert top_policy("policy.zip", tmp_path) is None
    with pytest.raises(InputError, match="Name the folder that the policy came from"):
        load_start("policy.zip", tmp_path, "")
