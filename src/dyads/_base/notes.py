"""The notes of one call: sentences on the data and the run, which end up in its result."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from dyads._base.errors import DataWarning, warn


class _Notebook(NamedTuple):
    notes: dict[str, None]  # in order, and each once
    warns: bool


_current: ContextVar[_Notebook | None] = ContextVar("notebook", default=None)


@contextmanager
def taking_notes(*, warns: bool = True) -> Iterator[None]:
    """Start an empty list of notes, which lasts until the block ends.

    A fit that only serves another, such as one fold of a cross-validation, runs with
    ``warns=False``, so that the user hears nothing of it.
    """
    outer = _current.get()
    token = _current.set(_Notebook({}, warns and (outer is None or outer.warns)))
    try:
        yield
    finally:
        _current.reset(token)


def note(*sentences: str) -> None:
    if (notebook := _current.get()) is not None:
        notebook.notes.update(dict.fromkeys(sentences))


def caution(sentence: str, category: type[Warning] = DataWarning) -> None:
    """A note that changes what the answer means, and so is a warning too."""
    note(sentence)
    alert(sentence, category)


def alert(sentence: str, category: type[Warning]) -> None:
    """A warning alone, for what the result says in another way."""
    if (notebook := _current.get()) is None or notebook.warns:
        warn(sentence, category)


def notes_taken() -> tuple[str, ...]:
    notebook = _current.get()
    return () if notebook is None else tuple(notebook.notes)


def choices_and_others(notes: Sequence[str]) -> tuple[list[str], list[str]]:
    """A note that tells of a choice ends by naming what "overrides that"."""
    choices = [text for text in notes if text.endswith(" overrides that.")]
    return choices, [text for text in notes if text not in choices]
