"""``sweep`` and ``groups``: the combinations that an experiment asks for."""

from collections.abc import Mapping
from dataclasses import dataclass

from rlsweep.errors import InputError, InputErrors
from rlsweep.spec.document import Document
from rlsweep.spec.layers import leaves, mapping, overlap, undotted

Axes = dict[str, list[Document]]


@dataclass(frozen=True)
class Group:
    """Overrides, and the whole grid that they are crossed with."""

    name: str | None
    layer: Document
    axes: Axes


def read_groups(file: Document, fixed: list[str], errors: InputErrors) -> list[Group]:
    """The file's groups, or one without a name. Axes for the ``fixed`` keys are collapsed."""
    shared = _axes(file, errors)
    named = Document({}, file.origin)
    if "groups" in file.data:
        with errors.gathered():
            named = mapping(file.child("groups"), "groups", "groups: {small: {num_envs: 4}}")
    groups = []
    for name in named.data:
        with errors.gathered():
            body = mapping(named.child(name), f"the group {name}", f"{name}: {{algorithm: dqn}}")
            layer = undotted(body, errors, skip=("sweep",))
            groups.append(Group(str(name), layer, {**shared, **_axes(body, errors)}))
    if len({group.name for group in groups}) < len(groups):
        raise InputError(named.origin, "two groups have the same name.", "Rename one.")
    for group in groups:
        for key, place in leaves(group.layer):
            for swept, options in group.axes.items():
                if overlap(key, swept):
                    cause = f"the group {group.name} sets {key}, but {swept} is swept at "
                    remedy = "Remove one, or move that sweep into the groups that need it."
                    errors.add(InputError(place, f"{cause}{options[0].origin}.", remedy))
    return [
        Group(g.name, g.layer, {k: v for k, v in g.axes.items() if not _collapsed(k, fixed)})
        for g in groups or [Group(None, Document({}, file.origin), shared)]
    ]


def _collapsed(key: str, fixed: list[str]) -> bool:
    return any(f"{key}.".startswith(f"{other}.") for other in fixed)


def _axes(owner: Document, errors: InputErrors) -> Axes:
    axes: Axes = {}
    if "sweep" in owner.data:
        with errors.gathered():
            sweep = mapping(owner.child("sweep"), "sweep", "sweep: {workers: [1, 2, 4]}")
            _collect(sweep, "", axes, errors)
    return axes


def _collect(sweep: Document, prefix: str, axes: Axes, errors: InputErrors) -> None:
    for name in sweep.data:
        key, axis = f"{prefix}{name}", sweep.child(name)
        if isinstance(axis.data, Mapping):
            _collect(axis, f"{key}.", axes, errors)
        elif key in ("seeds", "seed"):
            remedy = "Set seeds at the top level: every variant runs on all of them."
            errors.add(InputError(axis.origin, "seeds are not swept.", remedy))
        elif key in axes:
            errors.add(InputError(axis.origin, f"{key} is swept twice.", "Keep one list."))
        elif axis.data is None or axis.data == []:
            cause = f"{key} has no values to sweep."
            errors.add(InputError(axis.origin, cause, "List at least one."))
        elif not isinstance(axis.data, list | tuple | range):
            axes[key] = [axis]
        else:
            axes[key] = [Document(value, axis.place(n)) for n, value in enumerate(axis.data)]
