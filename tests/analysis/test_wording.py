"""How numbers print, and how a table's cells sort."""

import pytest

from rlsweep.analysis.estimates import Estimate
from rlsweep.analysis.wording import (
    Cell,
    cell_text,
    duration,
    number,
    plus_minus,
    setting,
    sort_ranks,
)


def in_order(cells):
    ranks = sort_ranks(cells)
    return [cell for _, cell in sorted(zip(ranks, cells, strict=True))]


@pytest.mark.parametrize("show", [number, setting, cell_text])
def test_only_a_huge_number_has_an_exponent(show):
    assert [show(value) for value in (10.0, 1e31, -2.5e20)] == ["10", "1e+31", "-2.5e+20"]


def test_an_interval_stays_short_at_any_scale():
    assert plus_minus(1234.5, 21.3) == "1,234 ± 21"
    assert plus_minus(1e31, 2e30) == "1e+31 ± 2e+30"
    assert plus_minus(0.96, 3e-9) == "0.96 ± 3e-09"


def test_a_share_prints_in_percent_and_stays_within_all_and_none():
    assert str(Estimate(5, 0.85, 0.1, (0, 1), in_percent=True)) == "85% ± 10%"
    assert str(Estimate(5, 0.95, 0.1, (0, 1), in_percent=True)) == "95% (CI 85% to 100%)"
    assert str(Estimate(5, 1.0, None, (0, 1), in_percent=True)) == "100% (every seed)"


@pytest.mark.parametrize(
    "ordered",
    [
        ["lr=3e-05 n=4", "lr=0.0003 n=4", "lr=0.0003 n=10", "lr=0.003 n=1", "lr=0.01 n=1"],
        ["cost=-10", "cost=-2", "cost=1"],
        ["baseline", "candidate-02", "candidate-10"],
        [Estimate(3, *pair).cell for pair in ((-3, 1), (9, None), (1200, 40), (1e31, None))],
        [Cell(duration(seconds), seconds) for seconds in (45, 720, 9000)],
        ["0.003", 0.95, 2, "10/12"],
    ],
)
def test_cells_sort_by_the_value_of_their_numbers(ordered):
    assert in_order(ordered[::-1]) == ordered


def test_a_missed_target_and_a_missing_figure_have_no_place_among_the_rest():
    cells = [Cell("≥ 8,000"), Estimate(3, 20_000, 5).cell, None, Estimate(3, 9000, 5).cell]
    assert sort_ranks(cells) == [None, 1, None, 0]
