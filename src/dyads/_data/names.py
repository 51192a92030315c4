"""Finding a column by what the user calls it. Every argument and flag that names one comes here."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

from dyads._base.errors import InputError
from dyads._base.labels import listing


class Lookup:
    """A name stands for the column that has it; failing that, for the only one that prints as it
    does; failing that, for the only one that differs from it in letter case alone."""

    def __init__(self, names: Iterable[Any]) -> None:
        self.names = tuple(names)

    @cached_property
    def _exact(self) -> dict[Any, int]:
        return {name: j for j, name in reversed(list(enumerate(self.names)))}

    @cached_property
    def _alike(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for j, name in enumerate(self.names):
            places[_text(name).casefold()].append(j)
        return dict(places)

    def find(self, name: object) -> int | None:
        if not isinstance(name, Hashable):
            return None
        if name in self._exact:
            return self._exact[name]
        alike = self._alike.get(_text(name).casefold(), [])
        alike = [j for j in alike if _text(self.names[j]) == _text(name)] or alike
        return alike[0] if len(alike) == 1 else None

    def position(self, name: object) -> int:
        """Like `find`, but a name that stands for no column is an error."""
        if (place := self.find(name)) is not None:
            return place
        if close := difflib.get_close_matches(_text(name).casefold(), self._alike, n=1):
            hint = f"Did you mean {self.names[self._alike[close[0]][0]]!r}?"
        else:
            hint = f"The columns are {listing(self.names)}."
        raise InputError(f"There is no column {name!r}. {hint}")

    def position_or_index(self, item: object, count: int | None = None) -> int:
        """A whole number that is not itself a name is a Python index among the first `count`."""
        count = len(self.names) if count is None else count
        if not isinstance(item, Integral) or isinstance(item, bool) or item in self._exact:
            return self.position(item)
        if not -count <= int(item) < count:
            raise InputError(
                f"There is no column {item!r}. Give a name, or an index from 0 to {count - 1:,}."
            )
        return int(item) % count

    def listed(self, text: str) -> list[str]:
        """The names in what was typed: one name, a range FIRST:LAST, or those between commas.

        A part that names no column is kept as it was typed.
        """
        found: list[str] = []
        for part in [text] if self.find(text) is not None else map(str.strip, text.split(",")):
            ends = [self.find(end) for end in part.partition(":")[::2]]
            if self.find(part) is None and ends[0] is not None and ends[1] is not None:
                low, high = sorted((ends[0], ends[1]))
                found += map(str, self.names[low : high + 1])
            else:
                found.append(part)
        return found


def position_of(name: object, names: Sequence[Any]) -> int:
    return Lookup(names).position(name)


def _text(name: object) -> str:
    """macOS stores an accent apart from its letter, and the two spellings are one name."""
    return unicodedata.normalize("NFC", str(name))
