"""Frames in, labelled tables out."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import dyads
from dyads._data.convert import as_table
from support.matrices import rng

X = rng(0).integers(0, 50, (6, 3)).astype(float)
COLUMNS = {
    "site": list("uvwxyz"),
    "a": X[:, 0],
    "day": [datetime.date(2020, 1, day) for day in range(1, 7)],
    "b": X[:, 1].astype(int),
    "c": [Decimal(int(x)) for x in X[:, 2]],
}
libraries = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


@libraries
def test_text_and_dates_are_labels(library):
    fit = dyads.pca(library.DataFrame(COLUMNS), 2)
    assert_allclose(fit.scores, dyads.pca(X, 2).scores)
    assert (fit.row_names, fit.column_names) == (tuple("uvwxyz"), ("a", "b", "c"))
    assert "'site', 'day'" in fit.notes[0]
    scores = fit.tables()["scores"]
    assert isinstance(scores, library.DataFrame)
    assert list(scores["day"]) == COLUMNS["day"]
    assert list(scores["site"]) == COLUMNS["site"]


def test_a_pandas_index_names_the_rows():
    frame = pd.DataFrame(X, index=[10, 20, 30, 40, 50, 60])
    fit = dyads.pca(frame, 2)
    assert fit.column_names == (0, 1, 2)
    assert fit.tables()["scores"].index.equals(frame.index)
    assert dyads.pca(pd.DataFrame(X), 2).row_names is None


@pytest.mark.parametrize("dtype", ["Int64", "Float64", object, pd.SparseDtype(float, 0)], ids=str)
def test_pandas_column_types(dtype):
    assert_allclose(dyads.svd(pd.DataFrame(X).astype(dtype)).s, np.linalg.svd(X)[1])


@libraries
def test_float32_frames_stay_float32(library):
    frame = library.DataFrame({name: x.astype("f4") for name, x in zip("abc", X.T, strict=True)})
    assert dyads.pca(frame, 2).scores.dtype == np.float32


@libraries
def test_a_gap_is_named_by_its_labels(library):
    frame = library.DataFrame(COLUMNS | {"b": [1, 2, None, 4, 5, 6]})
    with pytest.raises(dyads.InputError, match="row 'w', column 'b' is missing"):
        dyads.svd(frame, 2)


def test_numbers_stored_as_text_are_warned_about():
    frame = pd.DataFrame(COLUMNS | {"b": ["1", "2", "3", "4", "5", "6o"]})
    with pytest.warns(dyads.DataWarning, match="'b'.*'6o'"):
        dyads.pca(frame, 2)


@libraries
def test_new_columns_are_matched_by_name(library):
    frame = library.DataFrame(COLUMNS | {"extra": [1.0] * 6})
    fit = dyads.pca(frame[["a", "b", "c"]], 2)
    assert_allclose(fit.transform(frame[["extra", "c", "site", "a", "b"]]), fit.scores)
    with pytest.raises(dyads.InputError, match="lacks: 'b'"):
        fit.transform(frame[["a", "c"]])


def test_every_table_of_every_result():
    results = dyads.svd(X + 1j), dyads.low_rank(X, 2), dyads.pca(X, 2, rotation="varimax")
    for result in results:
        assert all(isinstance(table, pl.DataFrame) for table in result.tables().values())
    assert_allclose(results[0].tables()["left"]["dyad1 imag"], results[0].U[:, 0].imag)
    assert_allclose(results[2].tables()["outliers"]["t_squared"], results[2].t_squared)


def test_labels_stay_text():
    frame = pd.DataFrame({"<b>x</b>": X[:, 0], "\x1b[2J": X[:, 1], "PC1": list("uvwxyz")})
    fit = dyads.pca(frame, 2)
    assert "<b>" not in fit._repr_html_()
    assert "\x1b" not in str(fit)
    assert_allclose(fit.tables()["scores"]["PC1"], fit.scores[:, 0])


def test_a_summary_stays_short():
    assert len(str(dyads.pca(rng(1).normal(size=(300, 200)), 100)).splitlines()) < 45


def test_tables_join_back_to_a_pandas_frame():
    index = pd.MultiIndex.from_product([["a", "b"], [1, 2, 3]], names=["group", "visit"])
    frame = pd.DataFrame(X, index=index)
    fit = dyads.pca(frame, 2)
    assert_allclose(frame.join(fit.tables()["scores"])["PC2"], fit.scores[:, 1])
    assert_allclose(fit.tables()["loadings"].reindex(frame.columns), fit.loadings)


@libraries
def test_the_scores_table_can_be_transformed_back(library):
    fit = dyads.pca(library.DataFrame({"a": X[:, 0], "b": X[:, 1]}), 2)
    scores = fit.tables()["scores"]
    for table in (scores, scores[["PC2", "PC1"]]):
        assert_allclose(fit.inverse_transform(table), X[:, :2], atol=1e-12)


def test_weights_in_another_order_are_refused():
    frame, weights = pd.DataFrame(X), pd.Series([1, 1, 1, 1, 1, 50.0])
    assert_allclose(dyads.pca(frame, 1, weights=weights).mean, np.average(X, 0, weights))
    with pytest.raises(dyads.InputError, match="another order"):
        dyads.pca(frame[::-1], 1, weights=weights)


def test_a_sparse_frame_stays_sparse():
    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, 0)).assign(site=COLUMNS["site"])
    assert_allclose(as_table(frame).values.toarray(), X)
