"""What the user, or the command, can say about a file."""

from dataclasses import dataclass

from dyads._base.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """Those above the blank line are the flags of the same names. None leaves it to the reader."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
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
    transpose: bool = False

    keep_text: tuple[str, ...] = ()  # columns of codes or ids, which may look like numbers or dates
    only: tuple[str, ...] = ()  # like `columns`, but not even a column to name the rows is added
    roles: tuple[str, ...] = ()  # kept even if empty, so that the error says so
    dummies: bool = False  # text columns are to become predictors
    # Like `columns` and `keep_text`, for a saved model. The file may lack these, or hold only gaps.
    needed: tuple[str, ...] = ()
    needed_text: tuple[str, ...] = ()
    # The rows are a time series. Their names become dates even where they are months, quarters or
    # years, a doubtful date is refused, and FRED-MD's `Transform:` row stays as the first row.
    dated: bool = False

    def check(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be a point or a comma, not {self.decimal!r}.")
        if self.dates not in (None, "day-first", "month-first", "none"):
            raise InputError(f"--dates must be day-first, month-first or none, not {self.dates!r}.")
        for name in "skip_rows", "skip_footer", "header_rows":
            if (getattr(self, name) or 0) < 0:
                raise InputError(f"{flag(name)} must be 0 or more, not {getattr(self, name)}.")
        if None not in (self.header, self.header_rows) and self.header != bool(self.header_rows):
            raise InputError("--header-rows contradicts --header or --no-header. Give only one.")

    def refuse(self, names: tuple[str, ...], kind: str) -> None:
        """Say so, rather than ignore a flag that means nothing for this kind of file."""
        for name in names:
            if getattr(self, name) != getattr(ReadOptions, name):
                raise InputError(f"{flag(name)} does not apply to {kind}. Leave it out.")


ABOUT_TEXT = ("encoding", "separator")
ABOUT_CELLS = ("decimal", "skip_rows", "skip_footer", "header", "header_rows", "strip_flags")


def flag(name: str) -> str:
    return "--categories" if name == "keep_text" else f"--{name.replace('_', '-')}"
