"""One fit to rows of given weights: standardise, choose the count, solve, measure."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.labels import Labels, counted
from dyads._base.progress import Meter
from dyads._kernels.threads import sparing_blas
from dyads._matrices.protocol import Storage, between_kernels
from dyads._pca.assemble import component_fields
from dyads._pca.certify import perturbation, rotation_error
from dyads._pca.components import Axes, outlier_scores, principal_axes, rotated
from dyads._pca.count import automatic_count, count_for_levels, count_for_share
from dyads._pca.covariance import from_covariance, needs_covariance
from dyads._pca.mixed import with_level_scales
from dyads._pca.request import REMEDY, Request
from dyads._pca.sparse.fit import sparse_axes
from dyads._pca.standardised import Standardised, standardised
from dyads._svd.certify import UNPERTURBED
from dyads._svd.solver import SVDSolution, SVDSolver

Listener = Callable[[str], object] | None


class Fit(NamedTuple):
    fields: dict[str, Any]  # of the result
    found: Findings
    data: Standardised


def fitted(
    storage: Storage, weights: Array | None, labels: Labels, request: Request, listener: Listener
) -> Fit:
    options, count = request.options, request.count
    meter, with_gram = Meter(listener), needs_covariance(storage, request)
    data = standardised(storage, weights, labels, request.scale, options, meter, with_gram)
    if request.indicators:
        data = with_level_scales(data, request.indicators)
    scales = data.scales if request.scale else None
    doubt = UNPERTURBED if data.filling else perturbation(data.A, data.columns, scales)
    solver, choosing = SVDSolver(data.A, options, REMEDY, doubt), Meter(listener)
    if count is None and request.share is None and request.indicators:
        count = count_for_levels(data, solver, request.indicators.dimensions)
    elif count is None and request.share is None:
        count, started = automatic_count(data, storage, labels, options, doubt, choosing)
        solver = started or solver

    if request.nonzeros is None:
        with between_kernels(data.A.storage):
            axes, outliers, found = _principal(solver, data, count, request)
    else:
        assert count is not None
        axes, outliers, found = sparse_axes(data, count, request, doubt)
    spectrum = solver.spectrum if request.nonzeros is None else np.zeros(0)
    fields = component_fields(data, axes, outliers, spectrum, request.whiten)
    fields["weights"] = weights
    found = _qualified(found, data, axes, labels, request.whiten)
    return Fit(fields, replace(found, passes=found.passes + choosing.passes), data)


def _principal(
    solver: SVDSolver, data: Standardised, count: int | None, request: Request
) -> tuple[Axes, tuple[Array, Array], Findings]:
    lengths = data.plain.row_squares_in_passing()
    k = count or count_for_share(solver, data, request.share)
    if quick := from_covariance(solver, data, k, request):
        solution, axes, outliers = quick
    else:
        solution, axes = _solved(solver, data, k, last=count is not None)
        if count is None and not axes.signal[-1]:  # no share of the variance needs noise
            k = int(np.flatnonzero(axes.signal).max(initial=0)) + 1
            solution, axes = _solved(solver, data, k, last=True)
        spanned = data.A is data.plain and k >= data.A.shape[0] - 1 and solver.spectrum.size > 0
        with sparing_blas(data.plain.traits.compiled):
            outliers = outlier_scores(data.plain, axes, lengths, spanned)
    if request.rotation is not None:
        before, axes = axes.deviations, rotated(axes, request.rotation)
        turning = rotation_error(before, axes.deviations, data.plain.dtype)
        solution = replace(solution, error=solution.error + turning)
    subject = f"the {counted(len(axes.signal), 'component')}"
    return axes, outliers, solver.findings(solution, subject)


def _solved(solver: SVDSolver, data: Standardised, k: int, last: bool) -> tuple[SVDSolution, Axes]:
    solution = solver.solve(k, last=last)
    return solution, principal_axes(data.A, data.plain, data.columns, solution.triplets)


def _qualified(
    found: Findings, data: Standardised, axes: Axes, labels: Labels, whiten: bool
) -> Findings:
    """With what the claim does not cover."""
    limits, columns = list(found.limits), data.columns
    if data.coarse:
        limits.append("the data counts as rounded to float64")
    # Standardised, such a column would be as large as any other, and could change every axis.
    if data.scale and (flat := np.flatnonzero(columns.constant & (columns.spread > 0))).size:
        found, named = replace(found, proof=None), labels.columns(flat.tolist())
        limits.append(f"this leaves out the columns that vary only in their last digit ({named})")
    if whiten and not axes.signal.all():
        limits.append("the scores that whitening set to zero are not covered")
    if axes.rotation is not None:
        limits.append("this concerns their span, not its rotation")
    if data.filling:
        subject = "the components fit its expected covariance"
        beneath = data.filling.beneath(found, subject, data.plain.dtype)
        found = beneath if found.gap is None else replace(beneath, obstacle=found.obstacle)
    return replace(found, limits=tuple(limits))
