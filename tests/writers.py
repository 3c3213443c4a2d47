"""Two writers of one trial, on a disk or on S3."""

import itertools
import json
from contextlib import suppress

from rlsweep.errors import ReplacedError
from rlsweep.results.store import Store
from rlsweep.results.writer import TrialWriter


def run_on(location):
    store = Store(location)
    store.begin_run()
    return store


def commit(writer, step):
    writer.pending["episodes"].append({"env_steps": step})
    writer.commit(checkpoint=(step, [b"%d" % step]), status="running")


def rows_and_state(store):
    state = store.trial_file("t", store.manifest("t").checkpoint.file)
    return store.rows("t", "episodes")["env_steps"].tolist(), int(state)


def check_a_writer_frozen_at(location, moment, successor_saves):
    """A later run takes over just before the first one's request number ``moment``.

    Returns False if there were not that many.
    """
    old = run_on(location)
    commit(TrialWriter(old, "t"), 1)
    requests, successors = itertools.count(), []

    def freezing(request):
        def frozen(*arguments):
            if next(requests) == moment:
                successors.append(TrialWriter(run_on(location), "t"))
                if successor_saves:
                    commit(successors[0], 10)
            return request(*arguments)

        return frozen

    for name in "read", "create", "delete", "children":
        setattr(old.folder, name, freezing(getattr(old.folder, name)))
    with suppress(ReplacedError):
        commit(TrialWriter(old, "t"), 2)
    if not successors:
        return False
    [new], reader = successors, Store(location)
    with new.checkpoint() as file:
        assert int(file.read()) == new.manifest.checkpoint.env_steps
    if successor_saves:
        assert reader.manifest("t") == new.manifest
        plain = json.loads(reader.folder.read("trials/t/manifest.json"))
        assert plain["checkpoint"]["env_steps"] == 10
    rows = new.stored("episodes")["env_steps"].tolist()
    commit(new, 20)
    assert rows_and_state(reader) == ([*rows, 20], 20)
    assert len(reader.folder.children("trials/t")) == len(new.manifest.files()) + 2
    return True
