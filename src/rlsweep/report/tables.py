"""Tables for people: few columns, each cell a figure with its interval, bound or flag."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rlsweep.analysis.across_envs import Overall
from rlsweep.analysis.effects import Effect
from rlsweep.analysis.games import has_stakes
from rlsweep.analysis.paired import Difference
from rlsweep.analysis.ranking import RankedVariant
from rlsweep.analysis.table import OF_ROLES, Table
from rlsweep.analysis.variants import Row, VariantResults, figure
from rlsweep.analysis.wording import (
    Cell,
    all_figures,
    cell_text,
    duration,
    is_share,
    number,
    percent,
    sort_ranks,
)
from rlsweep.report import game_tables
from rlsweep.results.search import CandidateRecord
from rlsweep.spec.metrics import RANKABLE, RECORDED, RETURNS, TIMINGS, WHOLE_RUN, column_of

MOST_INFO = 4
MARKS = {"oversubscribed": "*", "resumed": "+"}
BOUNDS = {"upper": "≤", "lower": "≥", None: ""}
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


def legend(blocks: list[Block]) -> str:
    """What the signs in these tables' figures mean."""
    rows = [row for b in blocks for row in b.rows]
    cells = [cell for row in rows for cell in row.values() if isinstance(cell, Cell)]
    shown = {"≥" if sign == "≤" else sign for cell in cells for sign in cell.signs}
    used = {heading(key) for row in rows for key in row if key != "actions"}
    used |= {row.get("verdict") or "" for row in rows}
    used |= {"actions" for row in rows if row.get("actions") not in (None, "greedy")}
    policy = blocks[0].policy if blocks else "last"
    signs = [text.format(policy=policy) for sign, text in KEY.items() if sign in shown]
    terms = [text.format(policy=policy) for term, text in TERMS.items() if term in used]
    if policy == "last" and used & {"final return", "success"}:
        terms.insert("final return" in used, BEST_BY_DEFAULT)
    return " ".join(signs + terms)


def variant_blocks(table: Table, extra: tuple[str, ...] = ()) -> list[Block]:
    """A table for each env, and one for a search's candidates. ``extra`` figures are added."""
    blocks = []
    for ranking in table.rankings:
        title = "Finalists, trained again on other seeds" if table.stored.search else ""
        speed = ["auc"] if ranking.sequential and ranking.sequential.maximum is not None else []
        entries = table.standings_of(ranking)
        stakes = has_stakes(ranking.contenders)
        rows = [_variant(table, e, (ranking.metric, *speed, *extra), stakes) for e in entries]
        if not ranking.shares("final_return"):
            for entry, row in zip(entries, rows, strict=True):
                row["variant"] += f" on {entry.result.variant.scoring_env}" * entry.result.baseline
        # Returns under different rewards are not even shown side by side.
        apart = {heading(c) for c in (*RETURNS, "test_return", *WHOLE_RUN) if not ranking.shares(c)}
        rows = [{key: cell for key, cell in row.items() if key not in apart} for row in rows]
        keep = ("train return",) * any(_has_trained(e.result) for e in ranking.entries)
        blocks.append(block(ranking.env if len(table.rankings) > 1 else title, rows, keep))
    if table.searched:
        rows = [_candidate(table, result) for result in table.searched]
        blocks.append(block("Candidates, on the seeds that chose them", rows))
    return blocks


def trial_block(table: Table) -> Block:
    results = {result.name: result for result in table.results}
    rows = [
        {
            **{key: trial[key] for key in ("trial", "variant", "seed", "status")},
            "env steps": _show(number, trial["env_steps"]),
            "match return": _show(number, trial.get("match_return")),
            "return vs random" if results[trial["variant"]].is_game else "final return": _show(
                number, trial["final_return"]
            ),
            "rating": _show(number, trial["rating"]),
            "test return": _show(number, trial.get("test_return")),
            "actions": results[trial["variant"]].actions_of(trial),
            "cut off": _show(percent, trial["cut_rate"] or None),
            "train return": _show(number, trial["train_return"]),
            "steps/s": _show(number, trial["steps_per_s"], flags=marks(trial)),
            "error": (trial["error"] or "").strip().rpartition("\n")[2] or None,
        }
        for trial in table.trial_rows()
    ]
    return block("", rows, ("train return",) * any(map(_has_trained, table.results)))


def role_blocks(results: list[VariantResults]) -> list[Block]:
    title = "Each role" + ", against random opponents" * any(result.is_game for result in results)
    return [block(title, rows)] if (rows := game_tables.role_rows(results)) else []


def effect_block(effects: list[Effect]) -> Block:
    several_envs = len({effect.env for effect in effects}) > 1
    rows = [
        {
            "setting": effect.key,
            "env": effect.env if several_envs else None,
            "group": effect.group,
            "value": level.value,
            "seeds": level.estimate.seeds,
            heading(effect.metric): level.estimate.cell,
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
            "interquartile mean": overall.iqm.cell,
            **{
                heading(n): overall.aggregates[n].cell for n in ("mean", "median", "optimality_gap")
            },
            "leader beats it": _show(percent, overall.improvement),
        }
        for overall in found
    ]
    return block("Across envs, in normalised scores", rows)


def chosen_block(
    rows: list[Row], columns: list[str], results: Sequence[VariantResults], for_paper: bool
) -> Block:
    """``--columns``, with units, intervals and flags. ``results`` has each row's, or is empty."""

    return Block(
        "",
        [
            {heading(c) if for_paper else c: _chosen(row, result, c) for c in columns}
            for row, result in zip_longest(rows, results)
        ],
    )


def score(result: VariantResults, column: str) -> str:
    """A variant's mean with its interval, its unit and the flags of a timing."""
    cell = figure(result, column)
    if column not in TIMINGS or not result.by_seed(column):
        return cell
    unit, flags = " s" * (column != "steps_per_s"), variant_marks(result)
    return Cell(cell.lead + unit + flags, cell.value, *cell.signs, *flags, remark=cell.remark)


def search_score(table: Table, candidate: CandidateRecord | None) -> str | None:
    search = table.stored.search
    if search is None or candidate is None:
        return None
    return _show(percent if is_share(column_of(search.objective)) else number, candidate.score)


def heading(column: str) -> str:
    if "." in column:
        return column
    return HEADINGS.get(column, column.removesuffix("_s").replace("_", " "))


def _chosen(row: Row, result: VariantResults | None, column: str) -> object:
    if result and (column in (*RANKABLE, "test_return", "rating") or column.startswith(RECORDED)):
        return score(result, column)
    name, value = column.removesuffix("_low").removesuffix("_high"), row.get(column)
    if value is None:
        return None
    if is_share(name) or name.startswith(("win_rate.", "draw_rate.", "loss_rate.")):
        return _show(percent, value)
    if name.endswith("_s") and "." not in name:
        flags = marks(row) if MARKS.keys() <= row.keys() else ""
        unit = " s" * (name != "steps_per_s")
        return Cell(number(value) + unit + flags, value, *flags)
    measured = name in (*RANKABLE, "test_return", "rl_gain", "rating")
    measured |= name.startswith((*RECORDED, *OF_ROLES, "return_against."))
    return _show(number, value) if measured else value


def _variant(table: Table, entry: RankedVariant, columns: tuple[str, ...], stakes: bool) -> Row:
    result = entry.result
    done, planned = len(result.finished), len(result.trials)
    candidate = None if result.baseline else table.candidates.get(result.name)
    speed, time = result.mean("steps_per_s"), result.mean("train_time_s")
    train = figure(result, "train_return") if "train_return" in columns else None
    info = [column for column in table.stored.trials if column.startswith("info.")]
    row: Row = {
        "variant": result.name,
        "seeds": str(done) if done == planned else f"{done}/{planned}",
        "failed": result.count("failed") or None,
        "in the search": candidate and candidate.variant,
        "search score": search_score(table, candidate),
        **game_tables.game_cells(result, stakes),
        "final return": None if result.is_game else figure(result, "final_return"),
        "test return": figure(result, "test_return"),
        "RL's gain": None if result.is_game else _gain(table.gains.get(result)),
        "actions": result.actions,
        "cut off": _show(percent, result.mean("cut_rate") or None),
        "train return": train or _show(number, result.mean("train_return")),
        **{heading(c): score(result, c) for c in columns if c not in HEADINGS},
        **_endings(result, interval="success_rate" in columns),
        **{c: figure(result, c) for c in info[:MOST_INFO] if c not in columns},
        "steps/s": _show(number, speed, flags=variant_marks(result)),
        "time": _show(duration, time, flags=variant_marks(result)),
    }
    drop = None if result.baseline else table.dropped.get(result.original)
    slower = drop is not None and drop.by == "auc" != columns[0]
    return row | {"verdict": "worse (auc)" if slower else entry.verdict}


def _has_trained(result: VariantResults) -> bool:
    """Whether it should have a train return. In a game that would be against itself."""
    return bool(result.finished) and not result.is_game


def _gain(found: Difference | None) -> Cell | None:
    if found is None:
        return None
    spread = found.bounded and found.low < found.high
    ends = f"{number(found.low)} to {number(found.high)}" if spread else ""
    return Cell(number(found.mean), found.mean, remark=ends)


def _endings(result: VariantResults, interval: bool) -> Row:
    success = result.mean("success_rate")
    if success is not None:
        return {"success": figure(result, "success_rate") if interval else _show(percent, success)}
    if result.is_game:
        return {}
    columns = [key for key in (result.finished or [{}])[0] if key.startswith("outcome.")]
    shares = sorted(
        ((result.mean(c) or 0, c.removeprefix("outcome.")) for c in columns), reverse=True
    )
    return {"outcomes": ", ".join(f"{name} {percent(s)}" for s, name in shares[:3] if s) or None}


def _confirms(table: Table, name: str, searched: VariantResults) -> bool:
    return name != searched.name == table.candidates[name].variant


def _candidate(table: Table, result: VariantResults) -> Row:
    found = table.candidates.get(result.name)
    swept = {key.removeprefix("params."): value for key, value in result.variant.swept.items()}
    return {
        "variant": result.name,
        **{key: f"{v:.3g}" if isinstance(v, float) and v < 0.9 else v for key, v in swept.items()},
        "status": found and found.status,
        "env steps": found and table.search_steps(found),
        "search score": search_score(table, found),
        "confirmed as": next((n for n in table.candidates if _confirms(table, n, result)), None),
        "cut off": _show(
            percent, max((trial["cut_rate"] or 0 for trial in result.trials), default=0) or None
        ),
    }


def scaling_blocks(rows: list[Row]) -> list[Block]:
    measured = [row for row in rows if not row["forecast"]]
    title, ceiling = "Throughput", rows[0]["ceiling"]
    if ceiling is not None:
        title += f" (speed-up ceiling at the baseline's batch: {_ratio(ceiling)})"
    blocks = [
        block(title, [_throughput(row) for row in rows]),
        block("Learning at equal steps", [_learning(row) for row in measured]),
    ]
    if any(row["reached"] is not None for row in measured):
        title = "Time to target (speed-up = throughput x sample efficiency)"
        blocks.append(block(title, [_target(row) for row in measured]))
    return blocks


def _show(
    form: Callable[[float], str], value: float | None, sign: str = "", flags: str = ""
) -> Cell | None:
    """``sign`` marks a forecast or a bound, and ``flags`` a timing."""
    if value is None:
        return None
    if sign in ("≥", "≤"):
        return Cell(f"{sign} {form(value)}{flags}", value, sign, *flags)
    return Cell(sign + form(value) + flags, value, *flags)


def _ratio(value: float) -> str:
    return f"{value:.2f}x" if value < 10 else f"{value:,.1f}x"


def _throughput(row: Row) -> Row:
    about = "~" if row["forecast"] else ""
    speed = float(f"{row['steps_per_s']:.2g}") if row["forecast"] else row["steps_per_s"]
    return {
        "variant": "(forecast)" if row["forecast"] else row["variant"],
        "workers": row["workers"],
        "steps/s": _show(number, speed, about, marks(row)),
        "speed-up": _show(_ratio, row["speedup"], about),
        "of ideal": _show(percent, row["efficiency"], about),
        "sample": _show(percent, row["sample_share"]),
        "learn": _show(percent, row["learn_share"]),
        "send": _show(percent, row["sync_share"]),
        "start-up": _show(duration, row["startup_time_s"]),
    }


def _learning(row: Row) -> Row:
    return {
        "variant": row["variant"],
        "seeds": row["seeds"],
        "envs": row["num_envs"],
        "steps/round": row["steps_per_round"],
        "updates": _show(number, row["gradient_steps"]),
        "auc": _show(number, row["auc"]),
        "train return": _show(number, row["train_return"]),
        "final return": _show(number, row["final_return"]),
    }


def _target(row: Row) -> Row:
    known = row["reached"] is not None
    over, bound = "≥" if known and row["reached"] < row["seeds"] else "", BOUNDS[row["bound"]]
    return {
        "variant": row["variant"],
        "reached": f"{row['reached']}/{row['seeds']}" if known else None,
        "steps": _show(number, row["steps_to_target"], over),
        "time": _show(duration, row["time_to_target_s"], over, marks(row)),
        "speed-up": _show(_ratio, row["target_speedup"], bound),
        "throughput": _show(_ratio, row["throughput_factor"]),
        "sample efficiency": _show(_ratio, row["sample_efficiency_factor"], bound),
    }
