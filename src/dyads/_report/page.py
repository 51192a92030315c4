"""The report: one HTML page whose size does not grow with the data."""

import base64
import io
import math
import re
import warnings
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from typing import Any, BinaryIO

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from dyads._base.arrays import library_of, map_of, on_host, read_rows, row_ranges
from dyads._base.certificate import Certificate
from dyads._base.errors import InputError
from dyads._base.labels import counted, printable, shortened
from dyads._base.result import Result
from dyads._base.tables import Table
from dyads._report import marks
from dyads._report.kinds import Picture, options_of, pictures

_WHOLE_ROWS, _FIRST_ROWS, _COLUMNS, _LABEL_COLUMNS = 30, 10, 10, 3
_LONGEST_LABEL, _LONGEST_SENTENCE, _MOST_NOTES = 200, 1200, 50

_BY_ROW = ("U", "left", "scores", "t_squared", "residual", "fitted", "residuals", "row_numbers")
_DRAWN_ROWS = 100_000

_VERDICTS = {
    "optimal": (
        "Proven optimal",
        "No other answer to this problem is better, within the tolerance and on the terms below. "
        "That is a fact about the calculation. It does not say that the model suits the data.",
    ),
    "converged": (
        "Converged, but not proven optimal",
        "The answer passes the checks that the best answer must pass. A better one has not been "
        "ruled out.",
    ),
    "unfinished": (
        "Unfinished",
        "A limit ran out before the answer passed its checks. This is the best that was found, so "
        "treat everything on this page as provisional.",
    ),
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
    result = result._on_host()
    finding, *remarks = (part for part in result._summary() if isinstance(part, str))
    headline, *details = re.split(r"(?<=\.) (?=[A-Z])", finding.rstrip(":"), maxsplit=1)
    # A remark that ends in a colon introduces a table of the printed summary.
    notes = [*(remark for remark in remarks if not remark.endswith(":")), *result.notes]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"... and {counted(len(notes) - _MOST_NOTES, 'more note')}."]
    figures, (drawn, step) = [], _thinned(result, color)
    if step > 1:
        notes.append(f"The pictures of rows are drawn from one row in {step:,}.")
    for kind, draw in _coloured(pictures(result), color).items():
        try:
            figures.append(_figure(drawn, kind, draw))
        except InputError:
            raise
        except (OverflowError, ValueError) as error:  # matplotlib's, near the largest float
            notes.append(f"The {kind} plot could not be drawn ({error}).")
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = template.render(
        title=title and shortened(title, _LONGEST_LABEL),
        finding=shortened(headline, _LONGEST_SENTENCE),
        details=shortened("".join(details), _LONGEST_SENTENCE),
        status=result.certificate.status,
        verdict=_VERDICTS[result.certificate.status],
        claim=printable(result.certificate.claim),
        measures=_measures(result.certificate),
        notes=[shortened(note, _LONGEST_SENTENCE) for note in notes],
        figures=figures,
        tables=[_excerpt(name, table) for name, table in result._tables().items()],
    )
    file.write(page.encode())


def _thinned(result: Result, color: Any) -> tuple[Result, int]:
    """With only some of the rows, if they are many and not in memory; and the step between them."""
    arrays = {name: getattr(result, name) for name in _BY_ROW if hasattr(result, name)}
    away = any(library_of(x) or map_of(x) is not None for x in arrays.values())
    if not away or color is not None or result.row_names or getattr(result, "label_columns", None):
        return result, 1
    rows = len(next(iter(arrays.values())))
    step = -(-rows // _DRAWN_ROWS)
    few: dict[str, Any] = {}
    for name, x in arrays.items():
        runs = (slice(-(-run.start // step) * step, run.stop, step) for run in row_ranges(x.shape))
        few[name] = np.concatenate([read_rows(x, run) for run in runs])
    return replace(result, **few), step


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


def _coloured(known: dict[str, Picture], color: Any) -> dict[str, Picture]:
    if color is None:
        return known
    if not (kinds := [kind for kind, draw in known.items() if "color" in options_of(draw)]):
        raise InputError("This report has no plot of rows to colour. Leave color out.")
    return known | {kind: partial(known[kind], color=color) for kind in kinds}


def _figure(result: Result, kind: str, draw: Picture) -> dict[str, str]:
    """As an image, in which no script could run."""
    style = matplotlib.style.context(["default", _STYLE])
    with style, warnings.catch_warnings(), np.errstate(all="ignore"):
        figure, svg = Figure((5.6, 4.2), layout="constrained"), io.BytesIO()
        warnings.filterwarnings("ignore", "Glyph |Matplotlib currently does not support")
        caption = draw(figure.subplots(), result)
        figure.savefig(svg, format="svg", dpi=130, metadata=_NO_METADATA)
    return {"kind": kind, "caption": caption, "data": base64.b64encode(svg.getvalue()).decode()}


def _excerpt(name: str, table: Table) -> _Excerpt:
    m, n = table.values.shape
    height = m if m <= _WHOLE_ROWS else min(m, max(_FIRST_ROWS, table.shown_rows))
    values, labels = on_host(table.values[:height, :_COLUMNS]), table.label_columns()
    del labels[_LABEL_COLUMNS:]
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
