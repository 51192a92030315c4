"""The contract of a result. The command, the report, `apply` and `save` know nothing else of it."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing, printable
from dyads._base.notes import notes_taken
from dyads._data.schema import Schema
from dyads._data.table import Table
from dyads._outofcore.arrays import library_of, on_host
from dyads._read.options import ReadOptions
from dyads._results.charts import Plot
from dyads._results.stored import Storable, Stored, Values, restored, stored_form, taken
from dyads._results.tables import ResultTable

Summary = list[str | ResultTable]

_COMMON, _COMMON_BY_ROW = "notes column_names frame_library index_names", "row_names label_columns"


class Needs(NamedTuple):
    """What a model reads from a file of new rows."""

    schema: Schema
    text: Sequence[Any] = ()  # other columns that must stay text, such as ids
    dated: bool = False  # the rows continue a time series

    def reading(self, options: ReadOptions = ReadOptions()) -> ReadOptions:  # noqa: B008
        """These options, with what the model asks of the file."""
        names = tuple(map(str, self.schema.columns or ()))
        text = tuple(map(str, (*self.schema.levels, *self.text)))
        if self.dated:  # its dates may be in other columns, of numbers
            return replace(options, roles=names, needed_text=text)
        return replace(options, needed=names, needed_text=text)


class Asked(NamedTuple):
    """The flags of `dyads apply`."""

    level: float | None = None
    steps: int | None = None
    revise: bool = False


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
    """

    notes: tuple[str, ...] = ()
    row_names: tuple[Any, ...] | None = None
    column_names: tuple[Any, ...] | None = None
    label_columns: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    frame_library: str | None = None
    index_names: tuple[Any, ...] = ()
    companions: Mapping[str, "Result"] = field(default_factory=dict)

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
        parts = (
            f"<p>{html.escape(part)}</p>" if isinstance(part, str) else part.to_html()
            for part in self._parts()
        )
        # The classes keep a notebook from typesetting labels that contain dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _parts(self) -> Summary:
        return [*summary_of(self), str(self.certificate), *(f"Note: {n}" for n in self.notes)]

    def _by_row(self, headings: Sequence[str], values: Any) -> ResultTable:
        """A table with a row for each row of the input."""
        labels = self.label_columns
        return ResultTable("row", self.row_names, headings, values, labels, self.index_names)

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
    return {name: x for each in _with_companions(result) for name, x in each._tables().items()}


def plots_of(result: Result) -> dict[str, Plot]:
    """A companion adds only the kinds that the result lacks."""
    plots: dict[str, Plot] = {}
    for each in _with_companions(result):
        plots |= {kind: plot for kind, plot in each._plots().items() if kind not in plots}
    return plots


def needs_of(result: Storable) -> Needs:
    if not isinstance(result, Result) or (needs := result._needs()) is None:
        raise InputError(
            f"A {type(result).__name__} is not a model that can be applied to new rows."
        )
    return needs._replace(text=(*needs.text, *result.label_columns))


def with_notes(result: Result, *notes: str) -> Any:
    return replace(result, notes=tuple(dict.fromkeys((*result.notes, *notes))))


def common_fields(labels: Labels, *notes: str) -> dict[str, Any]:
    """The fields of `Result` that come from the input, with the notes of the call and these."""
    text = list(labels.label_columns)
    left_aside = [f"Taken as labels, not as data: {listing(text)}."] if text else []
    return {
        "notes": tuple(dict.fromkeys((*labels.notes, *left_aside, *notes_taken(), *notes))),
        "row_names": labels.row_names,
        "column_names": labels.column_names,
        "index_names": labels.index_names,
        "frame_library": labels.library,
    }


def _with_companions(result: Result) -> list[Result]:
    return [result._on_host(), *result.companions.values()]


def _dimensions(value: Any) -> int:
    return 1 if isinstance(value, tuple) else getattr(value, "ndim", 0)
