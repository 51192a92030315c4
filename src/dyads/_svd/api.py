"""`svd`, `iter_dyads` and `low_rank`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.arguments import flag, fraction, term_count
from dyads._base.arrays import Array
from dyads._base.certificate import announced
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._base.memory import require_memory
from dyads._base.notes import caution, note
from dyads._base.progress import Meter, Progress, listening
from dyads._data.convert import numbers_of
from dyads._data.table import Table
from dyads._linalg.orthogonal import completed, completion_loss
from dyads._linalg.rank import noise_floor
from dyads._linalg.signs import sign_factors
from dyads._matrices.intake import require_scan, scanned, with_norm
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Storage, is_placed
from dyads._matrices.rows import gathered
from dyads._read.inputs import in_memory, opened
from dyads._read.options import AS_MATRIX
from dyads._results.delivery import delivered
from dyads._results.result import common_fields
from dyads._svd.certify import Perturbation, rounding_allowance, underflow
from dyads._svd.first_pass import first_pass
from dyads._svd.iterate import batches
from dyads._svd.low_rank import Approximation, at_rank, findings_on, within
from dyads._svd.options import SVDOptions, require_room
from dyads._svd.result import Dyad, LowRankResult, SVDResult
from dyads._svd.smallest import smallest_triplets
from dyads._svd.solver import SVDSolver
from dyads._svd.start import checked_start
from dyads._svd.tiny import is_tiny, tiny_svd

_TOP_FEW = "Ask for the top few with k, such as k=10."


def svd(
    A: Any,
    k: int | None = None,
    *,
    full: bool = False,
    smallest: bool = False,
    start: Any = None,
    method: str = "auto",
    tol: float | None = None,
    prove: bool = False,
    max_passes: int | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    progress: Progress = False,
) -> SVDResult:
    """The singular value decomposition, or its k largest or smallest triplets.

    Parameters
    ----------
    A : array, sparse matrix, data frame or LinearOperator
        Real or complex. It is never changed. It may also be a file's path, a `Table`, a memory map,
        an HDF5 or Zarr array, a Dask array or frame, a torch tensor or a CuPy array.
    k : int, optional
        How many triplets. By default all ``min(m, n)``: the thin SVD.
    full : bool
        Make U and Vt square, so that they hold the null spaces too.
    smallest : bool
        Take the k smallest of the ``min(m, n)`` triplets: the directions that A nearly annihilates.
        They too come in descending order. A must be in memory.
    start : result or (n, j) array, optional
        An earlier result for a matrix near this one, or right vectors near those wanted, as
        columns. It saves passes where the method iterates. A poor start changes only the time.
    method : {"auto", "direct", "gram", "lanczos"}
        By default the cheapest for this shape, storage and k.
    tol : float, optional
        The largest residual allowed, over the largest singular value. By default 1e-8, or 1e-5
        for float32 data.
    prove : bool
        Spend more passes, if needed, to prove that no larger (or smaller) value was missed.
    max_passes : int, optional
        Stop iterating when the data has been read this often.
    seed : int
        For the random starting vectors.
    memory : int or str, optional
        The most to hold at once, in bytes or as in "256MB". A larger file is read in blocks.
    progress : bool or callable
        Show progress on a terminal, or pass each message to a function.

    Returns
    -------
    SVDResult
        It unpacks to ``U, s, Vt``.

    Examples
    --------
    >>> import dyads
    >>> U, s, Vt = dyads.svd([[3, 0], [0, -4], [0, 0]])
    >>> s
    array([4., 3.])
    >>> dyads.svd([[1, 2], [2, 4]]).rank
    1
    >>> dyads.svd([[1, 2], [2, 4]], 1, smallest=True).Vt.round(3)
    array([[ 0.894, -0.447]])
    """
    plain = full is smallest is progress is False and start is memory is None
    if plain and is_tiny(A):
        options = SVDOptions.checked(A.dtype, method, tol, prove, max_passes, seed)
        count = min(A.shape) if k is None else term_count("k", k, A.shape)
        if method in ("auto", "direct") and (quick := tiny_svd(A, count, method, options.tol)):
            return quick
    with opened(A, memory, AS_MATRIX) as table, listening(progress) as listener:
        storage = numbers_of(table)
        options = SVDOptions.checked(storage.dtype, method, tol, prove, max_passes, seed)
        remedy = _TOP_FEW if k is None else "Ask for a smaller k."
        k = _triplet_count(storage, k, flag("full", full))
        smallest = flag("smallest", smallest) and _is_partial(storage, k)
        start = None if start is None else checked_start(start, storage, table.labels)
        require_room(storage, k, options, remedy)

        matrix, block = first_pass(storage, k, options, table.labels, Meter(listener))
        solver = SVDSolver(matrix, options, remedy, start=start, first_block=block)
        if smallest:
            solution, largest = smallest_triplets(solver, k, start)
            found = (f"the {counted(k, 'smallest triplet')}", "smaller")
        else:
            solution = solver.solve(k, last=True)
            largest, found = solution.triplets.s[0], (f"the {counted(k, 'triplet')}", "larger")
        U, s, V = solution.triplets.U, solution.triplets.s, solution.triplets.V
        if full:
            U, V = _square(gathered(U)), _square(V)
            added = max(completion_loss(U, k), completion_loss(V, k)) + rounding_allowance(matrix)
            U, solution = matrix.beside(U), replace(solution, error=max(solution.error, added))

        result = SVDResult(
            U=U.astype(storage.dtype, copy=False),
            s=user_values(matrix, s),
            Vt=V.conj().T.astype(storage.dtype, copy=False),
            rank=int(np.count_nonzero(s > noise_floor(matrix, largest))),
            smallest=smallest,
            certificate=announced(solver.findings(solution, *found)),
            **common_fields(table.labels),
        )
        return delivered(result, table)


def _triplet_count(storage: Storage, k: int | None, full: bool) -> int:
    m, n = storage.shape
    if full and k is not None:
        raise InputError("full=True gives every triplet, so it cannot be combined with k.")
    if full:
        size = 2 * (m * m + n * n) * max(storage.dtype.itemsize, 8)
        job = f"The full SVD of a {m:,} x {n:,} matrix"
        require_memory(size, job, f"Leave out full=True. {_TOP_FEW}")
    return min(m, n) if k is None else term_count("k", k, storage.shape)


def _is_partial(storage: Storage, k: int) -> bool:
    """Whether the k smallest triplets are not simply all of them."""
    m, n = storage.shape
    if k < min(m, n) and is_placed(storage):
        raise InputError(
            "smallest=True needs the matrix in memory, and not in blocks, in Dask or on a device. "
            "Load it, or leave out k and take the last triplets."
        )
    if m < n:
        note(
            f"A matrix with {counted(n - m, 'more column')} than rows also annihilates that many "
            "directions that have no triplet. full=True gives them."
        )
    return k < min(m, n)


def _square(Q: Array) -> Array:
    whole = completed(Q)
    whole[:, Q.shape[1] :] *= sign_factors(whole[:, Q.shape[1] :])
    return whole


def user_values(A: Matrix, values: Array) -> Array:
    """Lengths measured on A, in the user's units and precision."""
    return np.asarray(A.in_user_units(values), np.finfo(A.dtype).dtype)


def iter_dyads(
    A: Any,
    *,
    method: str = "auto",
    tol: float | None = None,
    seed: int = 0,
    progress: Progress = False,
) -> Iterator[Dyad]:
    """The terms of the SVD, strongest first, computed as they are taken.

    The first is the direction that A stretches most, and each later one is the most stretched
    direction orthogonal to those before. The iterator ends when the rank is spent. It reads A as
    it goes, so do not change A meanwhile.

    Parameters
    ----------
    A, method, tol, seed, progress
        As for `svd`.

    Yields
    ------
    Dyad
        It unpacks to ``strength, left, right``. A is the sum of ``strength * outer(left, right)``.

    Examples
    --------
    >>> import dyads
    >>> [dyad.strength for dyad in dyads.iter_dyads([[3, 0, 0], [0, 4, 0], [0, 0, 0]])]
    [4.0, 3.0]
    """
    storage = numbers_of(table := in_memory(A, "iter_dyads", AS_MATRIX))
    options = SVDOptions.checked(storage.dtype, method, tol, False, None, seed)
    with listening(progress) as listener:
        matrix = scanned(storage, table.labels, Meter(listener))
    return _dyads(SVDSolver(matrix, options, "Take fewer terms."), progress)


def _dyads(solver: SVDSolver, progress: Progress) -> Iterator[Dyad]:
    A, remaining, count = solver.A, batches(solver), 0
    while True:
        with listening(progress) as A.meter.listener:  # not held while the caller has control
            batch = next(remaining, None)
        if batch is None:
            return
        U, s, V = batch.triplets.U, user_values(A, batch.triplets.s), batch.triplets.V
        count += len(s)
        certificate = announced(solver.findings(batch, f"the first {counted(count, 'dyad')}"))
        for j, strength in enumerate(s.tolist()):
            left, right = U[:, j].astype(A.dtype), V[:, j].conj().astype(A.dtype)
            yield Dyad(strength=strength, left=left, right=right, certificate=certificate)


def low_rank(
    A: Any,
    rank: int | None = None,
    *,
    relative_error: float | None = None,
    method: str = "auto",
    tol: float | None = None,
    prove: bool = False,
    max_passes: int | None = None,
    seed: int = 0,
    memory: int | str | None = None,
    progress: Progress = False,
) -> LowRankResult:
    """The best approximation of a given rank, or the smallest one within a given error.

    Parameters
    ----------
    A : array, sparse matrix, data frame or LinearOperator
    rank : int, optional
    relative_error : float, optional
        Instead of `rank`: the largest Frobenius error allowed, as a share of the norm of A.
        For a large sparse A, an error that needs much of the rank is refused unless `method` is
        given, since the dense factors would dwarf A.
    method, tol, prove, max_passes, seed, memory, progress
        As for `svd`.

    Returns
    -------
    LowRankResult

    Examples
    --------
    >>> import dyads
    >>> best = dyads.low_rank([[12, 0, 0], [0, 4, 0], [0, 0, 3]], 1)
    >>> best.frobenius_error, best.spectral_error
    (5.0, 4.0)
    >>> best @ [1, 1, 1]
    array([12.,  0.,  0.])
    """
    with opened(A, memory, AS_MATRIX) as table, listening(progress) as listener:
        storage = numbers_of(table)
        options = SVDOptions.checked(storage.dtype, method, tol, prove, max_passes, seed)
        if (rank is None) == (relative_error is None):
            raise InputError("Give either rank or relative_error: exactly one of the two.")
        if rank is None:
            goal = fraction("relative_error", relative_error, zero=True)
            require_scan(storage, "A relative error", "Give a rank instead.")
            remedy = "Allow a larger relative error, or give a rank."
        else:
            goal, rank = 0, term_count("rank", rank, storage.shape)
            require_room(storage, rank, options, remedy := "Ask for a smaller rank.")

        matrix = with_norm(scanned(storage, table.labels, Meter(listener)))
        solver = SVDSolver(matrix, options, remedy, Perturbation(underflow(matrix)))
        best = within(solver, goal, foresee=True) if rank is None else at_rank(solver, rank)
        return delivered(_approximation(solver, best, goal, table), table)


def _approximation(
    solver: SVDSolver, best: Approximation, goal: float, table: Table
) -> LowRankResult:
    """`goal` is the relative error that was asked for, or zero."""
    matrix, found, s = solver.A, best.left.shape[1], best.solution.triplets.s
    share = math.nan if matrix.norm is None else best.frobenius_error / (matrix.norm or 1)
    if matrix.norm is None:
        note("The operator is too large to scan, so its Frobenius error is unknown.")
    elif goal and share > goal * (1 + 1e-9):
        cause = "the rest is rounding noise" if best.solution.finished else "the passes ran out"
        caution(f"The relative error stays at {share:.1e}, above {goal:g}: {cause}.")
    frobenius, spectral = matrix.in_user_units([best.frobenius_error, best.spectral_error]).tolist()
    objective = None if math.isnan(share) else frobenius
    return LowRankResult(
        left=matrix.in_user_units(best.left),
        right=best.right,
        rank=found,
        s=user_values(matrix, s[:found]),
        frobenius_error=frobenius,
        spectral_error=spectral,
        relative_error=share,
        certificate=announced(replace(findings_on(solver, best), objective=objective)),
        **common_fields(table.labels),
    )
