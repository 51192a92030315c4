"""`svd(start=)`: a good start saves passes, and no start changes the answer."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

import dyads
from support.matrices import residual, rng, with_spectrum

VALUES = np.linspace(2, 1, 150)
A = with_spectrum(0, 200, 150, VALUES)
V = np.linalg.svd(A)[2].T

STARTS = {
    "exact": V[:, :5],
    "as rows": V[:, :5].T,
    "too few": V[:, :2],
    "too many": V[:, :30],
    "one vector": V[:, 3],
    "all but the first": V[:, 1:6],
    "all but the last": V[:, [0, 1, 2, 3, 5]],
    "few and wrong": V[:, [0, 90]],
    "the smallest": V[:, -5:],
    "noise": rng(1).normal(size=(150, 5)),
    "zeros": np.zeros((150, 5)),
    "repeats": V[:, [0, 0, 0, 1, 1]] * 1e200,
}


@pytest.mark.parametrize("start", STARTS)
def test_any_start_gives_the_leading_triplets(start):
    result = dyads.svd(A, 5, method="lanczos", start=STARTS[start])
    assert_allclose(result.s, VALUES[:5], rtol=1e-10)
    assert residual(A, *result) <= result.certificate.error <= 1e-8


def test_an_exact_start_does_not_hide_a_value_that_is_faint_in_a_random_block():
    values = np.r_[1.01, 1.5, 1.2, 1, np.linspace(0.9, 0, 99_996)]
    start = np.eye(len(values), 4)[:, 1:]
    result = dyads.svd(aslinearoperator(sp.diags_array(values)), 3, start=start)
    assert_allclose(result.s, [1.5, 1.2, 1.01])


@pytest.mark.parametrize("extra", [-1, 1])
def test_an_exact_start_does_not_hide_a_smaller_value(extra):
    values = np.r_[0.1, 0.2, 0.3, np.linspace(0.5, 1, 1997)]
    B = sp.diags_array(values, shape=(2000 + max(extra, 0), 2000 - min(extra, 0)))
    start = np.eye(B.shape[1], 3)[:, 1:]
    result = dyads.svd(aslinearoperator(B), 2, smallest=True, method="lanczos", start=start)
    assert_allclose(result.s, [0.2, 0.1])


@pytest.mark.parametrize("turn", [np.array, np.transpose])
def test_an_earlier_result_saves_passes(turn):
    B = turn(with_spectrum(2, 500, 400, 1 / np.arange(1, 401) ** 0.1))
    earlier, B = dyads.svd(B, 5), B + 1e-10 * rng(3).normal(size=B.shape)
    cold, warm = (dyads.svd(B, 5, method="lanczos", start=x) for x in (None, earlier))
    assert_allclose(warm.s, cold.s, rtol=1e-12)
    assert warm.certificate.passes < cold.certificate.passes


def test_columns_are_paired_by_name_and_bad_starts_are_named():
    frame = pd.DataFrame(A).add_prefix("x")
    earlier = dyads.svd(frame, 5)
    passes = [
        dyads.svd(x, 5, method="lanczos", start=earlier).certificate.passes
        for x in (frame, frame.iloc[:, ::-1])
    ]
    assert abs(passes[0] - passes[1]) <= 4
    for data, start in ((frame.add_prefix("y"), earlier), (A, V[:9, :3]), (A, V * np.nan)):
        with pytest.raises(dyads.InputError, match="start"):
            dyads.svd(data, 5, start=start)
