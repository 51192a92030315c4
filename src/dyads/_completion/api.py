"""`complete`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from dyads._base.arguments import flag, fraction, term_count, tolerance, whole_number
from dyads._base.certificate import announced
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted, listing
from dyads._base.notes import caution, note, taking_notes
from dyads._base.progress import Meter, Progress, listening
from dyads._completion.bounds import Bounds, chosen_bounds
from dyads._completion.categories import as_indicators, indicator_columns, schema_with_categories
from dyads._completion.fit import fitted
from dyads._completion.held_out import HeldOutErrors, validated
from dyads._completion.observed import Observed
from dyads._completion.penalised.fit import penalised_fit
from dyads._completion.problem import NEARLY_EXACT, CompletionFit, CompletionProblem, require_room
from dyads._completion.result import CompletionResult
from dyads._data.cells import (
    ObservedCells,
    cells_of_long_table,
    cells_of_table,
    checked_cell_names,
    refuse_long_table,
)
from dyads._data.schema import Schema
from dyads._data.set_aside import Job, for_job
from dyads._kernels.threads import single_threaded_blas
from dyads._matrices.powers import power_below
from dyads._outofcore.places import refuse_placed
from dyads._read.inputs import in_memory, is_path
from dyads._read.options import ReadOptions
from dyads._results.result import common_fields


def complete(
    M: Any,
    rank: int | str = "auto",
    *,
    shrink: bool | str = "auto",
    cells: Sequence[Any] | None = None,
    categories: bool = False,
    bounds: Any = "auto",
    penalty: float | str | None = None,
    offsets: bool = True,
    holdout: float = 0.1,
    tol: float | None = None,
    max_passes: int | None = None,
    seed: int = 0,
    progress: Progress = False,
) -> CompletionResult:
    """Fill the gaps of a matrix with a model of low rank.

    Parameters
    ----------
    M : array, data frame or sparse matrix
        NaN and masked cells are gaps. A sparse matrix's stored cells are the observed ones, zeros
        included. With `cells`, a table with one row for each observed cell.
    rank : int or "auto"
        The most dyads, apart from any offsets. "auto" learns it from the data.
    shrink : bool or "auto"
        False minimises the squared error on the observed cells, which suits exact data. True fits
        offsets, noise and priors, which suits noisy data. "auto" takes the first if it finds an
        exact fit with cells to spare, and else the second.
    cells : (row, column, value), optional
        The names of the columns of a long table, or their positions in an array.
    categories : bool
        True lets text and categorical columns inform the fill, and fills them too.
    bounds : "auto", None, (lower, upper) or mapping
        What fills, predictions and intervals must lie between. In a noisy fit, "auto" keeps them
        on a rating scale, and at zero or above where the data is never negative. An end may be
        None, or have a number for each column. A mapping gives pairs by column.
    penalty : float or "auto", optional
        Minimise half the squared error plus this times the nuclear norm of ``left @ right``, and
        prove the global optimum. "auto" chooses it on held-out cells.
    offsets : bool
        Whether a noisy or penalised model has an offset for each row and column.
    holdout : float
        The share of the cells that a second fit is scored on. Where the gaps form a block, the
        held-out cells do too. Zero skips that fit. The answer itself always uses every cell.
    tol : float, optional
        The certificate's tolerance: by default 1e-8, or 1e-5 for float32.
    max_passes : int, optional
        Stop the fit after about this many passes over the cells. The default is generous.
    seed : int
        For the starting vectors and the held-out cells.
    progress : bool or callable
        True shows progress on a terminal. A function is called with each message.

    Returns
    -------
    CompletionResult

    Examples
    --------
    >>> import dyads
    >>> nan = float("nan")
    >>> fit = dyads.complete([[1, 2, 3], [2, 4, nan], [3, nan, 9]])
    >>> fit.rank, fit.certificate.status, fit.identifiable
    (1, 'optimal', True)
    >>> fit.predict([1, 2], [2, 1]).round(6)
    array([6., 6.])
    """
    method, amount = _checked_method(shrink, penalty)
    holdout, seed = fraction("holdout", holdout, zero=True), whole_number("seed", seed, least=0)
    passes = None if max_passes is None else whole_number("max_passes", max_passes)
    names, offsets = None if cells is None else checked_cell_names(cells), flag("offsets", offsets)
    with taking_notes(), listening(progress) as listener, single_threaded_blas():
        given, schema = _observed_cells(M, names, flag("categories", categories))
        data = Observed.of(given.stored, Meter(listener))
        automatic = isinstance(rank, str) and rank == "auto"
        asked = None if automatic else term_count("rank", rank, data.shape)
        require_room(data.shape, 1 if penalty else asked or 1)
        with taking_notes(warns=False):  # so that bad bounds are refused before the fit
            _bounds(bounds, data, given.labels, schema, guess=False)

        sources = np.unique(schema.sources, return_inverse=True)[1] if schema else None
        tol = tolerance(tol, given.dtype)
        problem = CompletionProblem(
            *_moderated(data), given.dtype, tol, passes, seed, offsets, sources
        )
        if penalty is None:
            fit = fitted(problem, asked, method)
        else:
            fit = penalised_fit(problem, amount and amount / problem.unit, asked)
        errors, model = validated(problem, fit, holdout)
        note(*fit.notes)
        limits = _bounds(bounds, data, given.labels, schema, guess=_is_noisy(problem.data, fit))
        for doubt in _doubts(fit, given.labels):
            caution(doubt)
        result = _result(given, data, replace(fit, model=model), errors, problem.unit)
        return replace(result, cells=names, bounds=limits, schema=schema)


def _checked_method(shrink: Any, penalty: Any) -> tuple[bool | None, float | None]:
    """None stands for "auto"."""
    if not (isinstance(shrink, bool | np.bool_) or (isinstance(shrink, str) and shrink == "auto")):
        raise InputError(f'shrink must be True, False or "auto", not {shrink!r}.')
    if penalty is not None and not shrink:
        raise InputError(
            "A penalty shrinks the fit, so it cannot go with shrink=False. Leave one out."
        )
    method = None if isinstance(shrink, str) else bool(shrink)
    if penalty is None or (isinstance(penalty, str) and penalty == "auto"):
        return method, None
    if (
        isinstance(penalty, bool)
        or not isinstance(penalty, Real)
        or not 0 < float(penalty) < np.inf
    ):
        raise InputError(
            f'penalty must be a finite number above 0, or "auto", not {penalty!r}. For none at '
            "all, use shrink=False."
        )
    return method, float(penalty)


def _observed_cells(
    M: Any, names: tuple[Any, ...] | None, categories: bool
) -> tuple[ObservedCells, Schema | None]:
    schema = None
    if names is not None:
        if categories:
            raise InputError(
                "A long table's values are numbers, so categories cannot go with cells. Make the "
                "table wide."
            )
        reading = ReadOptions().for_long_table(names[:2], names[2])
        refuse_placed(M, "Completion")
        given = cells_of_long_table(in_memory(M, "Completion", reading) if is_path(M) else M, names)
    else:
        refuse_long_table(table := in_memory(M, "Completion", ReadOptions(job=Job.AS_READ)))
        table = for_job(table, Job.ANALYSIS)
        if categories and (schema := schema_with_categories(table)):
            table = as_indicators(table, schema)
        if sp.issparse(table.values):  # before anything is stored for each row
            require_room(table.shape, 1)
        given = cells_of_table(table)
    if not given.stored.nnz:
        raise InputError("No cell is observed: all are missing. Give at least one value.")
    return given, schema


def _is_noisy(data: Observed, fit: CompletionFit) -> bool:
    spreads = data.column_statistics[1]
    return fit.penalty is not None or bool(
        np.any(
            fit.noise_by_column > 10 * NEARLY_EXACT * np.where(spreads > 0, spreads, spreads.max())
        )
    )


def _bounds(
    asked: Any, data: Observed, labels: Labels, schema: Schema | None, guess: bool
) -> Bounds:
    """They concern the columns of numbers. An indicator lies between 0 and 1 in any case."""
    numeric = np.ones(data.shape[1], bool) if schema is None else ~indicator_columns(schema)
    found = Bounds(np.zeros(len(numeric)), np.ones(len(numeric)))
    if numeric.any():
        data, names = data.only(1, numeric), labels.column_names
        labels = replace(labels, column_names=names and tuple(compress(names, numeric)))
        own = chosen_bounds(asked, data.values, data.coords(1), data.shape[1], labels, guess=guess)
        found.lower[numeric], found.upper[numeric] = own.lower, own.upper
    return found


def _result(
    given: ObservedCells, data: Observed, fit: CompletionFit, errors: HeldOutErrors, unit: float
) -> CompletionResult:
    model = replace(fit.model, centre=fit.model.centre * unit, scale=fit.model.scale * unit)
    left, right, row_offsets, column_offsets = (x.astype(given.dtype) for x in model.factors())
    observed = np.empty((len(data), 3))
    observed[:, 0], observed[:, 1], observed[:, 2] = data.coords(0), data.coords(1), data.values
    overall, by_column = errors.overall() * unit, errors.by_column(data.shape[1]) * unit
    return CompletionResult(
        left=left,
        right=right,
        rank=model.rank,
        row_offsets=row_offsets,
        column_offsets=column_offsets,
        shrink=fit.shrink,
        noise=fit.noise * unit,
        identifiable=fit.identifiable,
        undetermined_rows=fit.coverage.undetermined[0],
        undetermined_columns=fit.coverage.undetermined[1],
        penalty=fit.penalty and fit.penalty * unit,
        mixed_units=fit.mixed_units,
        noise_by_column=fit.noise_by_column * unit,
        held_out_cells=len(errors.columns),
        held_out_error=float(overall[0]),
        offsets_error=float(overall[1]),
        column_means_error=float(overall[2]),
        error_by_column=by_column[0],
        baseline_by_column=by_column[2],
        blockwise=errors.blockwise,
        observed=observed,
        cells=None,
        dense=given.dense,
        model=model,
        label_columns=given.labels.label_columns,
        certificate=announced(fit.findings),
        **common_fields(given.labels),
    )


def _moderated(data: Observed) -> tuple[Observed, float]:
    """The cells in a unit whose squares stay in range, and that unit: a power of two."""
    unit = float(power_below(np.abs(data.values).max()))
    if 2**-8 <= unit <= 2**8:
        return data, 1.0
    return data.with_values(data.values / unit), unit


def _doubts(fit: CompletionFit, labels: Labels) -> list[str]:
    """What the cells leave undetermined."""
    found, doubts = fit.coverage, []
    outcome = "lean on what is typical of the others" if fit.shrink else "are guesses"

    def named(chosen: Any) -> str:
        parts = []
        for noun, names, places, groups in zip(
            ("row", "column"),
            (labels.row_names, labels.column_names),
            found.undetermined,
            found.groups,
            strict=True,
        ):
            if picked := places[chosen(groups[places])].tolist():
                shown = listing(picked if names is None else [names[i] for i in picked], most=5)
                parts.append(f"{counted(len(picked), noun)} ({shown})")
        return " and ".join(parts)

    if sparse := named(lambda groups: groups < 0):
        doubts.append(
            f"Too few cells at rank {found.rank} leave {sparse} undetermined. Their gaps {outcome}."
        )
    if apart := named(lambda groups: groups > 0):
        doubts.append(
            f"The pattern is disconnected: no cell links {apart} to the largest block, so the "
            "cells between blocks are undetermined."
        )
    if found.cells < found.freedom:
        doubts.append(
            f"Too few cells: rank {found.rank} has {found.freedom:,} degrees of freedom, and "
            f"{found.cells:,} cells bear on them. The gaps are undetermined, and {outcome}."
        )
    return doubts + fit.cautions
