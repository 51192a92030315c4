"""Putting the rules for the rank to a table, and weighing their answers."""

from dataclasses import dataclass, replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings, announced
from dyads._base.labels import Labels
from dyads._base.progress import Meter
from dyads._linalg.rank import noise_floor
from dyads._matrices.centring import Columns, centred
from dyads._matrices.matrix import Matrix
from dyads._rank.result import RankChoice
from dyads._rank.rules import (
    ONATSKI_TAIL,
    Spectrum,
    bai_ng,
    eigenvalue_ratio,
    gavish_donoho,
    onatski,
)
from dyads._rank.validation import FOLDS, held_out_errors, least_error_rank, with_equal_noise
from dyads._svd.certify import Triplets
from dyads._svd.solver import SVDOptions, SVDSolver

REMEDY = "Lower max_k, or give k."
_VALIDATION, _VALIDATION_TOL = "cross_validation", 1e-2
_RULES = {rule.__name__: rule for rule in (bai_ng, eigenvalue_ratio, onatski, gavish_donoho)}
_FEW_COLUMNS = 500  # among more, one column's noise matters little
_ENOUGH_TAIL = 15  # with fewer eigenvalues, too few are noise for a second opinion
_SQUARED_FLOOR = 1e-7


@dataclass(frozen=True)
class StandardisedTable:
    """A table without gaps, centred and scaled as asked."""

    A: Matrix
    rows: float  # that the weights and centring leave, in effect
    columns: int  # that are not constant
    size: int  # the most eigenvalues that can be above zero
    rounding: Array  # of each column's cells, in the units of A

    @staticmethod
    def of(
        columns: Columns, labels: Labels, meter: Meter, center: bool, scale: bool
    ) -> "StandardisedTable":
        count, weights = columns.count, columns.weights
        sizes, used = columns.sizes(center), ~columns.unused(center)
        divisors = np.where(used & scale, sizes, 1)
        A = centred(columns, divisors if scale else None, labels, meter, center)
        rows = count if weights is None else count**2 / (weights @ weights)
        return StandardisedTable(
            A if weights is None else A.weighted(weights),
            max(rows - center, 1),
            int(used.sum()),
            min(count - center, int(used.sum())),
            np.ldexp(used * np.minimum(columns.resolution, 1e-3 * sizes) / divisors, -A.exponent),
        )

    def rank(self, values: Array) -> int:
        """How many of these singular values are above rounding."""
        cells = np.sqrt(self.A.shape[0]) * self.rounding.max() + np.linalg.norm(self.rounding)
        floor = max(noise_floor(self.A, values[0]), cells)
        return int(np.count_nonzero(values[: self.size] > floor))


def search(table: StandardisedTable, solver: SVDSolver, limit: int) -> RankChoice:
    """Ask every rule that the table is large enough for."""
    A, options = table.A, solver.options
    solution = solver.solve(max(min(limit + ONATSKI_TAIL, table.size), 1))
    values = _singular_values(solver, solution.triplets.s)
    rank, errors = table.rank(values), np.zeros(0)
    if rank <= limit:
        by_rule, k = dict.fromkeys((*_RULES, _VALIDATION), rank), rank
        notes = [f"The table's rank is exactly {rank}, so no rule was needed."]
    else:
        by_rule, limits = _by_eigenvalues(table, values, limit)
        k = evenly = _median(by_rule)
        if table.rows >= 2 * FOLDS - 1:
            limits[_VALIDATION] = reach = min(limit, -(-2 * int(table.rows) // 3))
            errors, evenly = _validated(table, solution.triplets, options, reach)
            by_rule[_VALIDATION] = least_error_rank(errors, A.shape)
            k = min(_median(by_rule), by_rule[_VALIDATION])
        notes = _notes_on_rules(by_rule, limits)
        if evenly < k:
            k = evenly
            notes.append(f"The columns' noise is uneven. With it evened out, the rules find {k}.")
    return RankChoice(
        k=k,
        by_rule=by_rule,
        max_k=limit,
        variance_ratio=((values[:limit] / (A.norm or 1)) ** 2).astype(A.dtype),
        held_out_error=errors.astype(A.dtype),
        certificate=announced(_findings(solver, solution.error)),
        notes=tuple(notes),
    )


def _singular_values(solver: SVDSolver, measured: Array) -> Array:
    """Those measured, and all the others of a small table. Squaring has lost the very small."""
    if solver.options.method != "gram" or solver.method == "lanczos":
        return measured
    others = np.minimum(solver.leading(1).values[len(measured) :], measured[-1])
    lost = (others < _SQUARED_FLOOR * measured[0]) & (solver.method == "gram")
    return np.r_[measured, np.where(lost, 0, others)]


def _by_eigenvalues(
    table: StandardisedTable, values: Array, limit: int
) -> tuple[dict[str, int], dict[str, int]]:
    """Each rule's answer, and how far it could search."""
    rank, (short, long) = table.rank(values), sorted([table.rows, table.columns])
    whole = rank < len(values) or rank == table.size
    shares = (values[:rank] / (table.A.norm or 1)) ** 2
    spectrum = Spectrum(shares, min(short, rank) if whole else short, long, whole)
    limits = dict.fromkeys(_RULES, min(limit, rank - 1))
    limits["onatski"] = min(limit, rank - ONATSKI_TAIL)
    if limits["onatski"] < min(limit, 3):
        del limits["onatski"]
    return {name: _RULES[name](spectrum, most) for name, most in limits.items()}, limits


def _validated(
    table: StandardisedTable, triplets: Triplets, options: SVDOptions, limit: int
) -> tuple[Array, int]:
    """The held-out errors, and what the other rules find once each column has the same noise."""
    options, evenly = replace(options, tol=_VALIDATION_TOL), limit

    def solve(A: Matrix, k: int) -> Triplets:
        solver = SVDSolver(A, options, REMEDY)
        leading = solver.leading(k)
        return solver.oriented(leading.A, solver.finish(leading, k))

    if few := table.A.shape[1] <= _FEW_COLUMNS:
        A = with_equal_noise(table.A, triplets, limit, solve)
        table = replace(table, A=A, rounding=np.zeros(1))
    if few and table.size >= _ENOUGH_TAIL:
        solver = SVDSolver(table.A, options, REMEDY)
        values = _singular_values(solver, solver.leading(1).values[:1])
        evenly = _median(_by_eigenvalues(table, values, limit)[0])
    return held_out_errors(table.A, limit, few, solve), evenly


def _median(by_rule: dict[str, int]) -> int:
    return sorted(by_rule.values())[len(by_rule) // 2]


def _notes_on_rules(by_rule: dict[str, int], limits: dict[str, int]) -> list[str]:
    notes = []
    if len(set(by_rule.values())) > 1:
        answers = ", ".join(f"{name} {k}" for name, k in by_rule.items())
        notes.append(f"The rules disagree on the rank: {answers}.")
    if stopped := [f"{name} ({k})" for name, k in by_rule.items() if k == limits[name]]:
        notes.append(f"These rules hit their search limit (max_k): {', '.join(stopped)}.")
    return notes


def _findings(solver: SVDSolver, error: float) -> Findings:
    return Findings(
        error=error,
        tolerance=solver.options.tol,
        method=solver.method,
        passes=solver.A.meter.passes,
        measured=f"The leading eigenvectors that the rules rest on have a residual of {error:.1e}",
        unproven="the number of factors is a statistical estimate, and is not proven",
    )
