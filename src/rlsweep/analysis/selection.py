"""``--where KEY=VALUE``: the part of a sweep that the user asked about."""

import difflib
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rlsweep.analysis.loading import variant_results
from rlsweep.analysis.variants import VariantResults, grouped
from rlsweep.analysis.wording import listing, setting
from rlsweep.errors import InputError
from rlsweep.results.frames import StoredSweep

TRIAL_KEYS = ("trial", "seed", "status")
SUFFIXES = {"k": "e3", "m": "e6"}


def labels(result: VariantResults) -> dict[str, Any]:
    """All that a variant can be picked or grouped by."""
    variant = result.variant
    named = variant.model_dump(include={"group", "algorithm", "workers", "phase"})
    return {"env": variant.env, **result.settings, **named, "variant": variant.name}


def resolve_key(
    key: str, results: list[VariantResults], flag: str, extra: Sequence[str] = ()
) -> str:
    """The full dotted key. Its last part will do, as in variants' names."""
    known = list(dict.fromkeys([*extra, *(name for s in results for name in labels(s))]))
    if key in known:
        return key
    endings = [name for name in known if name.endswith(f".{key}")]
    if len(endings) == 1:
        return endings[0]
    close = endings or difflib.get_close_matches(key, known, 1)
    remedy = f"Did you mean {' or '.join(close)}?" if close else f"Choose from {', '.join(known)}."
    raise InputError(flag, f"{key} does not name one setting of these results.", remedy)


def select(stored: StoredSweep, conditions: Sequence[str]) -> StoredSweep:
    """The trials that meet the conditions. Several on one key are alternatives."""
    if not conditions:
        return stored
    results = variant_results(stored)
    facts = [
        labels(result) | {key: trial[key] for key in TRIAL_KEYS}
        for result in results
        for trial in result.trials
    ]
    parsed = [_parse(condition, results) for condition in conditions]
    for key, pairs in grouped(parsed, lambda pair: pair[0]).items():
        wanted = [text for _, text in pairs]
        present = list(dict.fromkeys(setting(fact[key]) for fact in facts if key in fact))
        facts = [f for f in facts if key in f and any(_equal(f[key], text) for text in wanted)]
        if not facts:
            raise InputError(
                "--where",
                f"no trial is left with {key}={' or '.join(wanted)}.",
                f"The values are {listing(present, 12)}." if present else "Drop a condition.",
            )
    kept = {(fact["variant"], fact["trial"]) for fact in facts}
    names = {name for name, _ in kept}
    part = {
        "variants": [variant for variant in stored.sweep.variants if variant.name in names],
        "trials": [
            trial for trial in stored.sweep.trials if (trial.variant.name, trial.id) in kept
        ],
    }
    auto = stored.auto_seeds
    if auto is not None:
        # A test's verdicts hold only for all the trials that it saw.
        cut = {t.variant.name for t in stored.sweep.trials if (t.variant.name, t.id) not in kept}
        whole = [test for test in auto.races if cut.isdisjoint(test.variants)]
        auto = auto.model_copy(update={"races": whole})
    return replace(stored, sweep=stored.sweep.model_copy(update=part), auto_seeds=auto)


def _parse(condition: str, results: list[VariantResults]) -> tuple[str, str]:
    key, equals, text = condition.partition("=")
    if not equals:
        raise InputError("--where", f"{condition} has no value.", "Write KEY=VALUE, as in seed=0.")
    return resolve_key(key.strip(), results, "--where", TRIAL_KEYS), text.strip()


def _equal(value: Any, text: str) -> bool:
    if setting(value).casefold() == text.casefold():
        return True
    try:
        if isinstance(value, int | float) and not isinstance(value, bool):
            digits = text[:-1] + SUFFIXES.get(text[-1:].lower(), text[-1:])
            return math.isclose(value, float(digits), rel_tol=1e-12)
        return bool(json.loads(text) == value)
    except ValueError:
        return False
