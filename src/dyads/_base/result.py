"""What every result has in common."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from dyads._base.arrays import library_of, on_host
from dyads._base.certificate import Certificate
from dyads._base.labels import Labels, listing, printable
from dyads._base.tables import Table


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """The base of all results.

    Attributes
    ----------
    certificate : Certificate
        What is proven about the answer.
    notes : tuple of str
        Sentences about the data and the run.
    row_names, column_names : tuple or None
        The input's labels, if it had any.
    frame_library : str or None
        The library of the input frame, which `tables` answers in.
    index_names : tuple
        The names of the levels of a pandas input's index.
    """

    certificate: Certificate
    notes: tuple[str, ...] = ()
    row_names: tuple[Any, ...] | None = None
    column_names: tuple[Any, ...] | None = None
    frame_library: str | None = None
    index_names: tuple[Any, ...] = ()

    def tables(self) -> dict[str, Any]:
        """Labelled frames by name, in the input's frame library, or else in polars."""
        tables = self._on_host()._tables()
        return {name: table.to_frame(self.frame_library) for name, table in tables.items()}

    def _on_host(self) -> Self:
        """This result with any arrays on a device fetched."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        fetched: dict[str, Any] = {
            name: on_host(x) for name, x in given.items() if library_of(x) in ("cupy", "torch")
        }
        return replace(self, **fetched) if fetched else self

    def _tables(self) -> dict[str, Table]:
        raise NotImplementedError

    def _by_row(self, headings: Sequence[str], values: Any, **more: Any) -> Table:
        """A table with a row for each row of the input."""
        return Table("row", self.row_names, headings, values, levels=self.index_names, **more)

    def _summary(self) -> list[str | Table]:
        """The finding in a sentence, then what else a first look needs."""
        raise NotImplementedError

    def _parts(self) -> list[str | Table]:
        return [
            *self._on_host()._summary(),
            str(self.certificate),
            *(f"Note: {n}" for n in self.notes),
        ]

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


def common_fields(labels: Labels, notes: list[str]) -> dict[str, Any]:
    """The fields of `Result` that come from the input, with the notes of the run."""
    text = list(labels.label_columns)
    left_aside = [f"Taken as labels, not as data: {listing(text)}."] if text else []
    return {
        "notes": (*labels.notes, *left_aside, *notes),
        "row_names": labels.row_names,
        "column_names": labels.column_names,
        "index_names": labels.index_names,
        "frame_library": labels.library,
    }
