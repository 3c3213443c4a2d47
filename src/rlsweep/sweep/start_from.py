"""Finding the stored policies that ``start_from`` names."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from rlsweep.analysis.ranking import top_trial
from rlsweep.errors import InputError
from rlsweep.planning.start import StartPolicies, StartPolicy
from rlsweep.planning.trials import PlannedVariant
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import VariantRecord
from rlsweep.results.store import Store
from rlsweep.spec.trial import Trial


def split_source(written: str, base_dir: Path) -> tuple[str, str | None]:
    """``FOLDER`` or ``FOLDER:TRIAL`` as a location and a trial. A name may hold a colon."""
    named = re.fullmatch(r"(..+):(\w+)", written)
    folder, trial = (
        named.groups() if named and not (base_dir / written).is_dir() else (written, None)
    )
    return folder if "://" in folder else str(base_dir / Path(folder).expanduser()), trial


def load_start(written: str, base_dir: Path, place: str) -> StartPolicies:
    """The best policies of the folder's top variant, or that of the one trial that is named."""
    location, trial = split_source(written, base_dir)
    try:
        store = Store(location)
        if (sweep := store.find_sweep()) is None:
            raise InputError(
                location, f"there are no results in {location}.", _hint(written, base_dir)
            )
        trials = {stored.id: stored for stored in sweep.all_trials()}
        if trial is not None and trial not in trials:
            remedy = "`rlsweep table --trials` lists that folder's trials."
            raise InputError(location, f"there is no trial {trial}.", remedy)
        top = trials[trial or top_trial(StoredSweep.open(store))]
        seeds = [t for t in sweep.trials if t.variant.name == top.variant.name]
        used = [top] if trial else _finished(store, seeds)
        by_seed = {stored.seed: _best_policy(store, stored.id) for stored in used}
    except InputError as error:
        remedy = error.remedy.replace("Name a trial;", "Name a trial, as in FOLDER:TRIAL;")
        raise InputError(place, f"start_from {written}: {error.cause}", remedy) from error
    label = written if trial or len(sweep.variants) == 1 else f"{written} ({top.variant.name})"
    return StartPolicies(
        label, None if trial else store.folder.location, top.variant.settings, by_seed, top.seed
    )


def require_other_folder(variants: Iterable[PlannedVariant], out: Store) -> None:
    """Each run would otherwise begin with the last one's policy, and none would ever be kept."""
    for planned in variants:
        source = planned.start and planned.start.folder
        if source and os.path.realpath(source) == os.path.realpath(out.folder.location):
            cause = "start_from names the folder that this run writes to."
            remedy = "Give another --out, or name one trial, as in FOLDER:TRIAL."
            raise InputError(planned.place("start_from"), cause, remedy)


def _finished(store: Store, trials: list[Trial[VariantRecord]]) -> list[Trial[VariantRecord]]:
    """A policy that is still changing would make new trials of every run. Failed seeds give way."""
    statuses = [manifest.status for manifest in store.manifests([t.id for t in trials]).values()]
    if "finished" not in statuses or {"pending", "running", "interrupted"} & set(statuses):
        cause = f"only {statuses.count('finished')} of its {len(trials)} seeds have finished."
        remedy = "Run that experiment to its end, or name one trial, as in FOLDER:TRIAL."
        raise InputError(store.folder.location, cause, remedy)
    return [t for t, status in zip(trials, statuses, strict=True) if status == "finished"]


def _best_policy(store: Store, trial: str) -> StartPolicy:
    manifest = store.manifest(trial)
    if "best" not in manifest.policies:
        cause = f"trial {trial} has saved no policy yet; it is {manifest.status}."
        raise InputError(store.folder.location, cause, "Choose another trial.")
    best_at = manifest.summary.best_env_steps
    env_steps = manifest.summary.env_steps if best_at is None else best_at
    return StartPolicy(store.policy(trial, "best")[1], env_steps)


def _hint(written: str, base_dir: Path) -> str:
    if Path(split_source(written, Path.cwd())[0], "sweep.json").is_file():
        try:
            meant = os.path.relpath(written, base_dir)
        except ValueError:  # On Windows, no relative path leads to another drive.
            meant = str(Path(written).resolve())
        return f"Paths are relative to the experiment file, so write {meant}."
    return "Run that experiment first, and give its results folder relative to this file."
