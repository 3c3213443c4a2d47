"""Finding the stored policies that ``start_from`` names."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from rlsweep.analysis.ranking import top_trial
from rlsweep.errors import InputError
from rlsweep.networks.policy_file import open_policy
from rlsweep.planning.start import StartPolicies, StartPolicy, saved_start
from rlsweep.planning.trials import PlannedVariant
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import VariantRecord
from rlsweep.results.store import Store
from rlsweep.results.trust import require_trusted_network
from rlsweep.spec.trial import Trial


def split_source(written: str, base_dir: Path) -> tuple[str, str | None, str]:
    """``FOLDER[:TRIAL][:last]`` as a location, a trial and a checkpoint. Names may hold colons."""

    def without(pattern: str, text: str) -> tuple[str, str | None]:
        named = re.fullmatch(rf"(..+):({pattern})", text)
        return (named[1], named[2]) if named and not (base_dir / text).is_dir() else (text, None)

    rest, checkpoint = without("best|last", written)
    folder, trial = without(r"\w+", rest)
    location = folder if "://" in folder else str(base_dir / Path(folder).expanduser())
    return location, trial, checkpoint or "best"


def load_start(written: str, base_dir: Path, place: str) -> StartPolicies:
    """The policies of the folder's top variant, or the one trial's or file's that is named."""
    try:
        if (path := base_dir / Path(written).expanduser()).is_file() or _is_zip(path):
            return saved_start(written, open_policy(path))
        return _load(written, base_dir)
    except InputError as error:
        raise InputError(place, f"start_from {written}: {error.cause}", error.remedy) from error


def top_policy(written: str, base_dir: Path) -> bytes | None:
    """That of the top trial, or of the one that is named. None if it names no results folder."""
    location = split_source(written, base_dir)[0]
    if "://" not in location and not Path(location, "sweep.json").is_file():
        return None
    policies = _load(written, base_dir)
    data = policies.for_seed(policies.top_seed).data
    require_trusted_network(Store(location), data, written)
    return data


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def _load(written: str, base_dir: Path) -> StartPolicies:
    location, trial, checkpoint = split_source(written, base_dir)
    if Path(location).is_file():
        cause = "this file is one policy, so there is no trial or checkpoint to choose."
        raise InputError(location, cause, "Name the file alone, or its results folder.")
    store = Store(location)
    if (sweep := store.find_sweep()) is None:
        raise InputError(location, f"there are no results in {location}.", _hint(written, base_dir))
    trials = {stored.id: stored for stored in sweep.all_trials()}
    if trial is not None and trial not in trials:
        remedy = "`rlsweep table --trials` lists that folder's trials."
        raise InputError(location, f"there is no trial {trial}.", remedy)
    try:
        top = trials[trial or top_trial(StoredSweep.open(store))]
    except InputError as error:
        remedy = error.remedy.replace("Name a trial;", "Name a trial, as in FOLDER:TRIAL;")
        raise InputError(location, error.cause, remedy) from error
    seeds = [t for t in sweep.trials if t.variant.name == top.variant.name]
    used = [top] if trial else _finished(store, seeds)
    by_seed = {stored.seed: _policy(store, stored.id, checkpoint) for stored in used}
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


def _policy(store: Store, trial: str, checkpoint: str) -> StartPolicy:
    manifest = store.manifest(trial)
    if checkpoint not in manifest.policies:
        cause = f"trial {trial} has saved no policy yet; it is {manifest.status}."
        raise InputError(store.folder.location, cause, "Choose another trial.")
    best_at = manifest.summary.best_env_steps if checkpoint == "best" else None
    env_steps = manifest.summary.env_steps if best_at is None else best_at
    return StartPolicy(store.policy(trial, checkpoint)[1], env_steps)


def _hint(written: str, base_dir: Path) -> str:
    if Path(split_source(written, Path.cwd())[0], "sweep.json").is_file():
        try:
            meant = os.path.relpath(written, base_dir)
        except ValueError:  # On Windows, no relative path leads to another drive.
            meant = str(Path(written).resolve())
        return f"Paths are relative to the experiment file, so write {meant}."
    return "Run that experiment first, and give its results folder relative to this file."
