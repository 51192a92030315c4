"""The report: one HTML page whose size does not grow with the data."""

import base64
import io
import math
import re
import warnings
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Any, BinaryIO

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from dyads._base.certificate import Certificate, plainly
from dyads._base.errors import InputError
from dyads._base.labels import counted, printable, shortened
from dyads._base.notes import choices_and_others
from dyads._outofcore.arrays import on_host
from dyads._report.pictures import options_of
from dyads._report.plots import marks
from dyads._report.plots.draw import draw
from dyads._results.charts import Plot
from dyads._results.delivery import thinned
from dyads._results.result import Result, plots_of, summary_of, tables_of
from dyads._results.tables import ResultTable

_WHOLE_ROWS, _FIRST_ROWS, _COLUMNS, _LABEL_COLUMNS = 30, 10, 10, 3
_LONGEST_LABEL, _LONGEST_SENTENCE, _MOST_NOTES = 200, 1200, 50

DRAWN_ROWS = 100_000

_VERDICTS = {
    "optimal": "Proven optimal",
    "converged": "Converged, but not proven optimal",
    "unfinished": "Unfinished",
}

# Text stays text in the SVG, so the browser's fonts cover every script.
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dyads",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 11,
    "axes.edgecolor": marks.FAINT,
    "axes.formatter.limits": (-4, 6),
    "xtick.color": marks.INK,
    "ytick.color": marks.INK,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


@dataclass(frozen=True)
class _Excerpt:
    """The corner of a table."""

    title: str
    label_headings: list[str]
    headings: list[str]
    rows: list[tuple[list[str], list[str]]]
    extent: str


def write_page(result: Result, title: str | None, color: Any, file: BinaryIO) -> None:
    summary = summary_of(result)
    finding, *remarks = (part for part in summary if isinstance(part, str))
    headline, *details = re.split(r"(?<=\.) (?=[A-Z])", finding.rstrip(":"), maxsplit=1)
    # A remark that ends in a colon introduces a table of the printed summary.
    details += [remark for remark in remarks if not remark.endswith(":")][:_MOST_NOTES]
    choices, notes = choices_and_others(result.notes)
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"... and {counted(len(notes) - _MOST_NOTES, 'more note')}."]
    figures, (drawn, step) = [], thinned(result, DRAWN_ROWS) if color is None else (result, 1)
    if step > 1:
        notes.append(f"The pictures of rows are drawn from one row in {step:,}.")
    for kind, plot in _coloured(plots_of(drawn), color).items():
        try:
            figures.append(_figure(kind, plot))
        except InputError:
            raise
        except (OverflowError, ValueError) as error:  # matplotlib's, near the largest float
            notes.append(f"The {kind} plot could not be drawn ({error}).")
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = template.render(
        title=title and shortened(title, _LONGEST_LABEL),
        finding=shortened(headline, _LONGEST_SENTENCE),
        details=[shortened(text, _LONGEST_SENTENCE) for text in details],
        leading=[_excerpt("", x, _FIRST_ROWS) for x in summary[1:2] if not isinstance(x, str)],
        choices=[shortened(text, _LONGEST_SENTENCE) for text in choices[:_MOST_NOTES]],
        status=result.certificate.status,
        verdict=_VERDICTS[result.certificate.status],
        plainly=printable(plainly(result.certificate)),
        claim=printable(result.certificate.claim),
        measures=_measures(result.certificate),
        notes=[shortened(note, _LONGEST_SENTENCE) for note in notes],
        figures=figures,
        tables=[_excerpt(name, table) for name, table in tables_of(result).items()],
    )
    file.write(page.encode())


def _measures(certificate: Certificate) -> list[tuple[str, str]]:
    figures = (
        ("Measured error", certificate.error, ".2g"),
        ("Tolerance", certificate.tolerance, ".2g"),
        ("Objective", certificate.objective, ".7g"),
        ("Lower bound", certificate.lower_bound, ".7g"),
        ("Relative gap", certificate.gap, ".2g"),
        ("Method", certificate.method, ""),
        ("Passes over the data", certificate.passes, ","),
    )
    return [(name, format(value, form)) for name, value, form in figures if value is not None]


def _coloured(known: dict[str, Plot], color: Any) -> dict[str, Plot]:
    if color is None:
        return known
    if not (kinds := [kind for kind, plot in known.items() if "color" in options_of(plot)]):
        raise InputError("This report has no plot of rows to colour. Leave color out.")
    return known | {kind: partial(known[kind], color=color) for kind in kinds}


def _figure(kind: str, plot: Plot) -> dict[str, str]:
    """As an image, in which no script could run."""
    style = matplotlib.style.context(["default", _STYLE])
    with style, warnings.catch_warnings(), np.errstate(all="ignore"):
        figure, svg = Figure((5.6, 4.2), layout="constrained"), io.BytesIO()
        warnings.filterwarnings("ignore", "Glyph |Matplotlib currently does not support")
        caption = draw(figure.subplots(), plot())
        figure.savefig(svg, format="svg", dpi=130, metadata=_NO_METADATA)
    return {"kind": kind, "caption": caption, "data": base64.b64encode(svg.getvalue()).decode()}


def _excerpt(name: str, table: ResultTable, most: int | None = None) -> _Excerpt:
    m, n = table.values.shape
    height = m if m <= _WHOLE_ROWS else min(m, max(_FIRST_ROWS, table.shown_rows))
    height = min(height, most or m)
    values, labels = on_host(table.values[:height, :_COLUMNS]), table.label_columns()
    del labels[1 if table.index_name == "row" else _LABEL_COLUMNS :]  # others may be private
    rows = [
        ([shortened(cells[i], _LONGEST_LABEL) for _, cells in labels], list(map(_number, row)))
        for i, row in enumerate(values.tolist())
    ]
    cuts = [
        f"the first {shown:,} of {total:,} {noun}"
        for shown, total, noun in ((height, m, "rows"), (_COLUMNS, n, "columns"))
        if shown < total
    ]
    return _Excerpt(
        name.replace("_", " ").capitalize(),
        [shortened(heading) for heading, _ in labels],
        [shortened(heading) for heading in table.headings[:_COLUMNS]],
        rows,
        " and ".join(cuts),
    )


def _number(value: Any) -> str:
    if isinstance(value, float) and math.isnan(value):
        return ""
    return (
        f"{value:,.0f}" if isinstance(value, float) and 1e5 <= abs(value) < 1e12 else f"{value:.5g}"
    )
