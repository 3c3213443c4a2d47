"""A variant as an experiment file of its own, which trains the same trials again."""

import io
import pickle
from functools import lru_cache
from typing import Any

from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML

from rlsweep.analysis.variants import VariantResults
from rlsweep.json_losses import with_losses
from rlsweep.redaction import MASK
from rlsweep.spec.defaults import DEFAULTS
from rlsweep.spec.settings import Settings

_PLAIN: dict[str, Any] = {
    name: to_jsonable_python(field.get_default(call_default_factory=True))
    for name, field in Settings.model_fields.items()
    if not field.is_required()
} | {"record_info": []}


def variant_yaml(result: VariantResults) -> str:
    """It spells out every default that a folder, a task or a release could choose differently."""
    variant = result.variant
    chosen = DEFAULTS.get(variant.algorithm, {})
    seeds = [trial["seed"] for trial in result.trials]
    written = with_losses(variant.settings, variant.json_losses) | {"engine": variant.engine}
    written |= {"seeds": seeds} if seeds else {}
    settings = _without(written, _PLAIN, chosen)
    if isinstance(evaluation := written.get("evaluation"), dict):
        usual = _PLAIN["evaluation"], chosen.get("evaluation", {})
        settings["evaluation"] = _without(evaluation, *usual)
    if "steps" in variant.swept:
        # Swept steps are part of a trial's id.
        settings["sweep"] = {"steps": [settings.pop("steps")]}
    if variant.pip:
        settings["pip"] = variant.pip
    text = "".join(_block(key, value) for key, value in settings.items())
    return f"# Fill in each secret, shown as {MASK}.\n" * (MASK in text) + text


def _without(given: dict[str, Any], plain: dict[str, Any], kept: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in given.items() if k in kept or k not in plain or v != plain[k]}


def _block(key: str, value: Any) -> str:
    """Line by line, as YAML is slow to write and a sweep's variants share most lines."""
    if not (isinstance(value, dict) and value and key in Settings.model_fields):
        return _line(pickle.dumps({key: value}))
    lines = "".join(_line(pickle.dumps({name: inner})) for name, inner in value.items())
    return f"{key}:\n" + "".join(f"  {line}\n" for line in lines.split("\n")[:-1])


@lru_cache(maxsize=4096)
def _line(pair: bytes) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    data = pickle.loads(pair)
    # With None, a list or a mapping of plain values stays on one line.
    nested = any(isinstance(value, list | dict) for value in data.values())
    yaml.default_flow_style, yaml.width = None if nested else False, 1000
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(data, text)
    return text.getvalue()
