"""The depth-first search of `perspective`, on columns scaled so that G = Q + I."""

from typing import Any

import numpy as np

from dyads._kernels.jit import kernel, step
from dyads._kernels.lanes import every
from dyads._kernels.simd import load, multiply_add, store, zeros

LANES = 16
OUT, FREE, IN = range(3)
ENTERING = 24  # the most columns beyond the picks that join the active set in a round
LEAVES = 64
_LANES, _ONE = (0,) * LANES, (0,)
_ROUNDS, _SWEEPS = 10, 6


@step
def _subtract(v: Any, first: int, factor: float, M: Any, row: int, width: int) -> None:
    """``v[first:][:width] -= factor * M[row:][:width]``, on flat positions."""
    like = zeros(v, _LANES, _ONE)
    for at in range(0, width, LANES):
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


@kernel
def explore(
    Q: Any,
    c: Any,
    lengths: Any,
    counts: Any,
    figures: Any,
    status: Any,
    points: Any,
    bounds: Any,
    branches: Any,
    A: Any,
    rows: Any,
    small: Any,
    places: Any,
    leaves: Any,
    leaf_bounds: Any,
) -> tuple[int, int]:
    """Search below the node in the first rows of `status` and `points`, with `bounds[0]`.

    Level i + 1 has taken the column ``branches[i]``, and level i goes on without it. Returns the
    number of leaves, each the branches and one more column, and the number of levels still open.
    """
    stride, room = Q.shape[1], small.shape[1]
    p, picks, budget = counts
    total, cutoff, rounding = figures
    v, s, active, leaders, capped = rows[0], rows[1], places[0], places[1], places[2]
    active_g, active_v, squares = small[0], small[1], small[2]
    level = found = work = 0

    while level >= 0 and work < budget and found < LEAVES:
        state, g, left = status[level], points[level], picks - level
        if bounds[level] >= cutoff:
            level -= 1
            continue
        if left == 1:  # every last pick, by Cholesky steps on G with rounding off its diagonal
            rest, done, sound = total * (1 - rounding), 0, True
            for j in range(p):
                v[j], s[j] = c[j], lengths[j] ** 2 * (1 - rounding)
            for i in range(p):
                if state[i] == IN:
                    row, sound = rows[2 + done], sound and s[i] > 0
                    for j in range(stride):
                        row[j] = Q[i, j]
                    for earlier in range(2, 2 + done):
                        _subtract(row, 0, rows[earlier, i], rows, earlier * stride, p)
                    scale = 1 / np.sqrt(s[i])
                    side = v[i] * scale
                    for j in range(p):
                        row[j] *= scale
                        s[j] -= row[j] * row[j]
                        v[j] -= row[j] * side
                    rest, done = rest - side * side, done + 1
            for j in range(p):
                trusted = sound and s[j] > 0
                if state[j] == FREE and not (trusted and v[j] * v[j] < (rest - cutoff) * s[j]):
                    for i in range(level):
                        leaves[found, i] = branches[i]
                    leaves[found, level] = j
                    leaf_bounds[found] = rest - v[j] * v[j] / s[j] if trusted else 0.0
                    found += 1
            work += (done + 12) * done * p // 10
            level -= 1
            continue

        ranked, dual, threshold = 0, 0.0, 0.0
        for attempt in range(_ROUNDS):
            n, size = 0, np.sqrt(total)
            for j in range(p):
                v[j] = c[j]
            for j in range(p):
                if g[j] != 0 or state[j] == IN:
                    _subtract(v, 0, g[j], Q, j * stride, p)
                    active[n], n, size = j, n + 1, size + lengths[j] * abs(g[j])
            # The dual is total - g'Qg less the squares of v on the picks that make it least.
            dual, primal, shared = total - rounding * size * size, total, 0.0
            for a in range(n):
                j = active[a]
                dual -= g[j] * (c[j] - v[j])
                primal -= g[j] * (c[j] + v[j])
                if state[j] == IN:
                    dual -= (abs(v[j]) + rounding * size * lengths[j]) ** 2
                    primal += g[j] * g[j]
                else:
                    shared += abs(g[j])
            ranked, least = 0, -1.0
            for j in range(p):
                s[j] = (abs(v[j]) + rounding * size * lengths[j]) ** 2
            for j in range(p):
                if s[j] > least and state[j] == FREE:
                    at = min(ranked, left + ENTERING - 1)
                    ranked = at + 1
                    while at and squares[at - 1] < s[j]:
                        squares[at], leaders[at] = squares[at - 1], leaders[at - 1]
                        at -= 1
                    squares[at], leaders[at] = s[j], j
                    least = squares[ranked - 1] if ranked == left + ENTERING else -1.0
            for at in range(min(left, ranked)):
                dual -= squares[at]
            work += (n + 40) * p // 6
            bounds[level] = np.inf if ranked < left else max(bounds[level], dual)
            if bounds[level] >= cutoff:
                break
            # A column is out if the bound with it in place of the last pick is high enough.
            needed = dual + squares[left - 1] - cutoff
            for j in range(p):
                if s[j] <= needed and state[j] == FREE:
                    state[j], g[j] = OUT, 0.0

            share = left  # cap the columns that are above the common level, until none is
            for a in range(n):
                capped[a] = 2 * (state[active[a]] == IN)
            a = 0
            while a < n:
                size = abs(g[active[a]])
                if not capped[a] and share > 1 and size * share > shared:
                    capped[a], share, shared, a = 1, share - 1, shared - size, -1
                    primal += size * size
                a += 1
            primal, threshold = primal + shared * shared / share, shared / share
            # Once the primal shows that the node cannot be closed, a rough solution will do.
            if attempt and primal - dual < 0.5 * (cutoff - dual):
                break

            known = n
            for at in range(ranked):
                j = leaders[at]
                if g[j] == 0 and state[j] == FREE and abs(v[j]) > threshold and n + left < room:
                    active[n], capped[n], n = j, 0, n + 1
            kept = 0
            for a in range(n):
                j = active[a]
                if a >= known or state[j] != OUT:
                    active[kept], capped[kept], active_g[kept] = j, capped[a], g[j]
                    active_v[kept], kept = v[j], kept + 1
            for a in range(kept):
                line = Q[active[a]]
                for b in range(kept):
                    A[a * room + b] = line[active[b]]
            _descend(A, active_g, active_v, capped, kept, share)
            for a in range(kept):
                g[active[a]] = active_g[a]
            work += kept * (kept + 30 * _SWEEPS)
        if bounds[level] >= cutoff:
            level -= 1
            continue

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
