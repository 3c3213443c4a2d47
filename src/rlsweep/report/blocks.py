"""What all tables share: their form, their cells and headings, and the key to them."""

from collections.abc import Callable
from dataclasses import dataclass

from rlsweep.analysis.variants import Row, VariantResults, figure
from rlsweep.analysis.wording import (
    Cell,
    all_figures,
    cell_text,
    sort_ranks,
)
from rlsweep.report import game_tables
from rlsweep.spec.metrics import TIMINGS

MARKS = {"oversubscribed": "*", "resumed": "+"}
KEY = {
    "±": "± is a 95% confidence interval over seeds.",
    "CI": "CI is a 95% confidence interval, cut at the limit of the score.",
    "≥": "≥ and ≤ are bounds: a seed never reached the target.",
    "*": "* Oversubscribed: more workers than cores, or run in process, so timings may be slow.",
    "+": "+ Resumed: timed over more than one run.",
    **game_tables.KEY,
}
TERMS = {
    "final return": "Final return is the mean evaluation return of each trial's {policy} policy.",
    "test return": "Test return is that of each trial's best policy on the test env, and final "
    "return is on the validation env.",
    "RL's gain": "RL's gain is the top variant's lead over a baseline, on the same episodes.",
    "train return": "Train return is that of the last tenth of training, exploration included.",
    "auc": "auc, the area under the training curve, is the return averaged over all of training.",
    "actions": "Evaluation's actions were greedy (always the top one) or sampled as in training.",
    **game_tables.TERMS,
    "undecided": "undecided: no significant difference from the best.",
}
BEST_BY_DEFAULT = "`evaluate` and `export` take a trial's best policy by default, not its last."
HEADINGS = {
    "final_return": "final return",
    "test_return": "test return",
    "match_return": "match return",
    "train_return": "train return",
    "steps_per_s": "steps/s",
    "train_time_s": "time",
    "success_rate": "success",
}


@dataclass(frozen=True)
class Block:
    title: str
    rows: list[Row]
    policy: str = "last"
    """Which of each trial's policies was scored."""

    @property
    def figure_columns(self) -> list[str]:
        """The first column names the row, even where the name begins with a digit."""
        keys = list(self.rows[0])[1:]
        return [key for key in keys if all_figures([cell_text(row[key]) for row in self.rows])]

    @property
    def sort_ranks(self) -> dict[str, list[int | None]]:
        return {k: sort_ranks([row[k] for row in self.rows]) for k in self.rows[0]}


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


def signs(blocks: list[Block]) -> str:
    """What the signs in these tables' figures mean."""
    cells = [c for b in blocks for row in b.rows for c in row.values() if isinstance(c, Cell)]
    shown = {"≥" if sign == "≤" else sign for cell in cells for sign in cell.signs}
    return " ".join(t.format(policy=blocks[0].policy) for sign, t in KEY.items() if sign in shown)


def legend(blocks: list[Block]) -> str:
    """What the signs and the terms in these tables mean."""
    rows = [row for b in blocks for row in b.rows]
    used = {heading(key) for row in rows for key in row if key != "actions"}
    used |= {row.get("verdict") or "" for row in rows}
    used |= {"actions" for row in rows if row.get("actions") not in (None, "greedy")}
    policy = blocks[0].policy if blocks else "last"
    terms = [text.format(policy=policy) for term, text in TERMS.items() if term in used]
    if policy == "last" and used & {"final return", "success"}:
        terms.insert("final return" in used, BEST_BY_DEFAULT)
    return " ".join(filter(None, [signs(blocks), *terms]))


def heading(column: str) -> str:
    if "." in column:
        return column
    return HEADINGS.get(column, column.removesuffix("_s").replace("_", " "))


def score(result: VariantResults, column: str) -> str:
    """A variant's mean with its interval, its unit and the flags of a timing."""
    cell = figure(result, column)
    if column not in TIMINGS or not result.by_seed(column):
        return cell
    unit, flags = " s" * (column != "steps_per_s"), variant_marks(result)
    return Cell(cell.lead + unit + flags, cell.value, *cell.signs, *flags, remark=cell.remark)


def cell_of(
    form: Callable[[float], str], value: float | None, sign: str = "", flags: str = ""
) -> Cell | None:
    """``sign`` marks a forecast or a bound, and ``flags`` a timing."""
    if value is None:
        return None
    if sign in ("≥", "≤"):
        return Cell(f"{sign} {form(value)}{flags}", value, sign, *flags)
    return Cell(sign + form(value) + flags, value, *flags)
