"""YAML text as plain data, with the line that each value came from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from rlsweep.errors import InputError, InputErrors
from rlsweep.values import DottedThousands

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 30

KeyPath = tuple[str | int, ...]

_CORE = "tag:yaml.org,2002:"
# Text in YAML 1.2, though people who type them mostly mean something else.
_LOOKALIKES = {"yes": "true", "on": "true", "no": "false", "off": "false", "none": "null"}
# What comes along when a file is copied from a web page or a chat.
_PASTED = (
    (r"^(?:[ -]*|[\w. ]+: *)\xa0", "this has a non-breaking space.", "Retype its spaces."),
    (r"^```", "this is a Markdown fence.", "Remove the lines of backticks."),
)


@dataclass(frozen=True)
class Document:
    """Data, and the place (``file:line`` or a flag) of each path into it."""

    data: Any
    origin: str
    places: Mapping[KeyPath, str] = field(default_factory=dict)

    def place(self, *path: str | int) -> str:
        """Where the value at ``path`` was written, or else the nearest thing around it."""
        for length in range(len(path), -1, -1):
            if path[:length] in self.places:
                return self.places[path[:length]]
        return self.origin

    def child(self, key: str | int) -> "Document":
        places = {path[1:]: place for path, place in self.places.items() if path[:1] == (key,)}
        return Document(self.data[key], self.place(key), places)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        remedy = "Give an experiment file; `rlsweep init DIR` writes some to start from."
        raise InputError(str(path), f"this cannot be read: {error.strerror}.", remedy) from None
    if len(data) > MAX_BYTES:
        remedy = "Keep large data in a file of its own, and let the env read it."
        raise InputError(str(path), "an experiment file may be 1 MB at most.", remedy)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}", "this is not UTF-8 text.", "Save it as UTF-8.") from None


def parse(
    text: str,
    origin: str,
    *,
    numbered: bool = True,
    under: str = "",
    errors: InputErrors | None = None,
) -> Document:
    """Read one YAML 1.2 document. ``under`` is the key that it is the value of, if any.

    Given ``errors``, it adds to them those after which the rest can still be read.
    """
    reader = _Reader(origin, numbered, under, errors or InputErrors())
    for pattern, cause, remedy in _PASTED:
        for found in re.finditer(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start())
            reader.errors.add(InputError(reader.place(line), cause, remedy))
    reader.errors.raise_any()
    try:
        root = reader.yaml.compose(text)
        data = reader.value(root, ()) if root is not None and reader.measure(root) else None
    except MarkedYAMLError as error:
        raise reader.syntax_error(error, text) from None
    except (YAMLError, ValueError, AssertionError) as error:
        cause = f"this is not valid YAML: {str(error).splitlines()[0]}."
        raise InputError(origin, cause, "Save it as plain UTF-8 text.") from None
    except RecursionError:
        raise InputError(origin, "this is nested too deeply.", "Flatten it.") from None
    if errors is None:
        reader.errors.raise_any()
    return Document(data, origin, reader.places)


class _Reader:
    def __init__(self, origin: str, numbered: bool, under: str, errors: InputErrors) -> None:
        self.errors = errors
        self.yaml = YAML(typ="safe", pure=True)
        self.places: dict[KeyPath, str] = {}
        self._origin, self._numbered, self._under = origin, numbered, under
        self._sizes: dict[int, int] = {}

    def measure(self, node: Node, depth: int = 0) -> int:
        """How many values a node expands to, counted without expanding it."""
        if id(node) not in self._sizes and depth <= MAX_DEPTH:
            children = node.value if isinstance(node, SequenceNode) else []
            if isinstance(node, MappingNode):
                children = [child for pair in node.value for child in pair]
            self._sizes[id(node)] = 1 + sum(self.measure(child, depth + 1) for child in children)
        if depth > MAX_DEPTH or self._sizes[id(node)] > MAX_VALUES:
            raise self._error(
                node,
                f"this expands to over {MAX_VALUES:,} values or {MAX_DEPTH} levels.",
                "Use fewer aliases, and none inside what it refers to.",
            )
        return self._sizes[id(node)]

    def value(self, node: Node, path: KeyPath) -> Any:
        if not str(node.tag).startswith(_CORE) or "python/" in str(node.tag):
            cause = f"the tag {node.tag} is not supported: nothing here is run as code."
            self.errors.add(self._error(node, cause, "Write a plain value, or put it in quotes."))
            return None
        if isinstance(node, MappingNode):
            return self._mapping(node, path)
        if isinstance(node, SequenceNode):
            return self._sequence(node, path)
        return self._scalar(node, path)

    def _mapping(self, node: MappingNode, path: KeyPath) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        own: dict[Any, Any] = {}
        lines: dict[Any, int] = {}
        for key_node, value_node in sorted(node.value, key=lambda kv: kv[0].tag != _CORE + "merge"):
            if key_node.tag == _CORE + "merge":
                many = isinstance(value_node, SequenceNode)
                for part in reversed(value_node.value if many else [value_node]):
                    if not isinstance(part, MappingNode):
                        raise self._error(key_node, "<< takes another mapping.", "Write <<: *name.")
                    merged.update(self.value(part, path))
                continue
            if not isinstance(key_node, ScalarNode):
                raise self._error(key_node, "a key must be a plain word.", "Remove the brackets.")
            key = self._scalar(key_node, None)
            if key in own:
                cause = f"{key} is set twice; it is also on line {lines[key]}."
                remedy = "Keep one. To try several values, use sweep."
                self.errors.add(self._error(key_node, cause, remedy))
                continue
            lines[key] = key_node.start_mark.line + 1
            self.places[(*path, key)] = self.place(key_node.start_mark.line)
            own[key] = self.value(value_node, (*path, key))
        return {**merged, **own}

    def _sequence(self, node: SequenceNode, path: KeyPath) -> list[Any]:
        for left, right in zip(node.value, node.value[1:], strict=False):
            touching = right.start_mark.index == left.end_mark.index + 1
            pair = (
                f"{left.value},{right.value}" if touching and isinstance(left, ScalarNode) else ""
            )
            if re.fullmatch(r"-?\d+,0\d+", pair):
                meant = pair.replace(",", "." if int(left.value) == 0 else "")
                cause = f"in a list, {pair} reads as two numbers."
                self.errors.add(self._error(left, cause, f"If you mean one number, write {meant}."))
        for index, item in enumerate(node.value):
            self.places[(*path, index)] = self.place(item.start_mark.line)
        return [self.value(item, (*path, index)) for index, item in enumerate(node.value)]

    def _scalar(self, node: Node, path: KeyPath | None) -> Any:
        text = node.value
        if str(node.tag).removeprefix(_CORE) in ("int", "float", "bool", "null"):
            if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
                return DottedThousands(text)
            return self.yaml.constructor.construct_object(node)
        # rlsweep knows the types of its own settings, but not those of the env's arguments.
        dotted = ".".join(map(str, (self._under, *(path or ()))))
        untyped = path is not None and re.search(
            r"\b(env_config|wrappers|network_config|curriculum)\b", dotted
        )
        if untyped and not getattr(node, "style", None) and text.lower() in _LOOKALIKES:
            cause = f"{text} would reach your code as text, which Python takes as true."
            remedy = (
                f'Write {_LOOKALIKES[text.lower()]}, or "{text}" in quotes if you mean the text.'
            )
            self.errors.add(self._error(node, cause, remedy))
        return text

    def syntax_error(self, error: MarkedYAMLError, text: str) -> InputError:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = f"this is not valid YAML: {error.problem}"
        if error.context_mark and error.context_mark.line != line:
            cause += f", {error.context} that begins on line {error.context_mark.line + 1}"
        tabbed = "\t" in "".join(text.splitlines()[line : line + 1])
        remedy = (
            "Indent with spaces, not tabs."
            if tabbed
            else "Check the indentation, the space after each colon, and that brackets close."
        )
        return InputError(self.place(line), f"{cause}.", remedy)

    def place(self, line: int) -> str:
        return f"{self._origin}:{line + 1}" if self._numbered else self._origin

    def _error(self, node: Node, cause: str, remedy: str) -> InputError:
        return InputError(self.place(node.start_mark.line), cause, remedy)
