"""What changed after each earlier version of a variant: settings, and the env's source."""

import difflib
from dataclasses import dataclass

from rlsweep.analysis.findings import Finding
from rlsweep.analysis.variants import flatten
from rlsweep.analysis.wording import setting
from rlsweep.redaction import MASK, masked_text
from rlsweep.results.frames import StoredSweep


@dataclass(frozen=True)
class Change:
    name: str
    date: str
    successor: str
    edits: list[str]
    diff: str

    @property
    def summary(self) -> str:
        return "; ".join(self.edits) or "nothing that rlsweep stores"

    @property
    def finding(self) -> Finding:
        text = "{old:quoted} was trained {date}. What changed for {new:quoted}: {edits}."
        figures = {"old": self.name, "new": self.successor, "date": self.date}
        return Finding("changed", text, edits=self.summary, **figures)


def changes(stored: StoredSweep) -> list[Change]:
    """A version's successor is the next of its name, or else the later one that is most like it."""
    versions = stored.versions
    names = [n for n in versions if n in stored.variants and stored.variants[n].phase != "search"]
    settings = {name: flatten(stored.variants[name].settings) for name in names}

    def edits(old: str, new: str) -> list[str]:
        a, b = settings[old], settings[new]
        return [
            f"{key} {setting(a.get(key, 'unset'))} -> {setting(b.get(key, 'unset'))}"
            for key in {**a, **b}
            # Other keys that only one of them has came with a release or an algorithm.
            if key != "seeds" and a.get(key) != b.get(key)
            if (key in a and key in b) or "env_config." in key or key == "start_from"
        ]

    found = []
    for index, name in enumerate(names):
        version = versions[name]
        later = [
            n for n in names[index + 1 :] if version.age or versions[n].folder != version.folder
        ]
        same = [n for n in later if versions[n].name == version.name]
        if later:
            new = same[0] if same else min(later, key=lambda n: len(edits(name, n)))
            files, diff = _source_diff(stored, name, new)
            changed = edits(name, new) + files
            envs = {stored.variants[each].env_key for each in (name, new)}
            if not changed and len(envs) > 1 and MASK in str(settings[name]):
                changed = ["a setting that is masked"]
            found.append(Change(name, version.date, new, changed, diff))
    return found


def _source_diff(stored: StoredSweep, old: str, new: str) -> tuple[list[str], str]:
    keys = [stored.variants[name].env_key for name in (old, new)]
    if keys[0] == keys[1]:
        return [], ""
    versions = stored.versions[old], stored.versions[new]
    a, b = (version.sources(key) for version, key in zip(versions, keys, strict=True))
    files: list[str] = []
    lines: list[str] = []
    for path in sorted({*a, *b}):
        before, after = a.get(path, b""), b.get(path, b"")
        if before != after:
            files.append(f"{path} {'edited' if before and after else 'added' if after else 'gone'}")
            if b"\0" not in before + after:
                x, y = (data.decode(errors="replace").splitlines() for data in (before, after))
                lines += difflib.unified_diff(x, y, path, path, n=1, lineterm="")
    hashes = {version.source_hash(key) for version, key in zip(versions, keys, strict=True)}
    if len(hashes) > 1 and not files:
        files = ["the env's code or data, in a part that is not stored"]
    return files, masked_text("\n".join(lines))
