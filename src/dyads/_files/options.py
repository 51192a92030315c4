"""What the user can say about a file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a matter to the reader."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    labels: tuple[str, ...] = ()  # columns that are not data
    keep_text: tuple[str, ...] = ()  # columns of codes or ids, which may look like numbers
    only: tuple[str, ...] = ()  # if any are named, the others are not read
