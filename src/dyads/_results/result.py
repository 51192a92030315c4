"""The contract of a result. The command, the report, `apply` and `save` know nothing else of it."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from dyads._base.certificate import plainly
from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing, printable
from dyads._base.notes import choices_and_others, notes_taken
from dyads._base.staging import path_from
from dyads._data.schema import Schema
from dyads._data.set_aside import Job
from dyads._data.table import Table
from dyads._outofcore.arrays import library_of, on_host
from dyads._read.files import streams
from dyads._read.inherited import read_like
from dyads._read.inputs import is_path
from dyads._read.options import ReadOptions
from dyads._results.charts import Plot
from dyads._results.stored import Storable, Stored, Values, restored, stored_form, taken
from dyads._results.tables import ResultTable

Summary = list[str | ResultTable]

_COMMON, _COMMON_BY_ROW = (
    "notes column_names frame_library index_names reading fitted_rows",
    "row_names label_columns",
)

_NO_ROWS = "This model was saved without the rows that it was fitted to."

_OF_ROWS = ("scores", "biplot", "residuals", "fit", "quantiles", "gaps")  # kinds of plot


class Needs(NamedTuple):
    """What a model reads from a file of new rows."""

    schema: Schema
    text: Sequence[Any] = ()  # other columns that must stay text, such as ids
    dated: bool = False  # the rows continue a time series
    recommends: Schema | None = None  # what it reads instead for --recommend, if it can

    def reading(self, options: ReadOptions = ReadOptions()) -> ReadOptions:  # noqa: B008
        """These options, with what the model asks of the file."""
        names = tuple(map(str, self.schema.columns or ()))
        text = tuple(map(str, (*self.schema.levels, *self.text)))
        if self.dated:  # its dates may be in other columns, of numbers
            return replace(options, roles=names, needed_text=text, job=Job.AS_READ)
        return replace(
            options, needed=names, needed_text=text, job=Job.AS_READ if names else Job.MATRIX
        )


class Asked(NamedTuple):
    """The flags of `dyads apply`."""

    level: float | None = None
    steps: int | None = None
    revise: bool = False
    recommend: int | None = None
    nowcast: str | None = None
    date: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Storable):
    """The base of all results.

    Attributes
    ----------
    certificate : Certificate
        What is proven about the answer.
    notes : tuple of str
        Sentences about the data and the run.
    row_names, column_names : tuple or None
        The input's labels, if it had any.
    label_columns : mapping
        The input's text and date columns, where the result's tables of rows show them.
    frame_library : str or None
        The library of the input frame, which `tables` answers in.
    index_names : tuple
        The names of the levels of a pandas input's index.
    companions : mapping
        Other results, by name, that are printed, written and saved with this one, such as the
        forecast that a command was asked for.
    reading : mapping
        The options with which the input file was read. A file of new rows is read likewise.
    fitted_rows : int or None
        Their number, in a model that was saved without them. Its arrays by row are then empty.
    """

    notes: tuple[str, ...] = ()
    row_names: tuple[Any, ...] | None = None
    column_names: tuple[Any, ...] | None = None
    label_columns: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    frame_library: str | None = None
    index_names: tuple[Any, ...] = ()
    companions: Mapping[str, "Result"] = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)
    fitted_rows: int | None = None

    # A subclass implements these six, and declares its stored form as `Storable` describes.

    def _summary(self) -> Summary:
        """The finding in a sentence, then what else a first look needs."""
        raise NotImplementedError

    def _tables(self) -> dict[str, ResultTable]:
        raise NotImplementedError

    def _json(self) -> Values:
        """By default, the public fields that are not matrices."""
        return {name: x for name, x in public_values(self).items() if _dimensions(x) < 2}

    def _plots(self) -> dict[str, Plot]:
        """By kind, with the main one first, and without those that would show nothing."""
        return {}

    def _needs(self) -> Needs | None:
        """None if this is not a model that can be used on new rows."""
        return None

    def _applied(self, table: Table, asked: Asked) -> "Result":
        """What the model says of new rows, which were read as `_needs` says."""
        raise NotImplementedError

    def _without_rows(self) -> Self:
        """Only what new rows need. Notes may quote rows, so they go too."""
        arrays = self._named(self._BY_ROW)
        count = self.fitted_rows or (len(next(iter(arrays.values()))) if arrays else 0)
        empty: dict[str, Any] = {name: np.array(on_host(x[:0])) for name, x in arrays.items()}
        return replace(
            self,
            **empty,
            fitted_rows=count,
            row_names=None,
            label_columns=dict.fromkeys(self.label_columns, ()),
            notes=(_NO_ROWS,),
        )

    def _row_count(self, array: Any) -> int:
        """That of the fit, from one of the arrays by row."""
        return self.fitted_rows or len(array)

    def _require_rows(self) -> None:
        if self.fitted_rows is not None:
            raise InputError(f"{_NO_ROWS} Fit it again, or use the CSV files that came with it.")

    def tables(self) -> dict[str, Any]:
        """Labelled frames by name, in the input's frame library, or else in polars."""
        return {name: x.to_frame(self.frame_library) for name, x in tables_of(self).items()}

    def __repr__(self) -> str:
        return "\n\n".join(
            textwrap.fill(printable(part), 88, break_on_hyphens=False)
            if isinstance(part, str)
            else part.to_text()
            for part in self._parts()
        )

    def _repr_html_(self) -> str:
        parts = [
            f"<p>{html.escape(part)}</p>" if isinstance(part, str) else part.to_html()
            for part in self._parts()
        ]
        terms = html.escape(str(self.certificate))
        parts.append(f"<details><summary>The certificate's terms</summary>{terms}</details>")
        # The classes keep a notebook from typesetting labels that contain dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _parts(self) -> Summary:
        choices, others = choices_and_others(self.notes)
        return [
            *summary_of(self),
            *(f"Choice: {text}" for text in choices),
            f"Certificate: {self.certificate.status}. {plainly(self.certificate)}",
            *(f"Note: {text}" for text in others),
        ]

    def _by_row(self, headings: Sequence[str], values: Any, numbers: Any = None) -> ResultTable:
        """A table with a row for each row of the input, or for those with these numbers."""
        table = ResultTable(
            "row", self.row_names, headings, values, self.label_columns, self.index_names
        )
        if self.index_names:
            return table
        index = table.index if self.row_names or numbers is None else tuple(numbers.tolist())
        return replace(
            table, index=index, positions=range(values.shape[0]) if numbers is None else numbers
        )

    def _new_rows(self, data: Any, options: ReadOptions = ReadOptions()) -> Any:  # noqa: B008
        """A path as a table, read as the file of the fit was. Anything else stays as it is."""
        if not is_path(data) or (not self.reading and streams(path_from(data))):
            return data
        needs = needs_of(self)
        return read_like(path_from(data), needs.reading(options), self.reading, needs.schema)

    def _labels(self) -> Labels:
        names = self.row_names, self.column_names, self.index_names
        return Labels(*names, self.label_columns, library=self.frame_library)

    def _on_host(self) -> Self:
        """This result with any arrays on a device fetched."""
        fetched: Values = {
            name: on_host(x)
            for name, x in public_values(self).items()
            if library_of(x) in ("cupy", "torch")
        }
        return replace(self, **fetched) if fetched else self

    def _stored(self) -> Stored:
        companions = {name: stored_form(other) for name, other in self.companions.items()}
        model = self._named(_COMMON) | {"companions": companions}
        return super()._stored().adding(model, self._named(_COMMON_BY_ROW))

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        companions = {name: restored(x) for name, x in values.pop("companions", {}).items()}
        common = taken(values, _COMMON, _COMMON_BY_ROW) | {"companions": companions}
        return super()._fields_from(values) | common


def public_values(result: Result) -> Values:
    """The fields that the result's own class declares."""
    return result._named(result._MODEL, result._BY_ROW)


def summary_of(result: Result) -> Summary:
    return [part for each in _with_companions(result) for part in each._summary()]


def tables_of(result: Result) -> dict[str, ResultTable]:
    tables = {name: x for each in _with_companions(result) for name, x in each._tables().items()}
    return {
        name: x for name, x in tables.items() if result.fitted_rows is None or x.values.shape[0]
    }


def plots_of(result: Result) -> dict[str, Plot]:
    """A companion adds only the kinds that the result lacks."""
    plots: dict[str, Plot] = {}
    for each in _with_companions(result):
        plots |= {kind: plot for kind, plot in each._plots().items() if kind not in plots}
    return {
        kind: x for kind, x in plots.items() if result.fitted_rows is None or kind not in _OF_ROWS
    }


def needs_of(result: Storable) -> Needs:
    if not isinstance(result, Result) or (needs := result._needs()) is None:
        raise InputError(
            f"A {type(result).__name__} is not a model that can be applied to new rows."
        )
    return needs._replace(text=(*needs.text, *result.label_columns))


def without_rows(result: Storable) -> Storable:
    return result._without_rows()


def with_notes(result: Result, *notes: str) -> Any:
    return replace(result, notes=tuple(dict.fromkeys((*result.notes, *notes))))


def common_fields(labels: Labels, *notes: str) -> dict[str, Any]:
    """The fields of `Result` that come from the input, with the notes of the call and these."""
    text = [name for name in labels.label_columns if name not in labels.not_categories]
    left_aside = [f"Taken as labels, not as data: {listing(text)}."] if text else []
    return {
        "notes": tuple(dict.fromkeys((*labels.notes, *left_aside, *notes_taken(), *notes))),
        "row_names": labels.row_names,
        "column_names": labels.column_names,
        "index_names": labels.index_names,
        "frame_library": labels.library,
        "reading": labels.reading,
    }


def _with_companions(result: Result) -> list[Result]:
    return [result._on_host(), *result.companions.values()]


def _dimensions(value: Any) -> int:
    return 1 if isinstance(value, tuple) else getattr(value, "ndim", 0)
