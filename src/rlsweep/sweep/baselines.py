"""The baselines that an experiment's variants name, each loaded once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rlsweep.errors import InputError
from rlsweep.evaluation.baselines import RANDOM, Baseline
from rlsweep.evaluation.baselines.sources import load_baseline
from rlsweep.evaluation.demonstrations.sources import dataset_of, label_of
from rlsweep.results.records import DEMONSTRATOR
from rlsweep.spec.experiment import Experiment, Variant

Loaded = Mapping[str, Baseline]
"""By the name and the source, as they are written."""


def load_baselines(experiment: Experiment, variants: Sequence[Variant]) -> Loaded:
    loaded: dict[str, Baseline] = {}
    named: dict[tuple[str, str], str] = {}
    for variant in (variant for variant in variants if variant.settings.baselines):
        from rlsweep.sweep.start_from import top_policy  # It ranks trials, so it imports pandas.

        settings = variant.settings.for_evaluation()
        if settings.evaluation is None and settings.test is None:
            cause = "with `evaluation: false` there are no episodes for a baseline to play."
            remedy = "Turn evaluation on, or add `test: true`."
            raise InputError(variant.place("baselines"), cause, remedy)
        env = repr(
            (settings.env, settings.env_config, settings.wrappers, settings.max_episode_steps)
        )
        for name, key, source in _written(variant):
            place = variant.place(f"baselines.{name}", "baselines")
            if named.setdefault((name, env), key) != key:
                cause = f"two baselines on one env are called {name}, and would share a row."
                raise InputError(place, cause, "List both under baselines, each by its own name.")
            if key not in loaded:
                loaded[key] = load_baseline(
                    name,
                    source,
                    experiment.base_dir,
                    place,
                    settings.files,
                    stored_policy=top_policy,
                )
    return loaded | dict(_demonstrators(experiment, variants))


def baselines_of(variant: Variant, loaded: Loaded) -> dict[str, Baseline]:
    """By name, and ``random`` comes with them."""
    found = {name: loaded[key] for name, key, _ in _written(variant)}
    if variant.settings.evaluation and (player := loaded.get(_demonstrator_key(variant))):
        # One that is a baseline too needs no second row.
        found = {name: each for name, each in found.items() if each.identity != player.identity}
        found[player.name] = player
    return found | {RANDOM.name: RANDOM} if found else {}


def require_own_names(variant: Variant) -> None:
    names = variant.settings.baselines
    if names and variant.name in (*names, RANDOM.name):
        cause = (
            f"a baseline and a variant are both called {variant.name}, and so would two rows be."
        )
        place = variant.place(f"baselines.{variant.name}", "baselines")
        raise InputError(place, cause, f"Rename one, such as to my-{variant.name}.")


def stand_ins(variants: Iterable[Variant]) -> dict[int, str]:
    """By its id, the text that finds a loaded baseline where its Python object cannot go."""
    sources = [source for variant in variants for _, _, source in _written(variant)]
    parts = (p for s in sources for p in (s.values() if isinstance(s, Mapping) else [s]))
    return {id(part): text for part in parts if (text := _as_text(part)) is not part}


def _demonstrators(
    experiment: Experiment, variants: Sequence[Variant]
) -> Iterator[tuple[str, Baseline]]:
    """Whoever plays a variant's demonstrations is scored as a baseline is."""
    names: list[str] = []
    for key, variant in {_demonstrator_key(variant): variant for variant in variants}.items():
        source, base_dir = variant.settings.demonstrations, experiment.base_dir
        if source and not dataset_of(source, base_dir):
            from rlsweep.sweep.start_from import top_policy

            given, place = experiment.objects.get(source, source), variant.place("demonstrations")
            names.append(label := label_of(given))
            name = f"{label}{f' {names.count(label)}' * (names.count(label) > 1)}{DEMONSTRATOR}"
            files = variant.settings.files
            yield key, load_baseline(name, given, base_dir, place, files, top_policy)


def _demonstrator_key(variant: Variant) -> str:
    return f"demonstrations: {variant.settings.demonstrations}"


def _written(variant: Variant) -> Iterator[tuple[str, str, Any]]:
    for name, source in (variant.document.data.get("baselines") or {}).items():
        if source is not None:
            yield str(name), repr((name, _as_text(source))), source


def _as_text(source: Any) -> Any:
    if isinstance(source, Mapping):
        return {key: _as_text(part) for key, part in source.items()}
    if isinstance(source, list):
        return list(map(str, source))
    return source if isinstance(source, str | bool | None) else f"<object {id(source)}>"
