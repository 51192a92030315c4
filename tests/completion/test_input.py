"""What `complete` takes, and what it refuses."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator

import dyads
from support.matrices import of_rank, rng
from support.ratings import CELLS, COLUMNS, FILMS, LONG, ROWS, USERS, M, X

STORED = sp.coo_array((X[ROWS, COLUMNS], (ROWS, COLUMNS)))

TABLES = {
    "lists": X.tolist(),
    "masked integers": np.ma.masked_array(M.astype(int), np.isnan(X)),
    "pandas": pd.DataFrame(X).convert_dtypes(),
    "polars": pl.DataFrame(X).fill_nan(None),
    "coo": STORED,
    "csr": sp.csr_matrix(STORED),
    "csc": STORED.tocsc(),
    "stored NaN": sp.coo_array((X.ravel(), np.indices(X.shape).reshape(2, -1))),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_kind_of_table_and_zeros_are_observed(table):
    fit = dyads.complete(table, holdout=0)
    assert len(fit.observed) == 20
    assert_allclose(fit.filled(), M, atol=1e-12)


@pytest.mark.parametrize("wrap", [dict, pd.DataFrame, pl.DataFrame])
def test_a_long_table_speaks_in_its_own_ids(wrap):
    fit = dyads.complete(wrap({name: x[::-1] for name, x in LONG.items()}), cells=CELLS, holdout=0)
    assert (fit.row_names, fit.column_names) == (tuple(USERS), tuple(FILMS))
    assert_allclose(fit.predict(pd.Series(["NA", "Ann"]), [1000, 5]), [15, 1])
    assert_allclose(fit.interval("Bo", 10), [4, 4])
    new = wrap({"user": ["y", "x"], "film": [200, 10], "stars": [8.0, 14.0]})
    assert_allclose(fit.transform(new), [[7, 14, 28, 21], [2, 4, 8, 6]])


def test_a_frame_keeps_its_labels_and_is_not_changed():
    frame = pd.DataFrame(X, USERS, list("abcd"))
    fit = dyads.complete(frame, holdout=0)
    assert_array_equal(frame, X)
    assert_allclose([fit.predict("NA", "d"), fit.predict(4, 3)], 15)
    pd.testing.assert_frame_equal(
        fit.tables()["filled"],
        frame.fillna(pd.DataFrame(M, USERS, list("abcd"))),
        check_names=False,
    )
    assert_allclose(fit.transform(frame[list("dcba")]), M, atol=1e-12)


def test_a_sparse_matrix_is_never_made_dense():
    g, shape = rng(0), (30_000, 20_000)
    block = sp.coo_array(of_rank(0, 12, 10, 1))
    places = [
        g.choice(size, 12, replace=False)[k] for size, k in zip(shape, block.coords, strict=True)
    ]
    tracemalloc.start()
    with pytest.warns(dyads.DataWarning, match="undetermined"):
        fit = dyads.complete(sp.coo_array((block.data, places), shape), 1, shrink=False, holdout=0)
    assert_allclose(fit.predict(*places), block.data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # of the 4,800e6 that the dense one would take


def changed(name, place, value):
    column = LONG[name].astype(object)
    column[place] = value
    return pd.DataFrame(LONG | {name: column})


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.full((3, 3), np.nan), {}, "No cell is observed"),
        (sp.csr_array((3, 3)), {}, "No cell is observed"),
        (pd.DataFrame(LONG)[:0], {"cells": CELLS}, "no cell is observed"),
        (np.where(M == 20, np.inf, X), {}, "row 4, column 2 is inf"),
        (changed("stars", 0, -np.inf), {"cells": CELLS}, "row '007', column 5 is -inf"),
        (sp.coo_array(([1, 2, 3], ([1, 0, 1], [2, 0, 2]))), {}, "row 1, column 2 is a duplicate"),
        (sp.csr_array(([1, 2], [1, 1], [0, 2])), {}, "row 0, column 1 is a duplicate"),
        (changed("film", 1, 5), {"cells": CELLS}, r"'007', column 5 .*\(row 0 and row 1 of"),
        (changed("user", 3, None), {"cells": CELLS}, "id in row 3, column 'user' is missing"),
        (changed("stars", 2, "many"), {"cells": CELLS}, "row 2, column 'stars' is 'many'"),
        (LONG, {"cells": ("user", "flim", "stars")}, "Did you mean 'film'"),
        (LONG, {"cells": ("user", "film")}, "three different columns"),
        *((X, {"rank": rank}, "rank must be") for rank in (0, -1, 1.5, True, "best")),
        (X, {"rank": 5}, "4 or fewer"),
        (X, {"shrink": "yes"}, "shrink must be"),
        (X, {"holdout": 1}, "holdout must be"),
        (X * 1j, {}, "real cells"),
        (aslinearoperator(M), {}, "real cells"),
        (sp.coo_array(([1.0], ([0], [0])), (10**12, 10**12)), {}, "memory"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(dyads.InputError, match=message):
        dyads.complete(data, **options)


def test_bad_questions():
    fit = dyads.complete(X, holdout=0)
    for ask, message in [
        (lambda: fit.predict([6], [0]), "no single row 6"),
        (lambda: fit.predict([0], [-1]), "no single column -1"),
        (lambda: fit.predict([0, 1], [0, 1, 2]), "a row and a column for each cell"),
        (lambda: fit.interval(0, 0, level=90), "level must be"),
        (lambda: fit.transform(X[:, :3]), "needs 4 columns"),
    ]:
        with pytest.raises(dyads.InputError, match=message):
            ask()


@pytest.mark.filterwarnings("ignore::dyads.DataWarning")
@pytest.mark.parametrize("table", [[[1, np.nan]], [[1], [np.nan], [3]], [[0, 0], [0, np.nan]]])
def test_the_smallest_tables(table):
    fit = dyads.complete(table, tol=1e-4)
    assert_allclose(fit.filled()[np.isnan(table)], np.nanmean(table), atol=1e-6)
    assert fit.identifiable is not True
