"""`pca`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dyads._base.arguments import choice, flag, seconds, whole_number
from dyads._base.certificate import announced
from dyads._base.errors import InputError
from dyads._base.progress import Progress, listening
from dyads._data.annotated import highly_variable_in, with_measurements
from dyads._data.convert import real_numbers_of
from dyads._data.pairing import weighted
from dyads._matrices.intake import require_scan
from dyads._pca.fit import fitted
from dyads._pca.request import REMEDY, Request, checked_count, require_supported
from dyads._pca.result import PCAResult
from dyads._pca.robust.fit import robust_fit
from dyads._pca.roles import columns_named, roles_in
from dyads._pca.rotation import ROTATIONS
from dyads._pca.small import small_fit
from dyads._read.inputs import opened_with
from dyads._read.options import ReadOptions
from dyads._results.delivery import delivered
from dyads._results.result import common_fields
from dyads._svd.options import SVDOptions, require_room

_READING = ReadOptions()


def pca(
    X: Any,
    k: int | str = "auto",
    *,
    variance: float | None = None,
    scale: bool = False,
    weights: Any = None,
    whiten: bool = False,
    rotation: str | None = None,
    nonzeros: int | None = None,
    robust: bool = False,
    categories: bool | Sequence[Any] = False,
    supplementary: Any = (),
    highly_variable: bool = True,
    time_limit: float | None = 60.0,
    method: str = "auto",
    tol: float | None = None,
    prove: bool = False,
    max_passes: int | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    progress: Progress = False,
) -> PCAResult:
    """Principal component analysis.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        Rows are observations. A frame's text and date columns are taken as labels. NaN and masked
        cells are gaps, which a probabilistic model accounts for.
    k : int or "auto"
        How many components. "auto" keeps as many as `choose_rank` recommends, and at least one.
    variance : float, optional
        Instead of `k`: keep the fewest components that explain this share of the variance.
    scale : bool
        Divide each column by its standard deviation, so that its units do not matter.
    weights : (m,) array, optional
        Relative weights of the rows. Rows of weight zero get scores, but do not shape the axes.
    whiten : bool
        Scale the scores to unit variance. Components that are only noise get zeros.
    rotation : {None, "varimax", "promax"}
        Rotate the components, so that each column loads on few of them.
    nonzeros : int, optional
        The most columns that a component may use. The search for them ends in a proof, or in a
        bound on what other columns could gain.
    robust : bool
        Find the outlying rows, and keep them from shaping the components.
    categories : bool or sequence
        Take text columns as data: FAMD beside numbers, which are then standardised, and MCA alone.
        A sequence also names columns of numbers that are codes for levels.
    supplementary : sequence
        Columns of numbers or of categories that do not shape the components, but are correlated
        with them.
    highly_variable : bool
        Use only the genes that an AnnData object flags in ``var["highly_variable"]``.
    time_limit : float or None
        The seconds that the search for sparse components may take.
    method : {"auto", "direct", "gram", "lanczos"}
        "gram" takes the covariance's eigenvectors and "direct" the SVD of the centred data.
        The answers are equal.
    tol, prove, max_passes, seed, memory, progress
        As for `svd`.

    Returns
    -------
    PCAResult

    Examples
    --------
    >>> import dyads
    >>> fit = dyads.pca([[1, 2], [2, 4], [3, 6]], 1)
    >>> fit.variances.round(6), fit.variance_ratio.round(6)
    (array([5.]), array([1.]))
    >>> fit.inverse_transform(fit.transform([[4, 8]])).round(6)
    array([[4., 8.]])
    >>> sparse = dyads.pca([[1, 2, 0], [2, 4, 1], [3, 6, 0]], 1, nonzeros=2)
    >>> sparse.components.round(3), sparse.certificate.status
    (array([[0.447, 0.894, 0.   ]]), 'optimal')
    """
    codes, aside = columns_named(categories, supplementary)
    reading = _READING.with_roles(weights, *aside, *(codes or ()))
    with (
        opened_with(X, memory, reading, weights=weights) as (table, weights),
        listening(progress) as listener,
    ):
        require_supported(
            table,
            nonzeros=nonzeros is not None,
            robust=flag("robust", robust),
            categories=codes is not None,
            supplementary=bool(aside),
            rotation=rotation is not None,
            variance=variance is not None,
            method=method != "auto",
        )
        if flag("highly_variable", highly_variable):
            table = highly_variable_in(table, (weights, *aside))
        table, weights = weighted(table, weights)
        table, roles = roles_in(with_measurements(table, X, aside), codes, aside)
        storage, labels = real_numbers_of(table, "PCA", "centre it and call svd"), table.labels
        if (storage.shape[0] if weights is None else np.count_nonzero(weights)) < 2:
            raise InputError(
                "PCA needs at least two rows of positive weight, to have any variance."
            )
        request = Request(
            count=checked_count(k, variance, storage.shape),
            share=variance,
            scale=flag("scale", scale) or roles.indicators is not None,
            whiten=flag("whiten", whiten),
            rotation=None if rotation is None else choice("rotation", rotation, ROTATIONS),
            nonzeros=None if nonzeros is None else whole_number("nonzeros", nonzeros),
            seconds=seconds("time_limit", time_limit),
            indicators=roles.indicators,
            options=SVDOptions.checked(storage.dtype, method, tol, prove, max_passes, seed),
        )
        plain = weights is None and not robust and listener is None
        if not (fit := small_fit(storage, labels, request) if plain else None):
            require_scan(storage, "PCA", "Pass an array or a sparse matrix, or call svd.")
            require_room(storage, request.count or 1, request.options, REMEDY)
            route = robust_fit if robust else fitted
            fit = route(storage, weights, labels, request, listener)[:2]
        fields, found = fit
        result = PCAResult(
            **fields,
            **roles.fields(fields),
            nonzeros=request.nonzeros,
            robust=bool(robust),
            certificate=announced(found),
            **common_fields(labels),
        )
        return delivered(result, table)
