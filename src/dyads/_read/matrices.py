"""The options that apply to a file of one matrix. Columns with no names go by number, from 0."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np
import scipy.sparse as sp

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._base.memory import require_memory
from dyads._data.table import Table, with_columns
from dyads._matrices.intake import require_matrix
from dyads._outofcore.disk.sources import Mapped, Source
from dyads._read.options import ReadOptions
from dyads._read.stream import Stream

Opener = Callable[[ExitStack], tuple[Source, Labels]]


def chosen_matrix(table: Table, options: ReadOptions) -> Table:
    values, labels = table.values, table.labels
    require_matrix(values.shape, values.dtype)
    if options.missing:
        from dyads._read.columns import with_gaps  # loads polars

        if sp.issparse(values):
            raise InputError("--missing does not apply to a sparse matrix. Leave it out.")
        values = with_gaps(values, options)
    if options.transpose:
        values, labels = values.T, Labels(labels.column_names, labels.row_names)
    table, places = Table(values, labels), _wanted(labels, values.shape[1], options)
    return table if places is None else with_columns(table, places)


def whole_matrix(opener: Opener, options: ReadOptions) -> Table:
    with ExitStack() as files:
        source, labels = opener(files)
        if source.streams and not isinstance(source, Mapped):
            require_memory(source.bytes, "Reading the whole matrix", "Pass its path to a function.")
        return chosen_matrix(Table(source.whole(), labels), options)


def matrix_bytes(opener: Opener) -> int:
    with ExitStack() as files:
        source = opener(files)[0]
        return source.bytes if source.streams else 0


def matrix_stream(opener: Opener, options: ReadOptions, files: ExitStack) -> Stream:
    source, labels = opener(files)
    require_matrix(source.shape, source.dtype)
    if options.transpose:
        source, labels = _transposed(source), Labels(labels.column_names, labels.row_names)
    reopen = partial(_reopened, opener, options.transpose)
    return Stream(source, labels, reopen, _wanted(labels, source.shape[1], options))


def _reopened(opener: Opener, transpose: bool, files: ExitStack) -> Source:
    source = opener(files)[0]
    return _transposed(source) if transpose else source


def _transposed(source: Source) -> Source:
    if (turned := source.transposed()) is None:
        raise InputError("--transpose does not apply to a sparse matrix that is read in blocks.")
    return turned


def _wanted(labels: Labels, count: int, options: ReadOptions) -> Array | None:
    if not (options.columns or options.only or options.exclude):
        return None
    from dyads._read.columns import choice  # loads polars

    return np.flatnonzero(choice(labels.column_names or tuple(map(str, range(count))), options)[0])
