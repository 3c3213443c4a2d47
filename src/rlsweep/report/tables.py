"""Tables for people: few columns, each cell a figure with its interval, bound or flag."""

from dataclasses import dataclass

from rlsweep.analysis.across_envs import Overall
from rlsweep.analysis.effects import Effect
from rlsweep.analysis.ranking import RankedVariant
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import Row, VariantResults
from rlsweep.analysis.verdicts import figure
from rlsweep.analysis.wording import all_figures, cell_text, duration, number, percent
from rlsweep.spec.metrics import RETURNS, WHOLE_RUN

MOST_INFO = 4
MARKS = {"oversubscribed": "*", "resumed": "+"}
KEY = {
    "±": "± is a 95% interval over seeds.",
    "≥": "≥ and ≤ are bounds: a seed never reached the target.",
    "*": "* Oversubscribed: more workers than cores, or run in process.",
    "+": "+ Resumed: timed over more than one run.",
}
LAST_POLICY = "Scores are the last policy's; `evaluate` and `export` take the best by default."
HEADINGS = {
    "final_return": "final return",
    "train_return": "train return",
    "steps_per_s": "steps/s",
    "train_time_s": "time",
    "success_rate": "success",
}


@dataclass(frozen=True)
class Block:
    title: str
    rows: list[Row]

    @property
    def figure_columns(self) -> list[str]:
        """The first column names the row, even where the name begins with a digit."""
        keys = list(self.rows[0])[1:]
        return [key for key in keys if all_figures([cell_text(row[key]) for row in self.rows])]


def block(title: str, rows: list[Row], keep: tuple[str, ...] = ()) -> Block:
    """Without the columns that are empty in every row, but for those to ``keep``."""
    keys = dict.fromkeys(key for row in rows for key in row)
    filled = [k for k in keys if k in keep or any(row.get(k) not in (None, "-") for row in rows)]
    return Block(title, [{key: row.get(key) for key in filled} for row in rows])


def marks(timing: Row) -> str:
    return "".join(mark for flag, mark in MARKS.items() if timing[flag])


def variant_marks(result: VariantResults) -> str:
    return marks({flag: result.flagged(flag) for flag in MARKS})


def flag_key(results: list[VariantResults]) -> str:
    """What the marks on these variants' timings mean."""
    return " ".join(KEY[m] for flag, m in MARKS.items() if any(s.flagged(flag) for s in results))


def legend(blocks: list[Block]) -> str:
    """What the signs in these tables' figures mean."""
    columns = [(b.rows, key) for b in blocks if b.rows for key in b.figure_columns]
    shown = "".join(str(row[key]) for rows, key in columns for row in rows).replace("≤", "≥")
    signs = [text for sign, text in KEY.items() if sign in shown.replace("e+", "")]
    scored = any(key in ("final return", "success") for _, key in columns)
    return " ".join(signs + [LAST_POLICY] * scored)


def variant_blocks(table: Table, extra: tuple[str, ...] = ()) -> list[Block]:
    """A table for each env, and one for a search's candidates. ``extra`` figures are added."""
    blocks = []
    for ranking in table.rankings:
        title = "Confirmed on fresh seeds" if table.stored.search else ""
        speed = ["auc"] if ranking.race and ranking.race.maximum is not None else []
        rows = [_variant(table, s, (ranking.metric, *speed, *extra)) for s in ranking.entries]
        # Returns under different rewards are not even shown side by side.
        apart = {heading(c) for c in (*RETURNS, *WHOLE_RUN) if not ranking.shares(c)}
        rows = [{key: cell for key, cell in row.items() if key not in apart} for row in rows]
        keep = ("train return",) * any(entry.result.finished for entry in ranking.entries)
        blocks.append(block(ranking.env if len(table.rankings) > 1 else title, rows, keep))
    if table.searched:
        rows = [_candidate(table, result) for result in table.searched]
        blocks.append(block("Candidates, on the seeds that chose them", rows))
    return blocks


def trial_block(table: Table) -> Block:
    rows = [
        {
            **{key: trial[key] for key in ("trial", "variant", "seed", "status")},
            "env steps": _maybe(trial["env_steps"]),
            "final return": _maybe(trial["final_return"]),
            "cut off": _cut(trial["cut_rate"]),
            "train return": _maybe(trial["train_return"]),
            "steps/s": trial["steps_per_s"] and number(trial["steps_per_s"]) + marks(trial),
            "error": (trial["error"] or "").strip().rpartition("\n")[2] or None,
        }
        for trial in table.trial_rows()
    ]
    return block("", rows, ("train return",) * any(result.finished for result in table.results))


def effect_block(effects: list[Effect]) -> Block:
    several_envs = len({effect.env for effect in effects}) > 1
    rows = [
        {
            "setting": effect.key,
            "env": effect.env if several_envs else None,
            "group": effect.group,
            "value": level.value,
            "seeds": level.estimate.seeds,
            heading(effect.metric): str(level.estimate),
            "verdict": level.verdict,
        }
        for effect in effects
        for level in effect.levels
    ]
    return block("", rows)


def overall_block(found: list[Overall]) -> Block:
    rows = [
        {
            "settings": overall.name,
            "envs": overall.envs,
            "interquartile mean": str(overall.iqm),
            "leader beats it": None
            if overall.improvement is None
            else percent(overall.improvement),
        }
        for overall in found
    ]
    return block("Across envs, in normalised scores", rows)


def heading(column: str) -> str:
    if column.startswith("info."):
        return column
    return HEADINGS.get(column, column.removesuffix("_s").replace("_", " "))


def _cut(share: float | None) -> str | None:
    return percent(share) if share else None


def _maybe(value: float | None) -> str | None:
    return None if value is None else number(value)


def _variant(table: Table, entry: RankedVariant, columns: tuple[str, ...]) -> Row:
    result = entry.result
    done, planned = len(result.finished), len(result.trials)
    candidate = table.candidates.get(result.name)
    speed, time = result.mean("steps_per_s"), result.mean("train_time_s")
    train = figure(result, "train_return") if "train_return" in columns else None
    info = [column for column in table.stored.trials if column.startswith("info.")]
    row: Row = {
        "variant": result.name,
        "seeds": str(done) if done == planned else f"{done}/{planned}",
        "failed": result.count("failed") or None,
        "search score": _maybe(candidate.score if candidate else None),
        "final return": figure(result, "final_return"),
        "cut off": _cut(result.mean("cut_rate")),
        "train return": train or _maybe(result.mean("train_return")),
        **{heading(c): _figure(result, c) for c in columns if c not in HEADINGS},
        **_endings(result),
        **{c: figure(result, c) for c in info[:MOST_INFO] if c not in columns},
        "steps/s": speed and number(speed) + variant_marks(result),
        "time": time and duration(time) + variant_marks(result),
    }
    drop = table.dropped.get(result.original)
    slower = drop is not None and drop.by == "auc" != columns[0]
    return row | {"verdict": "worse (auc)" if slower else entry.verdict}


def _figure(result: VariantResults, column: str) -> str:
    text = figure(result, column)
    return (
        f"{text} s{variant_marks(result)}" if column == "time_to_target_s" and text != "-" else text
    )


def _endings(result: VariantResults) -> Row:
    success = result.mean("success_rate")
    if success is not None:
        return {"success": percent(success)}
    columns = [key for key in (result.finished or [{}])[0] if key.startswith("outcome.")]
    shares = sorted(
        ((result.mean(c) or 0, c.removeprefix("outcome.")) for c in columns), reverse=True
    )
    return {"outcomes": ", ".join(f"{name} {percent(s)}" for s, name in shares[:3] if s) or None}


def _candidate(table: Table, result: VariantResults) -> Row:
    found = table.candidates.get(result.name)
    swept = {key.removeprefix("params."): value for key, value in result.variant.swept.items()}
    return {
        "variant": result.name,
        **{key: f"{v:.3g}" if isinstance(v, float) and v < 0.9 else v for key, v in swept.items()},
        "status": found and found.status,
        "env steps": found and found.env_steps,
        "search score": _maybe(found.score if found else None),
        "cut off": _cut(max((trial["cut_rate"] or 0 for trial in result.trials), default=0)),
    }
