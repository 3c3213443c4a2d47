import csv
import io
import json
import re

import numpy as np
import pytest
from rich.cells import cell_len

from rlsweep.text.formats import Format, Output, render

WIDE = [
    {"variant": "ppo workers=2 lr=0.0003 名前 " + "x" * 50}
    | {f"long_column_{n}": 1000 + n for n in range(14)}
]


def test_json_has_plain_values_and_null_for_missing(capsys):
    Output(Format.json).rows([{"a": np.int64(1), "b": np.nan}, {"c": [64, 64], "a": "=1"}])
    assert json.loads(capsys.readouterr().out) == [
        {"a": 1, "b": None, "c": None},
        {"a": "=1", "b": None, "c": [64, 64]},
    ]


def test_csv_holds_no_formula_and_keeps_numbers_whole():
    row = {
        "=head": "=1+1",
        "at": "@SUM(A1)",
        "dash": "-x",
        "n": -1.23456789,
        "none": None,
        "s": 'a,"b"',
    }
    assert list(csv.reader(io.StringIO(render([row], Format.csv)))) == [
        ["'=head", "at", "dash", "n", "none", "s"],
        ["'=1+1", "'@SUM(A1)", "'-x", "-1.23456789", "", 'a,"b"'],
    ]


def test_markdown_escapes_markup():
    text = render([{"name": "a|b <img> [x](y) _z_ num_envs", "n": 1}], Format.markdown)
    assert text.splitlines()[1:] == [
        "| --- | --: |",
        r"| a\|b \<img\> \[x\](y) \_z\_ num_envs | 1 |",
    ]


def test_latex_escapes_commands():
    text = render([{"name": r"[\input{x}] 5% a_b & $", "n": "1 ± 2"}], Format.latex)
    assert r"{[}\textbackslash{}input\{x\}{]} 5\% a\_b \& \$ & 1 $\pm$ 2 \\" in text


@pytest.mark.parametrize("format", Format)
def test_control_characters_never_reach_the_terminal(format):
    assert not re.search("[\x1b\x07\r\u202e]", render([{"name": "\x1b[2J\x07\r\u202e"}], format))


def test_piped_text_has_a_whole_line_a_row(capsys):
    Output().rows(WIDE)
    *_, line = capsys.readouterr().out.splitlines()
    assert line.startswith(WIDE[0]["variant"])
    assert line.endswith("1,013")


@pytest.mark.parametrize("width", [40, 80])
def test_text_fits_a_terminal_and_loses_nothing(width):
    text = render(WIDE, Format.text, width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert all(f"1,0{n:02}" in text for n in range(14))
    assert text.count("x") % 50 == 0 < text.count("x")


def test_no_rows():
    assert (render([], Format.json), render([], Format.text)) == ("[]\n", "")


def test_text_is_plain_and_reads_no_markup(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "10")
    rows = [{"[b]name": "[red]a[/] :smile:", "env steps": 12000}, {"[b]name": "[/x]"}]
    assert render(rows, Format.text).splitlines() == [
        "                      env",
        "[b]name             steps",
        "-----------------  ------",
        "[red]a[/] :smile:  12,000",
        "[/x]                    -",
    ]
