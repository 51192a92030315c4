"""The depth-first search of `perspective`, on columns scaled so that G = Q + I."""

from typing import Any, NamedTuple

import numpy as np

from dyads._kernels.jit import kernel, step
from dyads._kernels.lanes import every
from dyads._kernels.simd import load, multiply_add, store, zeros

_WIDTH = 16
OUT, FREE, IN = range(3)
ENTERING = 24  # the most columns beyond the picks that join the active set in a round
LEAVES = 64
_LANES, _ONE = (0,) * _WIDTH, (0,)
_ROUNDS, _SWEEPS = 10, 6


@step
def _subtract(v: Any, first: int, factor: float, M: Any, row: int, width: int) -> None:
    """``v[first:][:width] -= factor * M[row:][:width]``, on flat positions."""
    like = zeros(v, _LANES, _ONE)
    for at in range(0, width, _WIDTH):
        term, total = load(M, row + at, like, None), load(v, first + at, like, None)
        store(v, first + at, multiply_add(every(-factor, like), term, total))


@step
def _descend(A: Any, g: Any, v: Any, capped: Any, n: int, picks: int) -> None:
    """Coordinate descent on ``g'Ag - 2c'g + sum(g²/z)``, where v = c - Ag, over the first n.

    A column has z = 1 if `capped` is 1, and for good if it is 2. The others share the `picks` that
    are left in proportion to |g|, and cost (sum |g|)² / picks together.
    """
    stride, shared = len(g), 0.0
    for a in range(n):
        shared += 0.0 if capped[a] else abs(g[a])
    for _ in range(_SWEEPS):
        for a in range(n):
            old, diagonal, state = g[a], A[a * stride + a], capped[a]
            pull = v[a] + diagonal * old
            size = abs(pull) / (diagonal + 1)
            if state != 2:
                picks, shared = picks + state, max(shared - (0.0 if state else abs(old)), 0.0)
                part = max(abs(pull) * picks - shared, 0.0) / (diagonal * picks + 1)
                state = part * (picks - 1) > shared
                if not state:
                    size, shared = part, shared + part
                picks, capped[a] = picks - state, state
            g[a] = size if pull > 0 else -size
            if g[a] != old:
                _subtract(v, 0, g[a] - old, A, a * stride, n)


@step
def _eliminate_picks(Q: Any, c: Any, lengths: Any, state: Any, rows: Any, rounding: float) -> float:
    """Cholesky steps on G, with rounding off its diagonal, for the columns that are in.

    Leaves the right-hand side and the diagonal in the first two rows. Returns what those columns
    take off the objective, or infinity if a pivot fails.
    """
    (p, stride), v, s, gain, done = Q.shape, rows[0], rows[1], 0.0, 2
    for j in range(p):
        v[j], s[j] = c[j], lengths[j] ** 2 * (1 - rounding)
    for i in range(p):
        if state[i] == IN:
            if not s[i] > 0:
                return np.inf
            row, scale = rows[done], 1 / np.sqrt(s[i])
            for j in range(stride):
                row[j] = Q[i, j]
            for earlier in range(2, done):
                _subtract(row, 0, rows[earlier, i], rows, earlier * stride, p)
            side = v[i] * scale
            for j in range(p):
                row[j] *= scale
                s[j] -= row[j] * row[j]
                v[j] -= row[j] * side
            gain, done = gain + side * side, done + 1
    return gain


@step
def _gradient(Q: Any, c: Any, g: Any, state: Any, v: Any, active: Any) -> int:
    """Set v = c - Qg, and list the active columns. Returns their number."""
    (p, stride), n = Q.shape, 0
    for j in range(p):
        v[j] = c[j]
    for j in range(p):
        if g[j] != 0 or state[j] == IN:
            _subtract(v, 0, g[j], Q, j * stride, p)
            active[n], n = j, n + 1
    return n


@step
def _rank(s: Any, state: Any, most: int, squares: Any, leaders: Any) -> int:
    """List the free columns with the largest s, in order. Returns their number."""
    ranked, least = 0, -1.0
    for j in range(len(state)):
        if s[j] > least and state[j] == FREE:
            at = min(ranked, most - 1)
            ranked = at + 1
            while at and squares[at - 1] < s[j]:
                squares[at], leaders[at] = squares[at - 1], leaders[at - 1]
                at -= 1
            squares[at], leaders[at] = s[j], j
            least = squares[ranked - 1] if ranked == most else -1.0
    return ranked


@step
def _cap(g: Any, state: Any, active: Any, capped: Any, n: int, picks: int) -> Any:
    """Give z = 1 to the active columns above the common level, until none is above it.

    Returns the picks that the others share, that level, and sum(g²/z).
    """
    shared = penalty = 0.0
    for a in range(n):
        size, capped[a] = abs(g[active[a]]), 2 * (state[active[a]] == IN)
        shared, penalty = (shared, penalty + size * size) if capped[a] else (shared + size, penalty)
    a = 0
    while a < n:
        size = abs(g[active[a]])
        if not capped[a] and picks > 1 and size * picks > shared:
            capped[a], picks, shared, a = 1, picks - 1, shared - size, -1
            penalty += size * size
        a += 1
    return picks, shared / picks, penalty + shared * shared / picks


class PerspectiveTask(NamedTuple):
    picks: int
    budget: int
    total: float  # y'y
    cutoff: float
    rounding: float


class PerspectiveStack(NamedTuple):
    """A row for each level. Level i + 1 has taken ``branches[i]``, and level i goes on without."""

    status: Any  # OUT, FREE or IN, for each column
    points: Any  # g
    bounds: Any
    branches: Any


class PerspectiveWorkspace(NamedTuple):
    A: Any  # Q on the active columns
    rows: Any  # as long as those of Q
    small: Any  # three rows as long as those of A
    places: Any  # likewise, of integers


@kernel
def explore(
    Q: Any, c: Any, lengths: Any, task: Any, stack: Any, space: Any, leaves: Any, leaf_bounds: Any
) -> tuple[int, int]:
    """Search below the node in the first row of the stack.

    Returns the number of leaves, each the branches and one more column, and of levels still open.
    """
    picks, budget, total, cutoff, rounding = task
    status, points, bounds, branches = stack
    A, rows, small, places = space
    v, s, active, leaders, capped = rows[0], rows[1], places[0], places[1], places[2]
    active_g, active_v, squares = small[0], small[1], small[2]
    p, room = len(Q), len(squares)
    level = found = work = 0

    while level >= 0 and work < budget and found < LEAVES:
        state, g, left = status[level], points[level], picks - level
        if bounds[level] >= cutoff:
            level -= 1
            continue
        if left == 1:  # try every last pick
            rest = total * (1 - rounding) - _eliminate_picks(Q, c, lengths, state, rows, rounding)
            for j in range(p):
                if state[j] == FREE and not (s[j] > 0 and v[j] * v[j] < (rest - cutoff) * s[j]):
                    for i in range(level):
                        leaves[found, i] = branches[i]
                    leaves[found, level] = j
                    lower = rest - v[j] * v[j] / s[j] if s[j] > 0 else 0.0
                    leaf_bounds[found], found = lower if lower > 0 else 0.0, found + 1
            work += (len(rows) + 9) * len(rows) * p // 10
            level -= 1
            continue

        ranked, dual = 0, 0.0
        for attempt in range(_ROUNDS):
            # The dual is total - g'Qg less the squares of v on the picks that make it least.
            n, size = _gradient(Q, c, g, state, v, active), np.sqrt(total)
            for a in range(n):
                size += lengths[active[a]] * abs(g[active[a]])
            for j in range(p):
                s[j] = (abs(v[j]) + rounding * size * lengths[j]) ** 2
            dual, primal = total - rounding * size * size, total
            for a in range(n):
                j = active[a]
                dual -= g[j] * (c[j] - v[j]) + (s[j] if state[j] == IN else 0.0)
                primal -= g[j] * (c[j] + v[j])
            ranked = _rank(s, state, left + ENTERING, squares, leaders)
            for at in range(min(left, ranked)):
                dual -= squares[at]
            work += (n + 40) * p // 6
            bounds[level] = np.inf if ranked < left else max(bounds[level], dual)
            if bounds[level] >= cutoff:
                break
            # Once the primal shows that the node cannot be closed, a rough solution will do.
            share, threshold, penalty = _cap(g, state, active, capped, n, left)
            enough = attempt > 0 and primal + penalty - dual < 0.5 * (cutoff - dual)
            # A column is out if the bound with it in place of the last pick is high enough.
            needed = dual + squares[left - 1] - cutoff
            for j in range(p):
                if s[j] <= needed and state[j] == FREE:
                    state[j], g[j] = OUT, 0.0
            if enough:
                break

            # Improve g on the active columns that are left, and on those that most want to join.
            kept = 0
            for a in range(n):
                if state[active[a]] != OUT:
                    active[kept], capped[kept], kept = active[a], capped[a], kept + 1
                else:
                    share += capped[a]
            for at in range(ranked):
                j = leaders[at]
                if g[j] == 0 and state[j] == FREE and abs(v[j]) > threshold and kept + left < room:
                    active[kept], capped[kept], kept = j, 0, kept + 1
            for a in range(kept):
                active_g[a], active_v[a], Q_row = g[active[a]], v[active[a]], Q[active[a]]
                for b in range(kept):
                    A[a * room + b] = Q_row[active[b]]
            _descend(A, active_g, active_v, capped, kept, share)
            for a in range(kept):
                g[active[a]] = active_g[a]
            work += kept * (kept + 30 * _SWEEPS)
        if bounds[level] >= cutoff:
            level -= 1
            continue

        # Branch on the free column with the largest coefficient.
        best, largest = leaders[0], 0.0
        for j in range(p):
            if abs(g[j]) > largest and state[j] == FREE:
                best, largest = j, abs(g[j])
        for j in range(p):
            status[level + 1, j], points[level + 1, j] = state[j], g[j]
        status[level + 1, best], state[best], g[best] = IN, OUT, 0.0
        branches[level], bounds[level + 1] = best, bounds[level]
        # Without that column, the first one outside the picks takes its place in the dual.
        without = dual + max(s[best] - squares[left], 0.0) if ranked > left else np.inf
        bounds[level] = max(bounds[level], without)
        level += 1
    return found, level + 1
