"""The cell that a nowcast is about: one series at one date."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.errors import InputError
from dyads._data.names import Lookup
from dyads._data.series import Series
from dyads._data.spacing import instant
from dyads._factors.grid import Grid, laid_out
from dyads._factors.model import PanelModel
from dyads._factors.news import decomposed
from dyads._factors.outlook import Outlook
from dyads._results.charts import names_at

_EARLIER = 24  # values that a nowcast keeps, to be drawn beside


@dataclass(frozen=True)
class Target:
    model: PanelModel
    panel: Series
    grid: Grid
    column: int
    place: int  # on the grid, where the panel has or would have the value

    @staticmethod
    def of(model: PanelModel, panel: Series, series: Any, date: Any) -> "Target":
        labels, grid, timeline = panel.labels, laid_out(panel, model.settings), panel.timeline
        j = Lookup(labels.column_names or range(len(grid.shifts))).position_or_index(series)
        places, period = grid.places[~np.isnan(panel.values[:, j])], model.preparation.periods[j]
        if not len(places) or np.isnan(model.mean[j]):
            raise InputError(
                f"The model has no values of {labels.column(j)}. Choose another series."
            )
        if date is None:
            return Target(model, panel, grid, j, int(places[-1]) + period)
        months = timeline.spacing.step * period if timeline.spacing.unit == "month" else 0
        if months < 3 and re.fullmatch(r"(?i)\d{4}\W?q\d|q\d\W?\d{4}", str(date)):
            raise InputError(
                f"{date} is a quarter, and {labels.column(j)} has several values in each. Give one "
                "of its dates."
            )
        place = int(grid.places[0]) + timeline.place_of(date)
        end = place + (places[-1] + grid.shifts[j] - place) % period
        if end - grid.shifts[j] < places[0] and model.preparation.orders[j]:
            raise InputError(
                f"{date} is before {labels.column(j)} starts, where its changes do not tell its "
                "level. filled() gives that from the levels of the other series."
            )
        return Target(model, panel, grid, j, int(end - grid.shifts[j]))

    @property
    def date(self) -> Any:
        return self.panel.timeline.label(self.place - int(self.grid.places[0]))

    def _naming(self) -> dict[str, Any]:
        return {
            "series": names_at(self.panel.labels.column_names, [self.column])[0],
            "date": self.date,
        }

    def nowcast(self, level: float) -> dict[str, Any]:
        """The fields of `Nowcast`."""
        model, grid, j, values = (
            self.model,
            self.grid,
            self.column,
            self.panel.values[:, self.column],
        )
        band = Outlook(model, grid).series(np.array([self.place]), level, np.array([j]))
        mean, lower, upper = (float(x[0, 0]) for x in band)
        rows = np.flatnonzero(~np.isnan(values) & (grid.places < self.place))[-_EARLIER:]
        if np.any(~np.isnan(values[grid.places == self.place])):
            lower = upper = mean
        dates = tuple(names_at(self.panel.labels.row_names, rows.tolist()))
        fields = {"mean": mean, "lower": lower, "upper": upper, "level": level}
        return fields | {"earlier": values[rows], "row_names": dates} | self._naming()

    def news(self, old: Series) -> dict[str, Any]:
        """The fields of `News`, where this target's panel has all the dates of the old one."""
        model, new, j = self.model, self.panel, self.column
        rows = {instant(when): i for i, when in enumerate(new.timeline.spacing.moments)}
        values = np.full(new.values.shape, np.nan)
        values[[rows[instant(when)] for when in old.timeline.spacing.moments]] = old.values
        before = laid_out(replace(new, values=values), model.settings)
        fields, cells = decomposed(model, before, self.grid, j, self.place + self.grid.shifts[j])
        dates = np.searchsorted(self.grid.places, cells[0] - self.grid.shifts[cells[1]])
        preparation = model.preparation
        yearly = "seasonal " if preparation.names[j] != preparation.transform[j] else ""
        return (
            fields
            | self._naming()
            | {
                "released": tuple(names_at(new.labels.column_names, cells[1].tolist())),
                "row_names": tuple(names_at(new.labels.row_names, dates.tolist())),
                "transform": yearly + preparation.names[j],
            }
        )
