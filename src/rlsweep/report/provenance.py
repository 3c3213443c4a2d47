"""What was run, with which settings, on what."""

from collections import Counter

from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import flatten, grouped
from rlsweep.analysis.wording import counted, listing, setting
from rlsweep.report.blocks import Block, block
from rlsweep.results.frames import StoredSweep


def facts(table: Table) -> list[str]:
    """The line under the title."""
    sweep = table.stored.sweep
    statuses = Counter(trial["status"] for result in table.results for trial in result.trials)
    counts = listing([f"{count:,} {status}" for status, count in statuses.most_common()] or [""], 6)
    trials = counted(len(sweep.trials), "trial")
    return [
        *([listing(list(dict.fromkeys(v.env for v in sweep.variants)))] if sweep.variants else []),
        counted(len(sweep.variants), "variant"),
        trials if set(statuses) <= {"finished"} else f"{trials}: {counts}",
        f"{sweep.engine} engine",
    ]


def settings_blocks(table: Table) -> list[Block]:
    """The settings that all variants share, then those that set each apart."""
    results = [entry.result for entry in table.entries]
    keys = list(dict.fromkeys(key for result in results for key in result.settings))
    values = {key: {setting(s.settings[key]) for s in results if key in s.settings} for key in keys}
    differing = [key for key in keys if len(values[key]) > 1]
    shared = []
    for key in keys:
        if key not in differing and values[key] - {"null", "[]"}:
            users = sorted({s.variant.algorithm for s in results if key in s.settings})
            partial = len(users) < len({result.variant.algorithm for result in results})
            shared.append(
                {
                    "setting": key,
                    "value": values[key].pop(),
                    "for": listing(users) if partial else None,
                }
            )
    apart = [
        {
            "variant": s.name,
            **{key.removeprefix("params."): s.settings.get(key) for key in differing},
        }
        for s in results
    ]
    return [block("Shared", shared), block("By variant, as written", apart if differing else [])]


def errors(table: Table) -> list[tuple[str, str]]:
    """Each distinct error, with the trials that it ended."""
    failed = [trial for trial in table.trial_rows() if trial["status"] == "failed"]
    return [
        (listing([f"{trial['variant']} (seed {trial['seed']})" for trial in trials]), error)
        for error, trials in grouped(failed, lambda trial: trial["error"] or "").items()
    ]


def runs(stored: StoredSweep) -> list[dict[str, str]]:
    def pairs(mapping: dict[str, object]) -> str:
        return ", ".join(f"{key} {setting(value)}" for key, value in flatten(mapping).items())

    return [
        {
            "Started": run.started,
            "Hardware": pairs(run.hardware),
            "Versions": pairs(dict(run.versions)),
            "Commit": run.commit or "",
            "Overrides": pairs(run.overrides),
        }
        for run in stored.sweep.runs
    ]
