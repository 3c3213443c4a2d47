"""The work of a table and a report grows no faster than the trials."""

import tracemalloc

import numpy as np
import pytest
from growth import superlinear_lines
from synthetic import grid, write_sweep

from rlsweep.analysis import significance
from rlsweep.report.page import render

COMPARED = {"episodes": 20, "seeds": (0, 1), "baselines": {"rule": 120}, "test_gap": 5}


def rates(count):
    return [n / 10_000 for n in range(1, count + 1)]


SHAPES = {
    "values": lambda n: grid(rates(n), [1], **COMPARED),
    "seeds": lambda n: grid(rates(2), [1], **COMPARED | {"seeds": tuple(range(n))}),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_no_line_of_a_report_runs_for_each_pair_of(tmp_path, shape):
    def prepare(size):
        stored = write_sweep(tmp_path / str(size), SHAPES[shape](size))
        return lambda: render(stored, vega=False)

    assert superlinear_lines(prepare, 8) == {}


def test_pairs_of_variants_are_tested_alike_a_few_rows_at_a_time(monkeypatch):
    groups = list(np.random.default_rng(0).normal(np.arange(300)[:, None] / 9, size=(300, 5)))
    wins, worse = significance.beats(groups), significance.beaten(groups)
    assert 0 < worse.sum() < 299
    monkeypatch.setattr(significance, "_PAIRS_AT_ONCE", 2000)
    tracemalloc.start()
    try:
        assert (significance.beaten(groups) == worse).all()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * 8 * len(groups) ** 2
    assert (significance.beats(groups) == wins).all()
