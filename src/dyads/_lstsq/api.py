"""`lstsq`."""

from typing import Any

import numpy as np

from dyads._base.progress import Meter, Progress, listening
from dyads._data.convert import numbers_of
from dyads._data.pairing import common_dtype, paired, require_finite, weighted
from dyads._data.set_aside import Job
from dyads._lstsq.plan import LstsqOptions
from dyads._lstsq.problem import UnitColumns
from dyads._lstsq.relations import NO_RELATIONS
from dyads._lstsq.result import LstsqResult, NullSpace
from dyads._lstsq.solution import Factors
from dyads._lstsq.solver import certificate_of, solve
from dyads._matrices.protocol import working_dtype
from dyads._matrices.rows import real_parts
from dyads._read.inputs import opened_with
from dyads._read.options import ReadOptions
from dyads._results.delivery import delivered
from dyads._results.result import common_fields


def lstsq(
    A: Any,
    b: Any,
    *,
    weights: Any = None,
    ridge: float = 0.0,
    positive: bool = False,
    method: str = "auto",
    tol: float | None = None,
    max_passes: int | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    progress: Progress = False,
) -> LstsqResult:
    """The shortest x that minimises ``|b - A x|``, whatever the rank of A.

    Parameters
    ----------
    A : (m, n) array, sparse matrix, data frame or LinearOperator
        Real or complex, tall or wide. It is never changed.
    b : (m,) or (m, q) array, or the name of a column of A
        One right-hand side, or one in each column.
    weights : (m,) array, or the name of a column of A, optional
        Relative weights of the rows' squared errors.
    ridge : float
        Adds ``ridge * |x|^2``.
    positive : bool
        Allow no negative entry in x. Where several such x fit equally well, any may be given.
    method : {"auto", "gram", "qr", "cg"}
        The normal equations with refinement, QR by row blocks, or conjugate gradients.
    tol : float, optional
        The largest backward error allowed, and the largest relative gap between the objective and
        the least one. By default 1e-8, or 1e-5 for float32 data.
    max_passes : int, optional
        Stop iterating when the data has been read this often. By default 20,000.
    seed : int
        For the random vectors with which "cg" looks for a null space.
    memory : int or str, optional
        As for `svd`, which also lists the kinds of A that need not be in memory.
    progress : bool or callable
        Show progress on a terminal, or pass each message to a function.

    Returns
    -------
    LstsqResult

    Examples
    --------
    >>> import dyads
    >>> solution = dyads.lstsq([[1, 1], [1, 1]], [3, 5])
    >>> solution.x, solution.rank, round(solution.rss, 9)
    (array([2., 2.]), 1, 2.0)
    >>> solution.null_space().round(3).T
    array([[ 0.707, -0.707]])
    """
    reading = ReadOptions(job=Job.LINEAR_SYSTEM).with_roles(b, weights)
    with (
        opened_with(A, memory, reading, b=b, weights=weights) as (table, b, weights),
        listening(progress) as listener,
    ):
        table, B, _ = paired(table, "b", b)
        require_finite("b", B, table.labels)
        table, weights = weighted(table, weights)
        storage, labels = numbers_of(table), table.labels
        dtype = common_dtype(storage.dtype, B.dtype)
        options = LstsqOptions.checked(
            storage,
            dtype,
            ridge=ridge,
            positive=positive,
            method=method,
            tol=tol,
            max_passes=max_passes,
            seed=seed,
        )
        # For a real matrix, the real and the imaginary part of b are two problems.
        split = dtype.kind == "c" and storage.dtype.kind != "c"
        B = B.astype(working_dtype(dtype), copy=False)
        B = real_parts(B) if split else B

        answer = solve(table.values, storage, B, weights, options, labels, Meter(listener))

        x, rss = answer.x, answer.rss
        if split:
            x, rss = np.ascontiguousarray(x).view(dtype), rss[::2] + rss[1::2]
        single = len(b.shape if hasattr(b, "shape") else np.shape(b)) <= 1
        result = LstsqResult(
            x=x[:, 0] if single else x,
            rss=float(rss[0]) if single else rss,
            rows=answer.problem.rows,
            null=_null_space(answer.problem, answer.factors),
            certificate=certificate_of(answer, options),
            **answer.factors.decision.figures,
            **common_fields(labels),
        )
        return delivered(result, table)


def _null_space(problem: UnitColumns, factors: Factors) -> NullSpace | None:
    table, active, sizes = factors.relations, problem.active, problem.lengths
    empty = (~active).nonzero()[0]
    if table is NO_RELATIONS:
        return NullSpace(empty, table.free, table.C, of_rows=False)
    if table is None:
        if factors.root is None:
            return None
        rows = factors.root[active] / (sizes[active, None] / sizes[active].max())
        return NullSpace(empty, np.flatnonzero(active), rows, of_rows=True)
    C, places = table.in_units(sizes), np.concatenate([table.basic, table.free])
    if len(table.basic) < len(table.free):
        return NullSpace(empty, places, np.vstack([np.eye(len(C)), C.conj().T]), of_rows=True)
    return NullSpace(empty, places, np.vstack([-C, np.eye(C.shape[1])]), of_rows=False)
