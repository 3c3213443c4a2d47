import json
import shutil
from pathlib import Path

import pytest

from rlsweep.errors import InputError
from rlsweep.results.store import Store
from rlsweep.sweep.start_from import load_start, top_policy

DATA = Path(__file__).parents[1] / "data"


def test_the_last_policy_can_be_named_as_well_as_the_best(tmp_path):
    store = Store(shutil.copytree(DATA / "format-3", tmp_path / "old"))
    ids = [trial.id for trial in store.sweep().trials]
    # Each stored best policy is also the last, so every trial gets its neighbour's as its best.
    for trial, other in zip(ids, [*ids[1:], ids[0]], strict=True):
        folder, name = tmp_path / "old/trials" / trial, store.manifest(other).policies["last"]
        shutil.copy(folder.parent / other / name, folder)
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["policies"]["best"] = name
        (folder / "manifest.json").write_text(json.dumps(manifest))
    for suffix, which in (("", "best"), (":best", "best"), (":last", "last")):
        assert top_policy(f"old:{ids[0]}{suffix}", tmp_path) == store.policy(ids[0], which)[1]
    best, last = (load_start(name, tmp_path, "").by_seed for name in ("old", "old:last"))
    assert best.keys() == last.keys() and all(best[seed].data != last[seed].data for seed in best)


def test_a_file_is_no_folder_of_results(tmp_path):
    (tmp_path / "policy.zip").touch()
    assert top_policy("policy.zip", tmp_path) is None
    with pytest.raises(InputError, match=r"start_from policy\.zip: this is not a zip"):
        load_start("policy.zip", tmp_path, "")
