"""What ``rlsweep submit`` runs on the cluster's head, in the folder that it uploaded."""

import os
import pickle
import signal
import sys
from dataclasses import replace
from pathlib import Path

from rlsweep.errors import InputError, RlsweepError


def main(marker: str) -> int:
    from rlsweep.cli.running import run_and_show
    from rlsweep.results.sharing import require_shared
    from rlsweep.results.store import Store
    from rlsweep.sweep.options import JOB_FILE
    from rlsweep.sweep.progress import Display
    from rlsweep.text.formats import say

    plan, location, options = pickle.loads(Path(JOB_FILE).read_bytes())
    try:
        try:
            require_shared(location, marker)
        except InputError as error:
            raise InputError(location, f"the cluster's head {error.cause}", error.remedy) from None
        store = Store(location)
        store.folder.delete(marker)
        options = replace(options, address=os.environ["RAY_ADDRESS"])
        return run_and_show(plan, store, options, Display(), to=None)
    except RlsweepError as error:
        say(str(error))
        return error.exit_status


if __name__ == "__main__":
    # A head that was started in the background hands down an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        sys.exit(main(sys.argv[1]))
    except KeyboardInterrupt:
        sys.exit(130)
    except ModuleNotFoundError as error:
        print(
            f"{sys.executable}: the cluster's head lacks {error.name}.\n  Install rlsweep's "
            "dependencies on every node, and run `ray start` with their environment activated.",
            file=sys.stderr,
        )
        sys.exit(2)
