"""Putting the rules for the rank to a table, and weighing their answers.

The eigenvalue rules cost nothing beside the components themselves. Each further check is made only
where it could change the answer.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dyads._base.arrays import Array
from dyads._matrices.matrix import Matrix
from dyads._rank.parallel import raised
from dyads._rank.rules import (
    ONATSKI_TAIL,
    Spectrum,
    bai_ng,
    eigenvalue_ratio,
    gavish_donoho,
    onatski,
)
from dyads._rank.table import WIDE_GAP, StandardisedTable, leading_values, right_vectors
from dyads._rank.validation import (
    FOLDS,
    Evened,
    all_shared,
    evened,
    expected_errors,
    held_out_errors,
    least_error_rank,
)
from dyads._svd.solver import SVDSolver

REMEDY = "Lower max_k, or give k."
_VALIDATION, _VALIDATION_TOL, _PARALLEL = "cross_validation", 1e-2, "parallel_analysis"
_RULES = {rule.__name__: rule for rule in (bai_ng, eigenvalue_ratio, onatski, gavish_donoho)}
_FEW_COLUMNS = 500  # among more, one column's noise matters little
_ENOUGH_TAIL = 15  # with fewer eigenvalues, too few are noise for a second opinion
_ROWS_A_COLUMN = 4  # with fewer, persistent noise would pass for factors in parallel analysis
_MANY_ROWS = 1000  # from here on, the fitted errors foretell the held-out ones
_SMALL_CELLS = 1_000_000


@dataclass(frozen=True)
class Verdict:
    k: int
    by_rule: dict[str, int]  # of those that were asked
    notes: tuple[str, ...]


class Search:
    """Up to one limit."""

    def __init__(self, table: StandardisedTable, solver: SVDSolver, limit: int) -> None:
        self._table, self._solver, self.limit = table, solver, limit
        self.count = max(min(limit + ONATSKI_TAIL, table.size), 1)
        self.values, self._leading = leading_values(solver, self.count, table.size)
        self._rank, self._few = table.rank(self.values), table.A.shape[1] <= _FEW_COLUMNS
        self._reach = min(limit, -(-2 * int(table.rows) // 3))
        self.can_validate = self._rank > limit and table.rows >= 2 * FOLDS - 1

    def verdict(self) -> Verdict:
        if (rank := self._rank) <= self.limit:
            note = f"The table's rank is exactly {rank}, so no rule was needed."
            return Verdict(rank, dict.fromkeys((*_RULES, _VALIDATION), rank), (note,))
        by_rule, limits = _by_eigenvalues(self._table, self.values, self.limit)
        if not self.can_validate:
            return Verdict(_median(by_rule), by_rule, _notes_on_rules(by_rule, limits))
        usual = min(_median(by_rule | {_VALIDATION: self.limit}), self._reach)
        clear = self._is_clear(usual)
        even = usual if clear else min(usual, self._evenly())
        k = most = self._by_parallel_analysis(even)
        # Where one rule overrules the others, a small table gets every opinion.
        small = k > even and math.prod(self._table.A.shape) <= _SMALL_CELLS
        if k and not (clear and k == even):
            if small or self._table.rows < _MANY_ROWS:
                by_rule[_VALIDATION], limits[_VALIDATION] = self.validated, self._reach
            k = min(k, by_rule[_VALIDATION] if _VALIDATION in by_rule else self._predictive(k))
        notes = []
        if k > even:
            by_rule[_PARALLEL] = k
            notes.append(f"Parallel analysis finds {k} factors above the noise, and decides.")
        elif k == even < min(usual, by_rule.get(_VALIDATION, usual)):
            notes.append(f"The columns' noise is uneven. With it evened out, the rules find {k}.")
        elif k < most:
            notes.append(f"More factors than {k} would not help to predict held-out cells.")
        return Verdict(k, by_rule, (*_notes_on_rules(by_rule, limits), *notes))

    def with_validation(self, by_rule: dict[str, int]) -> dict[str, int]:
        return by_rule | {_VALIDATION: self.validated} if self.can_validate else by_rule

    @property
    def validated(self) -> int:
        return least_error_rank(self.errors, self._table.A.shape)

    @cached_property
    def errors(self) -> Array:
        """On held-out cells."""
        A, squares = self._table.A, self._table.squares
        options = replace(self._solver.options, tol=_VALIDATION_TOL)

        def solve(A: Matrix, k: int) -> tuple[Array, Array]:
            solver = SVDSolver(A, options, REMEDY)
            leading = solver.leading(k, only=True)
            return leading.values[:k], right_vectors(solver, leading, k)

        if self._few:
            A = replace(A.with_columns_times(self._evened.factors), norm=A.norm)
            squares = self._evened.squares
        return held_out_errors(A, squares, self._reach, self._few, solve)

    @cached_property
    def _gram(self) -> Array:
        """Of a table with no more columns than rows."""
        A = self._table.A
        return A.rough_gram[0] if self._leading.rough and self._solver.method == "gram" else A.gram

    @cached_property
    def _evened(self) -> Evened:
        V, A = right_vectors(self._solver, self._leading, self._reach), self._table.A
        cells = A.to_array() if A.shape[0] < A.shape[1] else self._gram
        table = Evened(np.ones(len(V)), cells, self._table.squares, self._reach)
        return evened(table, self.values, V, A.shape)

    def _is_clear(self, k: int) -> bool:
        """Whether k factors end at a wide gap, and each is shared by the columns."""
        if not (k and self._few and self.values[k - 1] ** 2 >= WIDE_GAP * self.values[k] ** 2):
            return not k
        V, table = right_vectors(self._solver, self._leading, k), self._table
        return all_shared(self.values[:k] ** 2, V, table.squares, table.rows)

    def _evenly(self) -> int:
        """What the eigenvalue rules find once each column has the same noise."""
        if not self._few or self._table.size < _ENOUGH_TAIL:
            return self._reach
        table = replace(self._table, rounding=np.zeros(1))
        return _median(_by_eigenvalues(table, self._evened.values, self._reach)[0])

    def _by_parallel_analysis(self, k: int) -> int:
        table = self._table
        if not (self._few and table.centred and table.rows >= _ROWS_A_COLUMN * table.A.shape[1]):
            return k
        loadings = right_vectors(self._solver, self._leading, k) * self.values[:k]
        return raised(self._gram, loadings, table.squares, table.rows, self._reach)

    def _predictive(self, k: int) -> int:
        """How many of k factors cross-validation would keep."""
        if self._few:
            values, V, squares = self._evened.values, self._evened.vectors(k), self._evened.squares
        else:
            values, squares = self.values, self._table.squares
            V = right_vectors(self._solver, self._leading, k)
        errors = expected_errors(values[:k] ** 2, V, squares, self._table.rows, self._few)
        return least_error_rank(errors, self._table.A.shape)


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


def _median(by_rule: dict[str, int]) -> int:
    return sorted(by_rule.values())[len(by_rule) // 2]


def _notes_on_rules(by_rule: dict[str, int], limits: dict[str, int]) -> tuple[str, ...]:
    notes = []
    if len(set(by_rule.values())) > 1:
        answers = ", ".join(f"{name} {k}" for name, k in by_rule.items())
        notes.append(f"The rules disagree on the rank: {answers}.")
    if stopped := [f"{name} ({k})" for name, k in by_rule.items() if k == limits.get(name)]:
        notes.append(f"These rules hit their search limit (max_k): {', '.join(stopped)}.")
    return tuple(notes)
