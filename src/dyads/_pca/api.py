"""`pca`."""

from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.arguments import choice, flag
from dyads._base.certificate import (
    Findings,
    announced,
)
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted
from dyads._base.progress import Meter, Progress, listening
from dyads._data.convert import real_numbers_of
from dyads._data.pairing import weighted
from dyads._matrices.intake import require_scan
from dyads._pca.assemble import component_fields
from dyads._pca.certify import perturbation, rotation_error
from dyads._pca.components import Axes, outlier_scores, rotated
from dyads._pca.count import automatic_count, checked_count, leading_axes
from dyads._pca.result import PCAResult
from dyads._pca.rotation import ROTATIONS
from dyads._pca.standardised import Standardised, standardised
from dyads._read.inputs import opened_with
from dyads._read.options import ReadOptions
from dyads._results.delivery import delivered
from dyads._results.result import common_fields
from dyads._svd.certify import UNPERTURBED
from dyads._svd.solver import SVDOptions, SVDSolution, SVDSolver, require_room

_REMEDY = "Ask for fewer components."


def pca(
    X: Any,
    k: int | str = "auto",
    *,
    variance: float | None = None,
    scale: bool = False,
    weights: Any = None,
    whiten: bool = False,
    rotation: str | None = None,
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
    """
    reading = ReadOptions().with_roles(weights)
    with (
        opened_with(X, memory, reading, weights=weights) as (table, weights),
        listening(progress) as listener,
    ):
        table, weights = weighted(table, weights)
        storage, labels = real_numbers_of(table, "PCA", "centre it and call svd"), table.labels
        require_scan(storage, "PCA", "Pass an array or a sparse matrix, or call svd.")
        options = SVDOptions.checked(storage.dtype, method, tol, prove, max_passes, seed)
        scale, whiten = flag("scale", scale), flag("whiten", whiten)
        rotation = None if rotation is None else choice("rotation", rotation, ROTATIONS)
        if (storage.shape[0] if weights is None else np.count_nonzero(weights)) < 2:
            raise InputError(
                "PCA needs at least two rows of positive weight, to have any variance."
            )
        count = checked_count(k, variance, storage.shape)
        require_room(storage, count or 1, options, _REMEDY)

        data = standardised(storage, weights, labels, scale, options, Meter(listener))
        choosing = Meter(listener)  # max_passes does not limit it
        if count is None and variance is None:
            count = automatic_count(data, storage, labels, seed, choosing)

        scales = data.scales if scale else None
        doubt = UNPERTURBED if data.filling else perturbation(data.A, data.columns, scales)
        solver, lengths = (
            SVDSolver(data.A, options, _REMEDY, doubt),
            data.plain.row_squares_in_passing(),
        )
        solution, axes = leading_axes(solver, data, count, variance)
        outliers = outlier_scores(data.plain, axes, lengths)
        if rotation is not None:
            before, axes = axes.deviations, rotated(axes, rotation)
            turning = rotation_error(before, axes.deviations, storage.dtype)
            solution = replace(solution, error=solution.error + turning)

        found = _findings(solver, solution, data, axes, labels, whiten)
        result = PCAResult(
            **component_fields(data, axes, outliers, solver.all_values, whiten),
            label_columns=labels.label_columns,
            certificate=announced(replace(found, passes=found.passes + choosing.passes)),
            **common_fields(labels),
        )
        return delivered(result, table)


def _findings(
    solver: SVDSolver,
    solution: SVDSolution,
    data: Standardised,
    axes: Axes,
    labels: Labels,
    whiten: bool,
) -> Findings:
    limits, columns = ["the data counts as rounded to float64"] if data.coarse else [], data.columns
    # Standardised, such a column would be as large as any other, and could change every axis.
    if data.scale and (flat := np.flatnonzero(columns.constant & (columns.spread > 0))).size:
        solution, named = replace(solution, proof=None), labels.columns(flat.tolist())
        limits.append(f"this leaves out the columns that vary only in their last digit ({named})")
    if whiten and not axes.signal.all():
        limits.append("the scores that whitening set to zero are not covered")
    if axes.rotation is not None:
        limits.append("this concerns their span, not its rotation")
    found = solver.findings(solution, f"the {counted(len(axes.signal), 'component')}")
    if data.filling:
        subject = "the components fit its expected covariance"
        found = data.filling.beneath(found, subject, data.plain.dtype)
    return replace(found, limits=tuple(limits))
