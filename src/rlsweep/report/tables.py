"""Tables of variants, trials and settings: few columns, each cell a figure with its interval."""

from collections.abc import Sequence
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
    duration,
    is_share,
    number,
    percent,
)
from rlsweep.report import game_tables
from rlsweep.report.blocks import (
    HEADINGS,
    MARKS,
    Block,
    block,
    cell_of,
    heading,
    marks,
    score,
    variant_marks,
)
from rlsweep.results.search import CandidateRecord
from rlsweep.spec.metrics import RANKABLE, RECORDED, RETURNS, WHOLE_RUN, column_of

MOST_INFO = 4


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
            "env steps": cell_of(number, trial["env_steps"]),
            "match return": cell_of(number, trial.get("match_return")),
            "return vs random" if results[trial["variant"]].is_game else "final return": cell_of(
                number, trial["final_return"]
            ),
            "rating": cell_of(number, trial["rating"]),
            "test return": cell_of(number, trial.get("test_return")),
            "actions": results[trial["variant"]].actions_of(trial),
            "cut off": cell_of(percent, trial["cut_rate"] or None),
            "train return": cell_of(number, trial["train_return"]),
            "steps/s": cell_of(number, trial["steps_per_s"], flags=marks(trial)),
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
            "leader beats it": cell_of(percent, overall.improvement),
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


def search_score(table: Table, candidate: CandidateRecord | None) -> str | None:
    search = table.stored.search
    if search is None or candidate is None:
        return None
    return cell_of(percent if is_share(column_of(search.objective)) else number, candidate.score)


def _chosen(row: Row, result: VariantResults | None, column: str) -> object:
    if result and (column in (*RANKABLE, "test_return", "rating") or column.startswith(RECORDED)):
        return score(result, column)
    name, value = column.removesuffix("_low").removesuffix("_high"), row.get(column)
    if value is None:
        return None
    if is_share(name) or name.startswith(("win_rate.", "draw_rate.", "loss_rate.")):
        return cell_of(percent, value)
    if name.endswith("_s") and "." not in name:
        flags = marks(row) if MARKS.keys() <= row.keys() else ""
        unit = " s" * (name != "steps_per_s")
        return Cell(number(value) + unit + flags, value, *flags)
    measured = name in (*RANKABLE, "test_return", "rl_gain", "rating")
    measured |= name.startswith((*RECORDED, *OF_ROLES, "return_against."))
    return cell_of(number, value) if measured else value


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
        "cut off": cell_of(percent, result.mean("cut_rate") or None),
        "train return": train or cell_of(number, result.mean("train_return")),
        **{heading(c): score(result, c) for c in columns if c not in HEADINGS},
        **_endings(result, interval="success_rate" in columns),
        **{c: figure(result, c) for c in info[:MOST_INFO] if c not in columns},
        "steps/s": cell_of(number, speed, flags=variant_marks(result)),
        "time": cell_of(duration, time, flags=variant_marks(result)),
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
        return {
            "success": figure(result, "success_rate") if interval else cell_of(percent, success)
        }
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
        "cut off": cell_of(
            percent, max((trial["cut_rate"] or 0 for trial in result.trials), default=0) or None
        ),
    }
