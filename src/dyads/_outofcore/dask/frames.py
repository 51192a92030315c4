"""A Dask data frame as a table that is read in blocks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask
import numpy as np
from dask.dataframe.dask_expr._expr import are_co_aligned
from dask.dataframe.dispatch import hash_object_dispatch

from dyads._base.errors import InputError


class DaskFrame:
    library = "pandas"

    def __init__(self, frame: Any) -> None:
        self._frame, kinds = frame, dict(frame.dtypes.items())
        if len(kinds) < len(frame.columns):
            raise InputError("Column names repeat. Rename them.")
        self.names = list(kinds)
        self.notes: list[str] = []
        self.numeric = [c for c, x in kinds.items() if x.kind in "fiub" or "decimal" in x.name]
        self.text = [c for c, x in kinds.items() if x.kind in "OU" and c not in self.numeric]
        self.declared = {c: tuple(x.categories) for c, x in kinds.items() if x.name == "category"}
        single = {(kinds[name].kind, kinds[name].itemsize) for name in self.numeric} == {("f", 4)}
        self.dtype = np.dtype(np.float32 if single else np.float64)

    def census(self, names: Sequence[Any]) -> tuple[int, Mapping[Any, float]]:
        frame = self._frame
        return dask.compute(frame.shape[0], {c: frame[c].nunique_approx() for c in names})

    def counts(self, name: Any) -> Mapping[Any, int]:
        counts = self._frame[name].value_counts(dropna=False).compute()
        return counts[counts > 0].to_dict()

    def sample(self, name: Any, count: int) -> Sequence[Any]:
        return self._frame[name].dropna().head(count, npartitions=-1).tolist()

    def as_array(self, names: Sequence[Any], coder: Callable[[Any], Any], width: int) -> Any:
        """A Dask array, whose chunks' lengths are not known yet."""
        meta = np.empty((0, width), self.dtype)
        return self._frame[list(names)].map_partitions(coder, meta=meta)


def same_index(a: Any, b: Any) -> bool | None:
    """Of two frames or series, one of them Dask's. None if either has only row numbers, and the
    other has no whole numbers to compare them with."""
    if hasattr(a, "expr") and hasattr(b, "expr") and are_co_aligned(a.expr, b.expr):
        return True
    parts = [x.index.to_delayed() if hasattr(x, "expr") else [x.index] for x in (a, b)]
    marks = dask.compute(*([dask.delayed(_index_mark)(x) for x in own] for own in parts))
    totals, plain, whole = [], [], []
    for own in marks:
        lengths, sums, moments, counting, integers = np.array(own, np.uint64).T
        if len(own) > 1 and counting.all():  # each partition counts from zero, as read from CSV
            return None
        totals.append((2 * (np.cumsum(lengths) - lengths) * sums + moments).sum())
        plain.append(counting.all())
        whole.append(integers.all())
    return None if any(plain) and not all(whole) else bool(totals[0] == totals[1])


def _index_mark(index: Any) -> tuple[int, ...]:
    """Enough to work out a hash of the whole index that depends on its order."""
    places = np.arange(len(index), dtype=np.uint64)
    hashes = hash_object_dispatch(index.to_frame(), index=False).to_numpy()
    whole = getattr(index.dtype, "kind", "") in "iu"
    counting = whole and np.array_equal(index, places)
    return len(index), int(hashes.sum()), int(hashes @ (2 * places + 1)), counting, whole
