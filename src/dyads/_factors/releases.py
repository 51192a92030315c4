"""Taking a new release of a panel into a fitted model, for `update`, `news` and `dyads apply`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dyads._base.certificate import concerning
from dyads._base.errors import InputError
from dyads._base.notes import note, notes_taken, taking_notes
from dyads._data.long_panel import is_long
from dyads._data.series import Series, extended, without_first
from dyads._data.table import Table
from dyads._factors.by_date import seen_through
from dyads._factors.forecast import Forecast
from dyads._factors.frequencies import require_periods
from dyads._factors.grid import laid_out
from dyads._factors.nowcast import News, Nowcast
from dyads._factors.panel import dense_table, require_domain
from dyads._factors.target import Target
from dyads._results.applied import LEVEL
from dyads._results.result import Asked, Result, with_notes

if TYPE_CHECKING:
    from dyads._factors.result import FactorResult

_UPDATED = "That concerns the dates of the fit; the parameters have not seen the later rows."


def joined(fit: "FactorResult", rows: Any, revise: bool, whole: bool = False) -> Series:
    """With `whole`, rows that have no dates start from the first."""
    rows, old, settings = fit._new_rows(rows), fit._panel, fit.model.settings
    cells = fit.cells if fit.cells and is_long(rows, fit.cells) else None
    table = dense_table(rows, fit._needs().reading(), cells, "row")
    panel = extended(old, table, revise, long=cells is not None)
    if whole and old.timeline.moments is None:
        panel = without_first(panel, len(old.values))
    require_domain(panel, fit.transform)
    require_periods(panel, settings.frequencies)
    if settings.timed and panel.timeline.spacing.regular:
        panel.timeline.note_spacing()
    note(*table.notes)
    return panel


def over(fit: "FactorResult", panel: Series) -> "FactorResult":
    return replace(
        with_notes(fit, *notes_taken()),
        **seen_through(fit.model, panel, laid_out(panel, fit.model.settings))[0],
        row_names=panel.labels.row_names,
        certificate=concerning(fit.certificate, _UPDATED),
        companions={},
    )


def news_of(fit: "FactorResult", panel: Series, series: Any, date: Any) -> News:
    old = fit._panel
    date = Target.of(fit.model, old, series, date).date
    return News(**Target.of(fit.model, panel, series, date).news(old), **fit._of_the_fit())


def applied(fit: "FactorResult", table: Table, asked: Asked) -> Result:
    """A model that came with a forecast or a nowcast gets a new one like it, and its news."""
    steps, level, series, date = asked.steps, asked.level, asked.nowcast, asked.date
    if isinstance(earlier := fit.companions.get("forecast"), Forecast):
        steps, level = len(earlier.mean) if steps is None else steps, level or earlier.level
    if series is None and isinstance(earlier := fit.companions.get("nowcast"), Nowcast):
        series, level = earlier.series, level or earlier.level
        date = earlier.date if date is None and earlier.lower < earlier.upper else date
    if (nowcasting := series is not None) or date is not None:
        fit._require_dynamics("nowcast")
        if not nowcasting:
            raise InputError("--date is that of a nowcast. Add --nowcast SERIES.")
    with taking_notes():
        panel = joined(fit, table, asked.revise or nowcasting, nowcasting)
        updated, shown = over(fit, panel), dict[str, Result]()
    if nowcasting:
        news = news_of(fit, panel, series, date)
        shown = {"nowcast": updated.nowcast(series, news.date, level or LEVEL), "news": news}
    if steps is not None:
        shown["forecast"] = updated.forecast(steps, level or LEVEL)
    return replace(updated, companions=shown)
