"""A Dask data frame as a table that is read in blocks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask
import numpy as np

from dyads._base.errors import InputError


class DaskFrame:
    library = "pandas"

    def __init__(self, frame: Any) -> None:
        self._frame, kinds = frame, dict(frame.dtypes.items())
        if len(kinds) < len(frame.columns):
            raise InputError("Column names repeat. Rename them.")
        self.names = list(kinds)
        self.numeric = [name for name, kind in kinds.items() if kind.kind in "fiub"]
        self.text = [name for name, kind in kinds.items() if kind.kind in "OU"]
        self.declared = [name for name, kind in kinds.items() if kind.name == "category"]
        single = {(kinds[name].kind, kinds[name].itemsize) for name in self.numeric} == {("f", 4)}
        self.dtype = np.dtype(np.float32 if single else np.float64)

    def census(self, names: Sequence[Any]) -> tuple[int, Mapping[Any, float]]:
        frame = self._frame
        return dask.compute(frame.shape[0], {c: frame[c].nunique_approx() for c in names})

    def counts(self, name: Any) -> Mapping[Any, int]:
        counts = self._frame[name].value_counts().compute()
        return counts[counts > 0].to_dict()

    def sample(self, name: Any, count: int) -> Sequence[Any]:
        return self._frame[name].dropna().head(count, npartitions=-1).tolist()

    def as_array(self, names: Sequence[Any], coder: Callable[[Any], Any], width: int) -> Any:
        """A Dask array, whose chunks' lengths are not known yet."""
        meta = np.empty((0, width), self.dtype)
        return self._frame[list(names)].map_partitions(coder, meta=meta)
