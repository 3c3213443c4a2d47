"""Reading and working the report's page in a browser."""

import pytest

WIDTHS = pytest.mark.parametrize("width", [1100, 390])


def drawn(page):
    page.evaluate("new Promise((go) => requestAnimationFrame(() => requestAnimationFrame(go)))")
    page.wait_for_selector("body[aria-busy=false]")
    return page


def control(page, name):
    return page.locator(f"#explorer [name={name}]")


def readout(page):
    rows = page.locator("#readout tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.split('\\n')[0]))"
    )
    return {name: values for name, *values in rows}


def column(table, heading):
    index = table.locator("th").all_inner_texts().index(heading)
    return [text.strip() for text in table.locator(f"td:nth-child({index + 1})").all_inner_texts()]
