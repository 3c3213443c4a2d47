"""Plays a resolved env's probe again."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from rlsweep.envs.crashes import run_apart
from rlsweep.envs.faults import is_env_fault
from rlsweep.envs.loading.importer import unload
from rlsweep.envs.loading.probe import Probe, record_new
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.printing import cut_short
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import global_random_state_kept
from rlsweep.envs.watchdog import Watch
from rlsweep.errors import InputError

# A coin that the env tosses with no seed falls alike in all of these once in 2,000 times.
_PROCESSES, _PLAYS_EACH = 4, 3
_BUDGET_S, _TIMEOUT_S = 1.0, 60.0


def replay_here(env: ResolvedEnv, timeout_s: float | None) -> Probe | None:
    """None if it cannot be built. Its code is imported afresh, so that counters start from 0."""
    watch = Watch(timeout_s or _TIMEOUT_S)
    make = partial(env.make_block, 1) if env.factory.vectorize else env.make
    forget = unload if env.can_reimport else lambda: None
    forget()
    try:
        with global_random_state_kept(), cut_short():
            return record_new(make, watch, env.observations, env.actions, env.roles)
    except BaseException as error:
        if isinstance(error, FileNotFoundError) or not is_env_fault(error):
            raise
        return None
    finally:
        forget()
        watch.stop()


def replay_apart(env: ResolvedEnv, timeout_s: float | None) -> Probe | None:
    """What new processes agree on, if they do. It takes seconds, so it only confirms a change.

    An env may be unrepeatable only now and then, or between processes, or may depend on what this
    process has played before. None of that is a change.
    """
    request, found = EnvRequest(env.facts.name, Path()), []
    try:
        for hash_seed in range(_PROCESSES):  # It orders a set of strings.
            found += run_apart([(request, partial(_replays, env, timeout_s))], hash_seed)[0]
            if not found or any(not probe or found[0].difference(probe) for probe in found):
                return None
    except InputError:
        return None
    return Probe(found[0].digest, confirmed=True)


def _replays(env: ResolvedEnv, timeout_s: float | None) -> list[Probe | None]:
    found: list[Probe | None] = []
    deadline = time.monotonic() + _BUDGET_S
    with suppress(FileNotFoundError):
        while not found or (len(found) < _PLAYS_EACH and time.monotonic() < deadline):
            found.append(replay_here(env, timeout_s))
    return found
