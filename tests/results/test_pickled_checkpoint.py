import io
import pickle
from pathlib import Path

import numpy as np
import pytest

from rlsweep.errors import StorageError
from rlsweep.results.migrations.checkpoint import _Unpickler, lifted_checkpoint
from rlsweep.results.store import Store

STORED = sorted((Path(__file__).parents[1] / "data").glob("format-1*/**/*.pkl"))


def test_every_stored_checkpoint_of_both_engines_loads():
    assert len(STORED) > 20
    for path in STORED:
        assert _Unpickler(io.BytesIO(path.read_bytes())).load().keys() == {"algorithm", "tally"}


def test_an_array_that_is_not_contiguous_loads():
    array = np.arange(12.0).reshape(3, 4)[:, ::2]
    loaded = _Unpickler(io.BytesIO(pickle.dumps(array, protocol=5))).load()
    np.testing.assert_array_equal(loaded, array, strict=True)


@pytest.mark.parametrize("write", [open, np.save])
def test_a_pickle_that_calls_anything_else_is_refused(tmp_path, write):
    class Writes:
        def __reduce__(self):
            return write, (str(tmp_path / "written"), "w")

    file = io.BytesIO(pickle.dumps(Writes()))
    with pytest.raises(StorageError, match=rf"trials/abc: .* names \w+\.{write.__name__}"):
        lifted_checkpoint(file, Store(tmp_path), "abc", None, "fast")
    assert not list(tmp_path.iterdir())
