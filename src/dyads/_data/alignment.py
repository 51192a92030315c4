"""Two labelled things are paired only if their labels agree, row for row."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._data.gaps import is_gap


def index_of(given: Any) -> Any:
    """That of a pandas series or frame, or else None."""
    return given.index if hasattr(given, "reindex") and hasattr(given, "iloc") else None


def require_aligned(argument: str, given: Any, labels: Labels, rows: int) -> None:
    if (index := index_of(given)) is None or len(index) != rows:
        return
    if (labels.library == "pandas" and not labels.streamed) or labels.index_names:
        own: Sequence[Any] = labels.row_names or () if labels.index_names else range(rows)
    elif labels.row_names and set(labels.row_names) == set(index):  # the same, in some order
        own = labels.row_names
    else:
        return
    plain = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
    if plain and own == range(rows):
        return
    other = index.tolist()
    if (
        list(own) == other
        or only_counts(plain, own[0])
        or only_counts(own == range(rows), other[0])
    ):
        return
    for i, (a, b) in enumerate(zip(own, other, strict=True)):
        if not (is_gap(a) and is_gap(b)) and (is_gap(a) or is_gap(b) or a != b):
            raise misaligned(argument, f": row {i} is {a!r} in the data, and {b!r} in {argument}")


def require_same_index(data: Any, **others: Any) -> None:
    """For pandas objects that may be folds of others, in which a default index has gaps."""
    for argument, given in others.items() if (own := index_of(data)) is not None else ():
        if (index := index_of(given)) is None or len(index) != len(own) or own.equals(index):
            continue
        if isinstance(own[0], Integral) == isinstance(index[0], Integral):
            labels = Labels(tuple(own), index_names=tuple(own.names))
            require_aligned(argument, given, labels, len(own))


def only_counts(is_default: bool, other_label: object) -> bool:
    """A default index beside names or dates says nothing: it is not an index of the same rows."""
    return is_default and not isinstance(other_label, Integral)


def misaligned(argument: str, where: str = "") -> InputError:
    return InputError(
        f"The index of {argument} has other rows than the data's, or has them in another "
        f"order{where}. Pass {argument}.loc[data.index], or {argument}.to_numpy() to pair them by "
        "position."
    )
