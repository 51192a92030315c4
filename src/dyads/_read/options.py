"""What the user, or the function that is called, can say about a file."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dyads._base.arguments import choice, flag, whole_number
from dyads._base.errors import InputError
from dyads._base.labels import listing
from dyads._data.set_aside import Job

ABOUT_TEXT = ("encoding", "separator")
ABOUT_CELLS = (
    "decimal",
    "skip_rows",
    "skip_footer",
    "header",
    "header_rows",
    "strip_flags",
    "table",
)
ABOUT_LABELS = ("labels", "categories", "dates", "exclude_rows", "keep")
ABOUT_NUMBERS = ("columns", "exclude", "transpose", "missing", "default_missing")
OPTIONS = (*ABOUT_TEXT, *ABOUT_CELLS, *ABOUT_LABELS, *ABOUT_NUMBERS, "sheet")


@dataclass(frozen=True)
class ReadOptions:
    """Those above the blank line are the flags of the same names. None leaves it to the reader."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    table: int | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    header: bool | None = None
    header_rows: int | None = None
    missing: tuple[str, ...] = ()
    default_missing: bool = True
    strip_flags: bool = False
    dates: str | None = None
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    exclude_rows: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # columns of codes, which may look like numbers or dates
    keep: tuple[str, ...] = ()  # columns, rows and numbers that are data whatever they look like
    transpose: bool = False

    job: Job = Job.ANALYSIS
    only: tuple[str, ...] = ()  # like `columns`, but not even a column to name the rows is added
    roles: tuple[str, ...] = ()  # kept even if empty, so that the error says so
    # Like `columns` and `categories`, for a saved model. These may be absent, or all gaps.
    needed: tuple[str, ...] = ()
    needed_text: tuple[str, ...] = ()
    gap_codes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # that the fit found
    units: Mapping[str, str] = field(default_factory=dict)  # likewise, by column
    usual_decimal: str | None = None  # the fit's, for a file in which no cell tells
    named_values: tuple[str, ...] = ()  # the columns whose numbers the fit knew by their names
    inherited: tuple[str, ...] = ()  # the options that come from the fit

    @staticmethod
    def checked(given: Mapping[str, Any]) -> "ReadOptions":
        """From the keywords of `read`, or from the flags."""
        for name in sorted(set(given) - set(OPTIONS)):
            raise InputError(
                f"read has no option {name!r}. It takes {listing(sorted(OPTIONS), 20)}."
            )
        said = {name: _value(name, x) for name, x in given.items() if x is not None}
        options = ReadOptions(**said)
        if options.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be a point or a comma, not {options.decimal!r}.")
        choice("--dates", options.dates or "none", ("day-first", "month-first", "none"))
        if {"header", "header_rows"} <= said.keys() and options.header != bool(options.header_rows):
            raise InputError("--header-rows contradicts --header or --no-header. Give only one.")
        return options

    @property
    def given(self) -> dict[str, Any]:
        """The user's options that are not at their defaults."""
        values = {name: getattr(self, name) for name in OPTIONS}
        return {name: x for name, x in values.items() if x != getattr(ReadOptions, name)}

    @property
    def asked(self) -> tuple[str, ...]:
        """The columns that were named, and so are data whatever they look like."""
        return self.columns + self.only + self.needed + self.roles + self.keep

    def only_those(self, allowed: Collection[str], kind: str) -> "ReadOptions":
        """A flag that means nothing for this kind of file is refused, unless a model brought it."""
        unused = [name for name in self.given if name not in allowed]
        for name in (name for name in unused if name not in self.inherited):
            raise InputError(f"{_flag(name)} does not apply to {kind}. Leave it out.")
        return replace(self, **{name: getattr(ReadOptions, name) for name in unused})

    def with_roles(self, *arguments: object) -> "ReadOptions":
        """For arguments such as `weights`. One that names a column keeps it from being left out."""
        roles = tuple(x for x in arguments if isinstance(x, str))
        if not (roles or self.roles):
            return self
        return replace(self, roles=roles, columns=self.columns and (*self.columns, *roles))

    def for_regression(self, *arguments: object) -> "ReadOptions":
        """Text that was not asked for would become predictors, so `columns` leaves it out."""
        options = self.with_roles(*arguments)
        return replace(options, only=options.columns, job=Job.REGRESSION)

    def for_long_table(self, ids: Sequence[object], *others: object) -> "ReadOptions":
        """Ids stay as they are typed, since they may have leading zeros or very many digits."""
        names = tuple(map(str, ids))
        only = (*names, *map(str, others))
        return replace(self, needed_text=names, only=only, job=Job.AS_READ)


AS_MATRIX = ReadOptions(job=Job.MATRIX)


def _value(name: str, value: Any) -> Any:
    if isinstance(getattr(ReadOptions, name), tuple):
        several = isinstance(value, Iterable) and not isinstance(value, str)
        return tuple(map(str, value if several else [value]))
    if name in ("skip_rows", "skip_footer", "header_rows"):
        return whole_number(_flag(name), value, least=0)
    if name == "table":
        return whole_number("--table", value)
    if name in ("header", "default_missing", "strip_flags", "transpose"):
        return flag(name, value)
    return str(value)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
