"""The stored form of a result: its kind, and plain values by name.

Saved files must open in every later release, so a kind or a name never changes, and a new name
has a default. docs/saved-models.md lists them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from dyads._base.certificate import Certificate
from dyads._data.schema import Schema

Values = dict[str, Any]

_KINDS: dict[str, type["Storable"]] = {}  # nothing but these is ever built from a file


class UnknownNameError(LookupError):
    """A stored form has a kind or a value that this release lacks."""


@dataclass(frozen=True, eq=False)
class Stored:
    """A value is a number, a label, an array or a `Stored`, or a tuple or a mapping of values."""

    kind: str
    certificate: Values
    values: Values
    by_row: frozenset[str] = frozenset()  # the values that tell of the training rows

    def adding(self, model: Mapping[str, Any], rows: Mapping[str, Any] = {}) -> "Stored":
        return replace(self, values={**self.values, **model, **rows}, by_row=self.by_row | {*rows})


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Storable:
    """What `save` takes. A subclass names its kind and lists its public fields.

    One with private parts flattens them in `_stored`, and builds them again in `_fields_from`.
    """

    _KIND: ClassVar[str] = ""  # none for a result that is not saved
    _MODEL: ClassVar[str] = ""  # names with blanks between them
    _BY_ROW: ClassVar[str] = ""  # likewise, of the fields with a row for each training row

    certificate: Certificate

    def __init_subclass__(cls) -> None:
        if cls._KIND:
            _KINDS.setdefault(cls._KIND, cls)

    def __getstate__(self) -> Values:
        """A deferred field is pickled as its value, which is smaller than what gives it."""
        return {name: getattr(self, name) for name in list(vars(self))}

    def _named(self, *lists: str) -> Values:
        return {name: getattr(self, name) for names in lists for name in names.split()}

    def _without_rows(self) -> Self:
        return replace(
            self, **{name: x[:0].copy() for name, x in self._named(self._BY_ROW).items()}
        )

    def _stored(self) -> Stored:
        empty = Stored(self._KIND, _stored_certificate(self.certificate), {})
        return empty.adding(self._named(self._MODEL), self._named(self._BY_ROW))

    @classmethod
    def _fields_from(cls, values: Values) -> Values:
        """The arguments of the class. Each value that is used is removed from `values`."""
        return taken(values, cls._MODEL, cls._BY_ROW)


def taken(values: Values, *lists: str) -> Values:
    """Remove and return these values. One that an older file lacks is left to its default."""
    return {name: values.pop(name) for names in lists for name in names.split() if name in values}


def is_storable(value: object) -> bool:
    return isinstance(value, Storable) and bool(value._KIND)


def stored_form(result: Storable) -> Stored:
    return result._stored()


def restored(stored: Stored) -> Any:
    """The reverse of `stored_form`."""
    if stored.kind not in _KINDS:
        raise UnknownNameError(f"a kind of result, {stored.kind!r},")
    values, figures = dict(stored.values), dict(stored.certificate)
    fields, certificate = _KINDS[stored.kind]._fields_from(values), _restored_certificate(figures)
    for name in sorted(values | figures):
        raise UnknownNameError(f"a value of {stored.kind}, {name!r},")
    return _KINDS[stored.kind](certificate=certificate, **fields)


_CERTIFICATE = "status claim error tolerance method passes objective lower_bound gap"


def _stored_certificate(certificate: Certificate) -> Values:
    return {name: getattr(certificate, name) for name in _CERTIFICATE.split()}


def _restored_certificate(values: Values) -> Certificate:
    return Certificate(**taken(values, _CERTIFICATE))


def stored_schema(schema: Schema) -> Values:
    return {"input_columns": schema.columns, "levels": schema.levels}


def restored_schema(values: Values, count: int) -> Schema:
    return Schema(count, values.pop("input_columns"), values.pop("levels"))
