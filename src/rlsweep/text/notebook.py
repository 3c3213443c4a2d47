"""Results as a notebook shows them: the answer, the table and one figure, with no script."""

import base64
from contextlib import suppress

import jinja2
from markupsafe import Markup

from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.analysis.wording import cell_text
from rlsweep.errors import InputError
from rlsweep.report import tables
from rlsweep.report.answer import answer
from rlsweep.report.blocks import legend
from rlsweep.report.plot import plot
from rlsweep.results.frames import StoredSweep

MOST_ROWS = 20
MOST_CURVES = 12
MOST_TRIALS_READ = 100
# The classes keep MathJax from setting what lies between two of a user's dollar signs.
_TEMPLATE = """
<div class="tex2jax_ignore mathjax_ignore" style="max-width: 60em">
<h3>{{ name }}</h3>
{% for finding in verdicts %}<p>{{ finding | prose }}</p>{% endfor %}
{% for block in blocks if block.rows %}
{% if block.title %}<h4>{{ block.title }}</h4>{% endif %}
{% set figures = block.figure_columns %}
{% macro side(key) %} style="text-align: {{ 'right' if key in figures else 'left' }}"{% endmacro %}
<table>
<thead><tr>{% for key in block.rows[0] %}<th{{ side(key) }}>{{ key }}</th>{% endfor %}</tr></thead>
<tbody>
{% for row in block.rows[:most] %}
<tr>{% for key in row %}<td{{ side(key) }}>{{ row[key] | cell(key) }}</td>{% endfor %}</tr>
{% endfor %}
</tbody>
</table>
{% if block.rows[most:] %}<p><code>table()</code> has all {{ block.rows | length }} rows.</p>
{% endif %}
{% endfor %}
<p><small>{{ legend | prose }}</small></p>
<ul>{% for finding in problems %}<li>{{ finding | prose }}</li>{% endfor %}</ul>
{% if png %}
<img src="data:image/png;base64,{{ png }}" width="{{ width }}" alt="{{ caption }}"
style="max-width: 100%; height: auto">
<p><small>{{ caption }}</small></p>
{% endif %}
</div>
"""


def notebook_html(stored: StoredSweep) -> str:
    table = Table.of(stored)
    found, blocks = answer(SweepFindings(table)), tables.variant_blocks(table)
    blocks += tables.role_blocks([r.contenders[0] for r in table.rankings if r.contenders])
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters.update(cell=cell_text, prose=_prose)
    return environment.from_string(_TEMPLATE).render(
        name=table.stored.sweep.name,
        verdicts=[*found.verdicts, *found.workers],
        problems=found.problems,
        blocks=blocks,
        most=MOST_ROWS,
        legend=legend(blocks),
        **_figure(table),
    )


def _prose(text: object) -> Markup:
    parts = str(text).split("`")
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else part for n, part in enumerate(parts))


def _figure(table: Table) -> dict[str, object]:
    """Curves read every episode, so a large sweep gets the ranking, which reads none."""
    few = len(table.results) <= MOST_CURVES and len(table.stored.sweep.trials) <= MOST_TRIALS_READ
    # There may be nothing to draw yet, and a damaged file should not cost the table.
    with suppress(InputError):
        drawn = plot(table.stored, "curves" if few else "ranking", {"caption": False})
        png, size = drawn._repr_png_()
        return {"png": base64.b64encode(png).decode(), "caption": drawn.caption, **size}
    return {}
