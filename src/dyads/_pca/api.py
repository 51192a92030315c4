"""`pca`."""

from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.arguments import choice, flag, fraction, row_weights, term_count
from dyads._base.arrays import Array
from dyads._base.errors import InputError, noted
from dyads._base.labels import Labels, counted
from dyads._base.progress import Meter, Progress, listening
from dyads._base.result import common_fields
from dyads._completion.intake import with_gaps
from dyads._linalg.tall import scale_columns
from dyads._matrices.centring import Columns, centred, measure_columns
from dyads._matrices.intake import require_scan
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Storage
from dyads._outofcore.anywhere import anywhere
from dyads._pca.certify import perturbation, qualified, rotation_error, standardising_error
from dyads._pca.components import Axes, outlier_scores, principal_axes, rotated
from dyads._pca.gaps import Gaps, measured, unscored
from dyads._pca.new_rows import real_storage
from dyads._pca.result import PCAResult
from dyads._pca.rotation import ROTATIONS
from dyads._rank.api import at_least_one, drawn, rank_of
from dyads._svd.certify import UNPERTURBED
from dyads._svd.growth import rank_leaving
from dyads._svd.low_rank import within
from dyads._svd.remainder import CANCELLING
from dyads._svd.solver import SVDOptions, SVDSolver, require_room

_FIRST_TRY = 10
_WIDEST_SINGLE = 35  # as a power of ten: float32 loses digits below 1e-38
_NEGLIGIBLE = 0.01  # the share of the tolerance that leaving out columns may use
_NEARLY_FULL = 2  # a column whose mean is so many spreads is zero in at most a fifth of its rows


@anywhere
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
    storage, labels = real_storage(with_gaps(X))
    require_scan(storage, "PCA", "Pass an array or a sparse matrix, or call svd.")
    options = SVDOptions.checked(storage.dtype, method, tol, prove, max_passes, seed)
    (m, n), scale, whiten = storage.shape, flag("scale", scale), flag("whiten", whiten)
    if rotation is not None:
        choice("rotation", rotation, ROTATIONS)
    if weights is not None:
        weights = row_weights(weights, m, labels)
    rows = m if weights is None else int(np.count_nonzero(weights))
    if rows < 2:
        raise InputError("PCA needs at least two rows of positive weight, to have any variance.")
    count, notes = _component_count(k, variance, (m, n)), list[str]()
    remedy = "Ask for fewer components."
    require_room(storage, count or 1, options, remedy)

    with listening(progress) as listener:
        meter, choosing = Meter(listener), Meter(listener)  # max_passes limits only the first
        columns, gaps = measured(storage, weights, labels, options, meter)
        if not gaps:
            columns = _to_tolerance(columns, storage, scale, options.tol, labels, meter)
        weights, rows = columns.weights, columns.count
        notes += gaps.notes + unscored(gaps.empty_rows, labels) if gaps else []
        coarse = _long_integers(columns, labels)
        notes += _constant_columns(columns, labels, gaps) + coarse
        if count is None and variance is None:
            whole = drawn(storage, gaps, labels, meter, seed) if gaps else columns
            whole = replace(whole, varying=None)  # the same choice as choose_rank's
            advice = rank_of(whole, labels, choosing, seed, True, scale)
            count = at_least_one(advice, "component", notes)
        deviations = columns.spread * np.sqrt(rows / (rows - 1))
        divisors = np.where(columns.constant | (not scale), 1, deviations)
        _require_operator_range(storage, divisors, labels)
        plain = centred(columns, divisors if scale else None, labels, meter)
        A = plain if weights is None else plain.weighted(weights)
        A = gaps.stacked(A, divisors) if gaps else A
        scales = _stored_scales(divisors, storage.dtype)
        doubt = UNPERTURBED if gaps else perturbation(A, columns, scales if scale else None)
        solver, lengths = SVDSolver(A, options, remedy, doubt), plain.row_squares_in_passing()
        if gaps and count is None:
            solution = solver.solve(_count_with_gaps(solver, variance, min(rows - 1, n), notes))
        else:
            solution = solver.solve(count or _count_for_share(solver, variance))
        axes = principal_axes(A, plain, columns, solution.triplets)
        if count is None and not axes.signal[-1]:  # no share of the variance needs noise
            solution = solver.solve(int(np.flatnonzero(axes.signal).max(initial=0)) + 1)
            axes = principal_axes(A, plain, columns, solution.triplets)
        t_squared, residual = outlier_scores(plain, axes, lengths)
        if rotation is not None:
            meter.report("rotating")
            before, axes = axes.deviations, rotated(axes, rotation, notes)
            turning = rotation_error(before, axes.deviations, storage.dtype)
            solution = replace(solution, error=solution.error + turning)

    limits = ["the data counts as rounded to float64"] if coarse else []
    # Standardised, such a column would be as large as any other, and could change every axis.
    if scale and (flat := np.flatnonzero(columns.constant & (columns.spread > 0))).size:
        solution, named = replace(solution, proof=None), labels.columns(flat.tolist())
        limits.append(f"this leaves out the columns that vary only in their last digit ({named})")
    if whiten and not axes.signal.all():
        limits.append("the scores that whitening set to zero are not covered")
    if rotation is not None:
        limits.append("this concerns their span, not its rotation")
    certificate = solver.certificate(solution, f"the {counted(len(axes.signal), 'component')}")
    certificate = replace(certificate, passes=certificate.passes + choosing.passes)
    if gaps:
        certificate = gaps.certificate(certificate, storage.dtype)
    dtype = storage.dtype
    with np.errstate(over="ignore", under="ignore"):
        scores, projection = _scores(A, axes, whiten, notes)
        standard_deviations = A.in_user_units(axes.deviations).astype(dtype)
        variances = (A.in_user_units(axes.deviations) ** 2).astype(dtype)
        spread = deviations.astype(dtype)
        residual = A.in_user_units(A.in_user_units(residual)).astype(dtype)
    if standard_deviations[0] and not np.finfo(dtype).tiny <= variances[0] < np.inf:
        notes.append(noted(f"The variances do not fit in {dtype}. Use standard_deviations."))
    mean = columns.mean.astype(dtype)
    remainder = (columns.shift - mean) + columns.rest
    if gaps:
        scores[gaps.empty_rows] = t_squared[gaps.empty_rows] = residual[gaps.empty_rows] = np.nan
        mean[gaps.empty_columns] = np.nan
    return PCAResult(
        k=len(variances),
        components=np.ascontiguousarray(axes.components.T, dtype),
        scores=scores.astype(dtype, copy=False),
        variances=variances,
        standard_deviations=standard_deviations,
        variance_ratio=(axes.shares * (rows - 1) / (A.norm or 1) ** 2).astype(dtype),
        later_ratios=(solver.all_values[len(variances) : rows - 1] / (A.norm or 1)) ** 2,
        rank=int(axes.signal.sum()),
        mean=mean,
        mean_remainder=remainder,
        scale=scales,
        spread=spread,
        projection=projection,
        t_squared=t_squared.astype(dtype),
        residual=residual,
        whiten=whiten,
        rotation=axes.rotation,
        correlations=axes.correlations.astype(dtype),
        gap_model=gaps.model if gaps else None,
        label_columns=labels.label_columns,
        certificate=qualified(certificate, limits),
        **common_fields(labels, notes + solver.notes),
    )


def _to_tolerance(
    columns: Columns, storage: Storage, scale: bool, tol: float, labels: Labels, meter: Meter
) -> Columns:
    """The columns, such that standardising them uses only a small part of the tolerance.

    The largest singular value is at least the length of the longest column, so shares of the
    largest spread bound shares of that value.
    """
    tol = max(tol, float(np.finfo(storage.dtype).eps))
    columns = _with_varying(columns, scale, tol)
    _, shift, stretch = standardising_error(columns, scale)
    far = (np.abs(columns.rest) / _NEARLY_FULL > columns.spread) & ~columns.constant
    if shift + stretch <= tol / 4 or not far.any():
        return columns
    centre = np.where(far, columns.mean, columns.shift)
    columns = measure_columns(storage, columns.weights, labels, meter, centre)
    return _with_varying(columns, scale, tol)


def _with_varying(columns: Columns, scale: bool, tol: float) -> Columns:
    """Unscaled, a column that varies in its last digit is constant only if the rest dwarfs that."""
    if scale or not (flat := columns.constant & (columns.spread > 0)).any():
        return columns
    share = _NEGLIGIBLE * tol / np.sqrt(np.count_nonzero(flat))
    return replace(columns, varying=columns.spread / columns.spread.max() > share)


def _require_operator_range(storage: Storage, divisors: Array, labels: Labels) -> None:
    """An operator is handed vectors over the scales, and returns their multiples, in its type."""
    if not (storage.traits.opaque and storage.dtype == np.float32):
        return
    for j in np.flatnonzero(np.abs(np.log10(divisors)) > _WIDEST_SINGLE)[:1].tolist():
        raise InputError(
            f"The spread of {labels.column(j)} is {divisors[j]:.1e}, too close to the limits of "
            "float32 for an operator's products to be divided by it. Change its units."
        )


def _stored_scales(divisors: Array, dtype: np.dtype[Any]) -> Array:
    """In the type of answers, unless it cannot hold all their digits."""
    limits = np.finfo(dtype)
    fits = (divisors >= limits.tiny) & (divisors <= limits.max)
    return divisors.astype(dtype) if fits.all() else divisors


def _component_count(k: object, variance: object, shape: tuple[int, int]) -> int | None:
    """The number of components, or None if the data decides it."""
    automatic = isinstance(k, str) and k == "auto"
    if variance is not None:
        if not automatic:
            raise InputError("Give either k or variance, but not both.")
        fraction("variance", variance, one=True)
    if isinstance(k, float) and 0 < k < 1:
        raise InputError(f"k counts components. For a share of the variance, use variance={k}.")
    return None if automatic else term_count("k", k, shape)


def _count_for_share(solver: SVDSolver, share: Any) -> int:
    norm, left = solver.A.norm, 1 - float(share)
    if not norm:
        return 1
    if left >= CANCELLING:
        return rank_leaving(solver, (left + 1e-12) * norm**2)  # an exact tie counts as met
    return max(within(solver, np.sqrt(left)).left.shape[1], 1)


def _count_with_gaps(solver: SVDSolver, share: Any, most: int, notes: list[str]) -> int:
    """The noise in the gaps lies in every direction, so a wide table may not reach the share."""
    wanted, k = (share - 1e-12) * (solver.A.norm or 0) ** 2, min(_FIRST_TRY, most)
    while (kept := np.cumsum(solver.solve(k).triplets.s ** 2))[-1] < wanted and k < most:
        k = min(2 * k, most)
    if kept[-1] < wanted:
        notes.append(noted(f"All {most:,} components together hold less than the share asked for."))
    return min(int(np.searchsorted(kept, wanted)) + 1, k)


def _constant_columns(columns: Columns, labels: Labels, gaps: Gaps | None) -> list[str]:
    constant = np.flatnonzero(columns.constant & ~gaps.empty_columns if gaps else columns.constant)
    if columns.constant.all():
        return [noted("Every column is constant, so the components mean nothing.")]
    if constant.size:
        named = labels.columns(constant.tolist())
        return [f"Constant columns, which no component uses: {named}."]
    return []


def _long_integers(columns: Columns, labels: Labels) -> list[str]:
    """Such as timestamps in nanoseconds."""
    size = np.abs(columns.mean)
    coarse = (size > 2.0**53) & (size < 2.0**64) & (columns.spread < 1e8 * columns.resolution)
    if not coarse.any():
        return []
    return [
        f"Integers above 2**53 are rounded to float64, which can change the variance of columns "
        f"{labels.columns(np.flatnonzero(coarse).tolist())}. Subtract an offset first."
    ]


def _scores(A: Matrix, axes: Axes, whiten: bool, notes: list[str]) -> tuple[Array, Array]:
    """The scores in the user's units, and the projection that gives them."""
    noise = int(np.count_nonzero(~axes.signal))
    if not whiten:
        if noise:
            notes.append(f"Of these components, {noise:,} had no variance above rounding.")
        return A.in_user_units(axes.scores).astype(A.dtype, copy=False), axes.projection.copy()
    if noise:
        notes.append(
            noted(f"Whitening gave zero scores to {counted(noise, 'component')} with no variance.")
        )
    factors = axes.whitening
    scale_columns(axes.scores, factors)
    return axes.scores.astype(A.dtype, copy=False), np.ldexp(axes.projection * factors, -A.exponent)
