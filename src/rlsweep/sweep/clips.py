"""Recording each leader's play for the report, once all is scored.

A child process renders, even under ``--in-process``, so that no render can open a window or cost
more than its clip.
"""

import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from typing import Any

from rlsweep.envs.adapters.vec_env import Record
from rlsweep.envs.crashes import results_apart
from rlsweep.envs.request import EnvRequest
from rlsweep.errors import EnvTimeoutError, StorageError
from rlsweep.evaluation.clips import Filming, fault_of, headless
from rlsweep.evaluation.video import COLOUR_CODE
from rlsweep.redaction import masked_text
from rlsweep.results.clips import MOST_BYTES, Recording, read_recording
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import VariantRecord
from rlsweep.spec.trial import Trial
from rlsweep.sweep.session import StoppedError
from rlsweep.sweep.trial_runner import TrialRunner
from rlsweep.training.job import as_shipped

CALL_S = 10.0
"""For one call of the env."""
PATIENCE_S = 40.0
"""For one leader, after which its process is ended."""
EPISODE_S, LEAST_EPISODE_S = 1.0, 0.3
"""The leaders share the first."""


def record_clips(run: TrialRunner) -> None:
    # A grid starts sooner without the statistics.
    from rlsweep.analysis.leaders import leading_trials
    from rlsweep.analysis.table import Table

    # A damaged file is named where the results are shown.
    with suppress(StorageError):
        stored = StoredSweep.open(run.store)
        leaders = leading_trials(Table.of(stored))
        trials = {trial.id: trial for trial in stored.sweep.trials}  # With their names unmasked.
        for leader in leaders:
            before = read_recording(run.store, leader.file)
            if before is None or before.try_again:
                episode_s = max(LEAST_EPISODE_S, EPISODE_S / len(leaders))
                recording = _record(run, trials[leader.trial.id], episode_s)
                if recording and recording != before:
                    run.store.folder.write(leader.file, recording.to_bytes())


def _record(run: TrialRunner, trial: Trial[VariantRecord], episode_s: float) -> Recording | None:
    options, planned = run.options, run.index.variants[trial.variant.name]
    env = run.plan.evaluation_env(planned)
    if env.factory.is_unity:
        return None
    # No late files are noted: one that only the render reads must not count for the trials.
    env = as_shipped(env, {} if options.runtime_env else options.env_homes or {})
    _, policy = run.store.policy(trial.id, "last")
    episodes = _episodes(run, trial.id)
    timeout_s = min(CALL_S, planned.settings.recovery.env_timeout or CALL_S)
    filming = Filming(env, trial.seed, policy, planned.network, episodes, timeout_s, episode_s)
    try:
        found = _play(run, filming, planned.evaluation_request.portable())
    except KeyboardInterrupt:
        raise StoppedError from None
    if run.session.signals:  # Ctrl-C also ends the child, which is no fault of the env's.
        raise StoppedError
    returns = {name: row["episode_return"] for name, row in episodes.items() if len(row) > 1}
    return _to_store(Recording.model_validate(found | {"returns": returns}))


def _episodes(run: TrialRunner, trial: str) -> dict[str, Record]:
    """Of its final score: the one with the median return, and the worst if that returned less."""
    columns = ["kind", "episode_return", "episode_length", "trajectory"]
    rows: Any = run.store.rows(trial, "evaluations", columns).to_dict("records")
    final = [row for row in rows if row["kind"] == "final"]
    final = [row | {"episode": index} for index, row in enumerate(final)]
    if not final:
        return {"leader": {"episode": 0}}
    final.sort(key=lambda row: row["episode_return"])
    median, worst = final[len(final) // 2], final[0]
    is_lower = worst["episode_return"] < median["episode_return"]
    return {"leader": median} | ({"worst": worst} if is_lower else {})


def _play(run: TrialRunner, filming: Filming, request: EnvRequest) -> Record:
    """The trace comes first, so that it outlives a render that ends the process."""
    found: Record = {}
    calls: list[Callable[[], Record]] = [filming.trace, filming.film]
    deadline = time.monotonic() + PATIENCE_S
    try:
        if run.options.in_process:
            with redirect_stdout(sys.stderr):  # Standard output is for results.
                found = calls.pop(0)()
            if not found["modes"]:
                return found

        def is_over() -> bool:
            return run.session.signals > 0 or time.monotonic() > deadline

        apart = [(request, partial(headless, call)) for call in calls]
        for part in results_apart(apart, stopped=is_over):
            found |= part
            calls.pop(0)
        if calls:
            raise EnvTimeoutError(f"{request.name} took more than {PATIENCE_S:g} s to be filmed.")
    except Exception as error:  # Whatever it is, the results are worth more than a clip.
        found |= fault_of(error)
    return found


def _to_store(recording: Recording) -> Recording:
    clips = {}
    for name, clip in recording.clips.items():
        if clip.size is None:
            frames = {step: _masked_frame(text) for step, text in clip.frames.items()}
            clip = clip.model_copy(update={"frames": frames})
        clips[name] = clip.thinned(MOST_BYTES // len(recording.clips))
    trace, problem = None if clips else recording.trace, masked_text(recording.problem)
    return recording.model_copy(update={"clips": clips, "trace": trace, "problem": problem})


def _masked_frame(text: str) -> str:
    """Colour codes would hide a secret from the search, so a frame with one may lose them."""
    plain = COLOUR_CODE.sub("", text)
    safe, coloured = masked_text(plain), masked_text(text)
    return coloured if COLOUR_CODE.sub("", coloured) == safe else safe
