"""Knowing the report and ``best.yaml`` of formats 1 and 2, which end in no hash of themselves."""

import re
from collections.abc import Iterable
from typing import Any

from ruamel.yaml import YAML, YAMLError


def is_unstamped_report(text: str) -> bool:
    whole = text.startswith("<!doctype html>") and text.endswith("</script>\n</body>\n</html>")
    return whole and ": rlsweep report</title>" in text


def is_unstamped_best(text: str, finalists: Iterable[dict[str, Any]]) -> bool:
    """Whether it is a heading of ours, and then nothing but the settings of some finalist."""
    heading, _, body = text.partition("\n")
    if not re.fullmatch(r"# .*search's best settings.* on these seeds.*", heading):
        return False
    try:
        data = YAML(typ="safe", pure=True).load(body)
    except YAMLError:
        return False
    return "#" not in body and any(_agrees(data, finalist) for finalist in finalists)


def _agrees(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_agrees(value, whole.get(key)) for key, value in part.items())
    return bool(part == whole)
