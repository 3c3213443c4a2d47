"""An experiment, and the variants that it expands to."""

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlsweep.algorithms.base import Derived
from rlsweep.algorithms.registry import AUTO
from rlsweep.envs.request import EnvRequest, texts_in
from rlsweep.errors import InputError, InputErrors
from rlsweep.redaction import remember_secrets
from rlsweep.spec.defaults import DEFAULTS
from rlsweep.spec.document import Document
from rlsweep.spec.grid import Group
from rlsweep.spec.layers import lookup, nest, overlap, stack
from rlsweep.spec.metrics import require_recorded
from rlsweep.spec.names import labelled, variant_name
from rlsweep.spec.search import Search, check_dimension
from rlsweep.spec.seeds import AutoSeeds
from rlsweep.spec.settings import MAX_TRIALS, Settings, seed_list
from rlsweep.spec.validation import UnknownKeyError, algorithm_options, settings_from

if TYPE_CHECKING:
    from rlsweep.envs.loading.objects import PythonObject

_ENV_KEYS = (
    "env",
    "imports",
    "files",
    "env_config",
    "wrappers",
    "max_episode_steps",
    "record_info",
    "cameras",
    "action_mask",
    "vectorize",
    "env_python",
    "curriculum",
    "roles",
    "sides",
)


@dataclass(frozen=True)
class Variant:
    name: str
    group: str | None
    swept: Mapping[str, Any]
    settings: Settings
    request: EnvRequest
    document: Document = field(repr=False)
    chosen: Mapping[str, Document] = field(repr=False)
    """The swept values, as they were written."""
    algorithm_options: tuple[str, ...]
    """What ``algorithm: auto`` may choose. The first stands in until the env is loaded."""
    derived: Mapping[str, Derived]
    """The defaults that follow from its task, by dotted key, even where the user wrote another."""

    @property
    def evaluation_request(self) -> EnvRequest:
        """The env that scores policies. It equals ``request`` unless ``evaluation`` changes it."""
        request, settings = self.request, self.settings.for_evaluation()
        paths = {key: ("evaluation", key) for key in _ENV_KEYS}
        places = self.document.places
        return replace(
            request,
            config=settings.env_config,
            wrappers=settings.wrappers,
            max_episode_steps=settings.max_episode_steps,
            lessons=settings.final_lesson(settings.evaluation),
            needs_success=False,
            places={**request.places, **{k: places[p] for k, p in paths.items() if p in places}},
        )

    @property
    def reasons(self) -> dict[str, str]:
        """For each derived setting that the user has left as it is."""
        used = (key for key in self.derived if key == "algorithm" or not self.is_written(key))
        return {key: self.derived[key].reason for key in used}

    def is_written(self, key: str) -> bool:
        section, _, last = key.rpartition(".")
        written = lookup(self.document.data, section) if section else self.document.data
        return isinstance(written, Mapping) and last in written

    def place(self, *keys: str) -> str:
        """Where the first of these dotted keys that the user wrote stands."""
        paths = [tuple(key.split(".")) for key in keys]
        written = [path for path in paths if path in self.document.places]
        return self.document.place(*(written or paths)[0])


@dataclass(frozen=True)
class Experiment:
    name: str
    text: str
    base_dir: Path
    pip: tuple[str, ...]
    base: Document
    groups: tuple[Group, ...]
    overrides: Document
    search: Search | None
    auto_seeds: AutoSeeds | None
    """With it, each variant's ``seeds`` are those of the first wave."""
    objects: Mapping[str, "PythonObject"]
    """What texts in the settings stand for, if the experiment was written in Python."""

    def variants(self, defaults: Mapping[str, Any] = DEFAULTS) -> list[Variant]:
        """Each group crossed with its grid. The error holds all that is wrong with any of them."""
        self._refuse_too_many()
        found: dict[str, Variant] = {}
        errors = InputErrors()
        for group in self.groups:
            for combination in itertools.product(*group.axes.values()):
                chosen = dict(zip(group.axes, combination, strict=True))
                with errors.gathered():
                    variant = self._checked(group, chosen, defaults)
                    if found.setdefault(variant.name, variant) is not variant:
                        raise _repeated(group, chosen, variant.name)
        for dimension in self.search.space if self.search else ():
            with errors.gathered():
                build = partial(self._candidate_with, dimension.key, defaults)
                check_dimension(dimension, build, errors)
        errors.raise_any()
        return list(found.values())

    def _checked(
        self, group: Group, chosen: Mapping[str, Document], defaults: Mapping[str, Any]
    ) -> Variant:
        try:
            variant = self.variant(group, chosen, defaults)
        except InputError as raised:
            # A swept key is misspelt once, however many lines its values take.
            for error in (e for e in (raised, *raised.others) if isinstance(e, UnknownKeyError)):
                for key in (key for key in chosen if overlap(key, error.key)):
                    error.place = group.axes[key][0].origin
            raise
        if self.auto_seeds and self.auto_seeds.by:
            require_recorded(self.auto_seeds.by, variant.settings, self.auto_seeds.place)
        return variant

    def _candidate_with(self, key: str, defaults: Mapping[str, Any], value: Any) -> Variant:
        return self.candidate("", {key: value}, defaults)

    def with_derived(
        self, variant: Variant, defaults: Mapping[str, Any], derived: Mapping[str, Derived]
    ) -> Variant:
        group = next(group for group in self.groups if group.name == variant.group)
        return self.variant(group, variant.chosen, defaults, derived) if derived else variant

    def variant(
        self,
        group: Group,
        chosen: Mapping[str, Document],
        defaults: Mapping[str, Any],
        derived: Mapping[str, Derived] | None = None,
    ) -> Variant:
        layers = [nest(key, value) for key, value in chosen.items()]
        document = stack(self.base, group.layer, *layers, self.overrides)
        if self.auto_seeds:
            document = stack(document, Document({"seeds": self.auto_seeds.min}, document.origin))
        remember_secrets(document.data)
        searched = [dimension.key for dimension in self.search.space] if self.search else []
        options, derived = algorithm_options(document.data, searched), derived or {}
        stand_in = {"algorithm": Derived(options[0], "")} if options else {}
        settings = settings_from(document, defaults, {**stand_in, **derived})
        written = settings.as_written() | ({"algorithm": AUTO} if options else {})
        swept = {key: lookup(written, key) for key in chosen}
        if self.objects:
            swept = labelled(group, chosen, swept, self.objects)
        of_env = {k: v for k, v in written.items() if k not in ("network", "demonstrations")}
        request = EnvRequest(
            settings.env,
            self.base_dir,
            settings.imports,
            settings.env_config,
            settings.wrappers,
            settings.max_episode_steps,
            tuple(settings.record_info),
            settings.cameras,
            {key: document.place(key) for key in _ENV_KEYS if key in document.data},
            None if settings.action_mask == "auto" else settings.action_mask,
            settings.info_reductions,
            settings.vectorize,
            settings.env_python and _interpreter(self.base_dir, settings.env_python),
            files=settings.files,
            roles=settings.roles,
            sides=settings.sides,
            lessons=settings.curriculum.lessons if settings.curriculum else (),
            needs_success=getattr(settings.curriculum, "success_rate", None) is not None,
            objects={t: self.objects[t] for t in texts_in(of_env) if t in self.objects},
        )
        _require_objects(request, written, self.objects)
        name = variant_name(group, chosen, swept) or settings.algorithm
        return Variant(
            name, group.name, swept, settings, request, document, chosen, options, derived
        )

    def candidate(
        self,
        name: str,
        proposed: Mapping[str, Any],
        defaults: Mapping[str, Any],
        derived: Mapping[str, Derived] | None = None,
    ) -> Variant:
        """The variant with these values for the keys of the search's space."""
        assert self.search is not None
        places = {dimension.key: dimension.place for dimension in self.search.space}
        chosen = {key: Document(value, places[key]) for key, value in proposed.items()}
        return replace(self.variant(self.groups[0], chosen, defaults, derived), name=name)

    def _refuse_too_many(self) -> None:
        total = 0
        for group in self.groups:
            document = stack(self.base, group.layer, self.overrides)
            try:
                seeds = len(
                    seed_list(document.data.get("seeds", Settings.model_fields["seeds"].default))
                )
            except ValueError:
                # Unless it is `auto`, validation reports it with its line.
                seeds = self.auto_seeds.max if self.auto_seeds else 1
            total += seeds * math.prod(len(options) for options in group.axes.values())
            if total > MAX_TRIALS:
                places = [options[0].origin for options in group.axes.values()]
                raise InputError(
                    places[0] if places else document.place("seeds"),
                    f"this makes {total:,} trials or more, and the limit is {MAX_TRIALS:,}.",
                    "Sweep fewer values or seeds, or use search.",
                )


def _require_objects(
    request: EnvRequest, written: Mapping[str, Any], objects: Mapping[str, "PythonObject"]
) -> None:
    """Stored settings, such as a search's best.yaml, name objects that only Python can give."""
    for text in texts_in(written):
        if re.fullmatch(r"<[^<>]+ [0-9a-f]{12}>", text) and text not in objects:
            cause = f"{text} stands for an object from a script or notebook."
            remedy = "Give the object itself in its place, as in rlsweep.run(file, overrides=...)."
            raise InputError(request.place("env"), cause, remedy)


def _interpreter(base_dir: Path, written: str) -> str:
    """A venv's python is a symlink, and following it would leave the venv."""
    path = base_dir / Path(written).expanduser()
    return str(path.parent.resolve() / path.name)


def _repeated(group: Group, chosen: Mapping[str, Document], name: str) -> InputError:
    later = [value for key, value in chosen.items() if value is not group.axes[key][0]]
    return InputError(
        later[0].origin if later else group.layer.origin,
        f"the variant {name} comes up twice.",
        "List each value once. A value that is a list needs its own brackets: [[64, 64], [256]].",
    )
