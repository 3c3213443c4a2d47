"""Masking settings that look like secrets, wherever settings are shown or sent."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

MASK = "***"
_remembered: set[str] = set()

# A key is judged by its last words, so `token_file`, `max_tokens` and `key_reward` are innocent.
_PASSWORD = re.compile(r"(password|passwd|passphrase|passcode|\bpwd)s?$")
_SECRET = re.compile(
    r"(secret|token|credentials?|authorization|\b(secrets|auth|pass|cookie|bearer|webhook( url)?))$"
    r"|(api|access|secret|private|license|licence|account|auth|ssh|signing) ?(keys?|key id)$"
    r"|(api|access|auth) tokens$"
)
_VOCABULARY = re.compile(r"\b(pad|eos|bos|unk|sep|cls|mask|start|end|stop|player) token$")
_KEY = re.compile(r"\b(key|sig|signature)$")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!.*[a-z]{3}_[a-z]{3})[\w+/=%-]{16,}")

# In each, the group is the secret.
_FORMS = [
    re.compile(r"://[^\s/:@]*:([^\s/]+)@"),
    re.compile(r"://([\w-]{16,})@"),
    re.compile(r"\b(?:Bearer|Basic) ((?=[\w.~+/-]*[\d=])[\w.~+/=-]{8,})"),
    re.compile(r"hooks\.slack\.com/services/([\w/]+)"),
    re.compile(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----(.+?)(?:-----END|\Z)"),
    re.compile(
        r"\b((?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-)(?=[\w-]*[\dA-Z])[\w-]{16,}"
        r"|hf_[A-Za-z\d]{30,}|A[KS]IA[A-Z\d]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    ),
]
# As in a query string, a connection string, a command line, a repr or a comment. It looks ahead,
# since the value of one pair may hold the next.
_PAIR = re.compile(
    r"""(?<![\w.-])(?=([\w.-]+)(?:["']? *[=:] *(?:"([^"\n]+)"|'([^'\n]+)')"""
    r"""|=([^\s"'&;,(){}\[\]]+)))"""
)
# Sentences have these two shapes as well, so they are not looked for in messages.
_BARE_PAIR = re.compile(r"""(?<![\w.-])(?=([\w.-]+): +([^\s"',(){}\[\]]+))""")
_FLAG = re.compile(r"(?=--([\w-]+) +([^\s-]\S*))")
_NOT_TEXT = re.compile(r"(?i)true|false|null|none|~|")
_NUMBER = re.compile(r"[-+]?[\d_.]{1,12}(e[-+]?\d+)?")


def masked(value: Any, key: str = "") -> Any:
    """A copy of nested data without its secrets. ``key``, which may be dotted, is its own name."""
    if isinstance(value, Mapping):
        return {name: masked(inner, _below(key, name)) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        items = [masked(inner, name) for name, inner in _named(value, key)]
        return items if isinstance(value, list) else tuple(items)
    if not isinstance(value, str | int | float):
        return value
    spans = _secret_spans(key, str(value))
    return _covered(str(value), spans) if spans else value


def masked_text(text: str, settings: Any = None, *, secrets: Iterable[str] = ()) -> str:
    """A message without what looks like a secret, or is a known one, as those of ``settings``."""
    known = {*secrets, *secrets_in(settings), *_remembered}
    return _covered(text, [*_spans(text, _PAIR), *_occurrences(text, known)])


def masked_yaml(text: str, secrets: Iterable[str] = ()) -> str:
    """An experiment file's text without its secrets, in comments too, and otherwise as written."""
    from ruamel.yaml import YAML, YAMLError

    spans = [*_spans(text, _PAIR, _BARE_PAIR, _FLAG), *_occurrences(text, secrets)]
    with suppress(YAMLError):
        if root := YAML(typ="safe", pure=True).compose(text):
            spans += _node_spans(root, "", text)
    return _covered(text, spans)


def secrets_in(value: Any, key: str = "") -> set[str]:
    if isinstance(value, Mapping):
        return {s for name, inner in value.items() for s in secrets_in(inner, _below(key, name))}
    if isinstance(value, list | tuple):
        return {s for name, inner in _named(value, key) for s in secrets_in(inner, name)}
    text = str(value) if isinstance(value, str | int | float) else ""
    return {text[start:end] for start, end in _secret_spans(key, text)} - {MASK}


def remember_secrets(settings: Any) -> None:
    """Mask these in every later message of this process: an env's error may quote one anywhere."""
    _remembered.update(secrets_in(settings))


@lru_cache(maxsize=4096)
def _secret_spans(key: str, text: str) -> list[tuple[int, int]]:
    """Of one setting's value. A sweep repeats most of them in every variant."""
    if _is_secret(key, text):
        return [(0, len(text))]
    return list(_spans(text, _PAIR, _BARE_PAIR, _FLAG))


def _is_secret(key: str, text: str) -> bool:
    if _NOT_TEXT.fullmatch(text):
        return False
    for part in key.split("."):
        words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)).lower()
        if _PASSWORD.search(words):
            return True
        # A game's `secret: 7` or `token: 2` is a number.
        if _SECRET.search(words) and not _VOCABULARY.search(words) and not _NUMBER.fullmatch(text):
            return True
    return bool(_KEY.search(words) and _RANDOM.fullmatch(text))


def _below(key: str, name: Any) -> str:
    return f"{key}.{name}" if key else str(name)


def _named(items: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Each item with its key. In a list of arguments, a flag names the item after it."""
    for before, item in zip([None, *items], items, strict=False):
        flag = getattr(before, "value", before)
        is_flag = isinstance(flag, str) and re.fullmatch(r"--?[A-Za-z][\w-]*", flag)
        yield _below(key, flag) if is_flag else key, item


def _spans(text: str, *pairs: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    for form in _FORMS:
        yield from (match.span(1) for match in form.finditer(text))
    for match in (match for pair in pairs for match in pair.finditer(text)):
        last = match.lastindex or 0
        if _is_secret(match[1], match[last]):
            yield match.span(last)


def _occurrences(text: str, secrets: Iterable[str]) -> Iterator[tuple[int, int]]:
    for secret in secrets:
        # A shorter one would be found in innocent words and numbers.
        if len(secret) >= 4:
            found = re.finditer(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", text)
            yield from (match.span() for match in found)


def _node_spans(node: Any, key: str, text: str) -> Iterator[tuple[int, int]]:
    if node.id == "mapping":
        for name, inner in node.value:
            yield from _node_spans(inner, _below(key, name.value), text)
    elif node.id == "sequence":
        for name, inner in _named(node.value, key):
            yield from _node_spans(inner, name, text)
    elif _is_secret(key, node.value):
        start = node.start_mark.index
        yield start, start + len(text[start : node.end_mark.index].rstrip())


def _covered(text: str, spans: list[tuple[int, int]]) -> str:
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])
