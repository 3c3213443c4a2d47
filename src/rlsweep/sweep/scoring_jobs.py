"""One player's episodes as a job, and playing many such jobs.

They need no learner and no Ray. Child processes play them, so that a crash or a hang in the user's
code costs only its own score.
"""

import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.crashes import results_apart
from rlsweep.envs.loading.edits import require_unchanged
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream
from rlsweep.envs.user_code import UserNetwork
from rlsweep.errors import RlsweepError, StorageError
from rlsweep.evaluation.baselines import Baseline
from rlsweep.evaluation.scoring import match, play, policy_player
from rlsweep.networks.multi_policy import StoredPolicy
from rlsweep.networks.policy_file import read_policy
from rlsweep.results.folder import Folder
from rlsweep.results.scores import Rows, Score

_STREAMS = {"validation": Stream.FINAL, "test": Stream.TEST}
_POLL_S = 0.1


@dataclass(frozen=True)
class ScoringJob:
    wanted: Score
    who: str
    player: Baseline | Folder
    """For a trial, the folder that holds its policy."""
    env: ResolvedEnv
    request: EnvRequest
    timeout_s: float
    network: UserNetwork | None
    opponent: Baseline | None = None
    opponent_network: UserNetwork | None = None
    """That of the trial which ``wanted.opponent`` names."""

    def play(self) -> Rows:
        wanted, player, episodes = self.wanted, self.player, range(self.wanted.episodes)
        require_unchanged(self.env, self.timeout_s, replay=False)
        stream = _STREAMS[wanted.split]
        with closing(SeededEnv(self.env, wanted.seed, stream, 0, self.timeout_s)) as env:
            if isinstance(player, Baseline):
                return player.score(env, episodes, self.timeout_s)
            policy = _policy(player, wanted.player, self.network)
            if self.opponent:
                with self.opponent.playing(env, self.timeout_s) as opponent:
                    return play(policy_player(policy), env, episodes, opponent=opponent)
            if wanted.opponent:
                other = _policy(player, wanted.opponent.player, self.opponent_network)
                return match(policy, other, env, episodes)
            return play(policy_player(policy), env, episodes)

    def falls_with(self, other: "ScoringJob") -> bool:
        """A baseline's row needs every seed, so after one fault the rest would be for nothing."""
        return self._subject == other._subject

    @property
    def _subject(self) -> tuple[str, ...]:
        player = self.opponent.identity if self.opponent else self.wanted.player
        return player, self.wanted.split, self.wanted.env


def _policy(folder: Folder, path: str, network: UserNetwork | None) -> StoredPolicy:
    if (data := folder.read(path)) is None:
        remedy = "Delete its folder and run the experiment again to train it afresh."
        raise StorageError(folder.place(path), "this file is missing.", remedy)
    return read_policy(data, folder.place(path), network)


Played = Iterator[tuple[ScoringJob, Rows | RlsweepError]]


def play_here(jobs: list[ScoringJob], meanwhile: Callable[[], None]) -> Played:
    while jobs:
        meanwhile()
        job, *jobs = jobs
        result: Rows | RlsweepError
        try:
            # Standard output is for results.
            with redirect_stdout(sys.stderr):
                result = job.play()
        except RlsweepError as error:
            result, jobs = error, [other for other in jobs if not other.falls_with(job)]
        yield job, result


def play_apart(jobs: list[ScoringJob], count: int, meanwhile: Callable[[], None]) -> Played:
    results: queue.SimpleQueue[tuple[ScoringJob, Rows | RlsweepError]] = queue.SimpleQueue()
    stopped = threading.Event()

    def serve(left: list[ScoringJob]) -> None:
        while left and not stopped.is_set():
            calls = [(job.request, partial(play_quietly, job)) for job in left]
            try:
                for rows in results_apart(calls, stopped=stopped.is_set):
                    results.put((left.pop(0), rows))
            except RlsweepError as error:
                results.put((job := left.pop(0), error))
                left = [other for other in left if not other.falls_with(job)]

    with ThreadPoolExecutor(count) as pool:
        try:
            shares = [pool.submit(serve, jobs[n::count]) for n in range(count)]
            while not (all(share.done() for share in shares) and results.empty()):
                try:
                    result = results.get(timeout=_POLL_S)
                except queue.Empty:
                    result = None
                # First, since Ctrl-C also ends the children, which is no fault of theirs.
                meanwhile()
                if result:
                    yield result
            for share in shares:
                share.result()
        finally:
            stopped.set()


def play_quietly(job: ScoringJob) -> Rows:
    """An env that prints at each step would bury the table. ``--in-process`` shows it."""
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        return job.play()
