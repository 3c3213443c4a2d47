"""``best.yaml``: a search's winner as an ordinary experiment."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from rlsweep.envs.loading.tracking import named_paths
from rlsweep.json_losses import with_losses
from rlsweep.planning.trials import PlannedVariant
from rlsweep.results.migrations.outputs import is_unstamped_best
from rlsweep.results.outputs import write_output
from rlsweep.spec.metrics import column_of
from rlsweep.spec.settings import Settings
from rlsweep.sweep.trial_runner import TrialRunner

BEST_FILE = "best.yaml"
BASELINE = "baseline"
_PATH_KEY = re.compile(r"(?i)path|dir|folder|root|data|file")


def write_best(
    run: TrialRunner, winner: PlannedVariant, scores: Mapping[str, float | None]
) -> None:
    """Every learning setting is spelt out, so that a later change of defaults cannot alter it."""
    experiment, folder = run.plan.experiment, run.store.folder
    assert experiment.search is not None
    plain = {
        name
        for name, field in Settings.model_fields.items()
        if getattr(winner.settings, name) == field.get_default(call_default_factory=True)
    }
    # A cluster's results are read on another machine, where only the user's own paths make sense.
    start = folder.path if run.options.address is None else None
    envs = run.plan.resolved, run.plan.evaluation_env, run.plan.test_env
    snapshots = [env(winner).snapshot for env in envs]
    modules = {n: Path(s.root, path) for s in snapshots for n, path in s.modules.items()}

    def as_file(settings: dict[str, Any]) -> dict[str, Any]:
        return {
            "name": f"{experiment.name}-best",
            **_repointed(settings, modules, experiment.base_dir, start),
            "engine": winner.engine,
            **({"pip": list(experiment.pip)} if experiment.pip else {}),
        }

    def is_older(text: str) -> bool:
        variants = [trial.variant for trial in run.store.sweep().all_trials()]
        finalists = (as_file(v.settings) for v in variants if v.phase == "confirm")
        return is_unstamped_best(text, finalists)

    objective, baseline = column_of(experiment.search.settings.objective), scores.get(BASELINE)
    against = "" if baseline is None else f", against {baseline:.6g} for the baseline"
    if winner.name == BASELINE:
        against = ". They are the file's own, as no candidate did better"
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    text.write(f"# The search's best settings. Their mean {objective} on these seeds, which chose ")
    text.write(f"them, is {scores[winner.name]:.6g}{against}.\n")
    written = with_losses(winner.settings.as_written(), winner.settings.json_losses)
    yaml.dump(as_file({key: value for key, value in written.items() if key not in plain}), text)
    place = write_output(folder, BEST_FILE, text.getvalue(), is_older)
    run.display.note(f"The best settings: {place}")


def _repointed(
    written: dict[str, Any], modules: Mapping[str, Path], base_dir: Path, start: Path | None
) -> dict[str, Any]:
    """Paths are relative to the file that holds them, so they must now lead from ``start``."""

    def from_start(path: Path) -> str:
        # On Windows no relative path leads from one drive to another.
        if start is None or path.drive.lower() != start.resolve().drive.lower():
            return str(path)
        return os.path.relpath(path, start.resolve())

    def with_files_moved(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: with_files_moved(inner, str(name)) for name, inner in value.items()}
        if isinstance(value, list):
            return [with_files_moved(inner, key) for inner in value]
        # `split: test` is a word, even beside a folder of that name.
        is_word = isinstance(value, str) and value.isidentifier() and not _PATH_KEY.search(key)
        if is_word and (base_dir / value).is_dir():
            return value
        # A file in the current folder is found there again, wherever the experiment is.
        if any(named_paths(value, base_dir)) and not any(named_paths(value, Path.cwd())):
            return from_start((base_dir / value).resolve())
        return value

    def moved(reference: str) -> str:
        name, colon, attribute = (
            reference.rpartition(":") if ":" in reference else (reference, "", "")
        )
        if name in modules:
            path = modules[name]
            path = path.parent if path.name == "__init__.py" else path
        elif name.endswith(".py") or "/" in name:
            path = (base_dir / Path(name).expanduser()).resolve()
        else:
            return reference
        return f"{from_start(path)}{colon}{attribute}"

    def with_sources_moved(source: Any) -> Any:
        if isinstance(source, dict):
            return {key: with_sources_moved(inner) for key, inner in source.items()}
        if not isinstance(source, str) or source == "random":
            return source
        name, colon, rest = source.partition(":")
        path, module = base_dir / Path(name).expanduser(), base_dir / name.replace(".", "/")
        # A module, a file or a results folder, or a saved policy whose .zip was left out.
        is_module = colon and all(part.isidentifier() for part in name.split("."))
        paths = [Path(f"{module}.py"), module] if is_module else []
        if found := next(filter(Path.exists, [*paths, path]), None):
            return f"{from_start(found.resolve())}{colon}{rest}"
        saved = Path(f"{path}.zip")
        return from_start(saved.resolve()) if saved.exists() else source

    def with_options_moved(section: dict[str, Any]) -> dict[str, Any]:
        changed = {}
        if section.get("env_config"):
            changed["env_config"] = with_files_moved(section["env_config"])
        if section.get("wrappers"):
            changed["wrappers"] = [
                moved(entry)
                if isinstance(entry, str)
                else {moved(k): with_files_moved(v) for k, v in entry.items()}
                for entry in section["wrappers"]
            ]
        return section | changed

    changed: dict[str, Any] = {"env": moved(written["env"])} if ":" in written["env"] else {}
    if "imports" in written:
        changed["imports"] = [moved(entry) for entry in written["imports"]]
    for key in ("evaluation", "test"):
        if written.get(key):
            changed[key] = with_options_moved(written[key])
    for key in written.keys() & {"baselines", "network", "demonstrations"}:
        changed[key] = with_sources_moved(written[key])
    if written.get("network_config"):
        changed["network_config"] = with_files_moved(written["network_config"])
    for key in ("start_from", "env_python"):
        if written.get(key) and "://" not in written[key]:
            path = base_dir / Path(written[key]).expanduser()
            changed[key] = from_start(path.parent.resolve() / path.name)
    return with_options_moved(written) | changed
