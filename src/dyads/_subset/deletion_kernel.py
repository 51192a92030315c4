"""The depth-first search of `deletion`.

Taking a column is one step of Cholesky's method on the Gram matrix G, and dropping one is the same
step on its inverse H. Neither matrix is ever updated: a step builds the one row that it needs from
the rows of the steps before it, and updates only the diagonal and the right-hand side.

A level is a count of picks. Each has five rows in `state`:

    S, T    the diagonal and right-hand side of G after the picks; S is infinite for a used column
    D, B    those of H after the drops; D is infinite for a used column
    COST    B² / D, which is what dropping the column costs; zero for a used column

A group keeps its largest cost in its last column, and zero in the others.
"""

from typing import Any

import numpy as np

from dyads._kernels.jit import kernel, step
from dyads._kernels.lanes import bit_count, divide, every, highest_bit, larger, not_below, peak
from dyads._kernels.simd import add, load, multiply, multiply_add, splat, store, subtract, zeros

LANES = 16
S, T, D, B, COST, ROWS = range(6)
TINY = 1e-200  # added to B², so that a column that is still free has a positive cost
LEAVES, DOUBTS = 64, 16  # this many end a slice
_LANES, _ONE = (0,) * LANES, (0,)


@step
def _eliminate(
    M: Any, rows: Any, done: int, j: int, state: Any, source: int, target: int, width: int
) -> float:
    """Pivot on column j, from the two rows of `state` at `source` to those at `target`.

    Returns the square of the pivot's right-hand side over its diagonal.
    """
    stride, like = M.shape[1], zeros(M, _LANES, _ONE)
    scale = 1 / np.sqrt(state[source + j])
    side = state[source + stride + j] * scale
    for at in range(0, width, LANES):
        known, position = like, 0
        for _ in range(done):
            earlier = load(rows, position + at, like, None)
            known = multiply_add(splat(rows, position + j, like), earlier, known)
            position += stride
        row = multiply(subtract(load(M, j * stride + at, like, None), known), every(scale, like))
        store(rows, position + at, row)
        minus, right = subtract(like, row), load(state, source + stride + at, like, None)
        store(state, target + at, multiply_add(minus, row, load(state, source + at, like, None)))
        store(state, target + stride + at, multiply_add(minus, every(side, like), right))
    return side * side


@step
def _count_from(state: Any, costs: int, width: int, least: float) -> int:
    like, count = zeros(state, _LANES, _ONE), 0
    for at in range(costs, costs + width, LANES):
        count += bit_count(not_below(load(state, at, like, None), every(least, like)))
    return count


@step
def _costliest(state: Any, costs: int, width: int) -> int:
    """The last of the columns that cost most."""
    like = most = zeros(state, _LANES, _ONE)
    for at in range(costs, costs + width, LANES):
        most = larger(load(state, at, like, None), most)
    most, j = every(peak(most), like), 0
    for at in range(0, width, LANES):
        bits = not_below(load(state, costs + at, like, None), most)
        j = at + highest_bit(bits) if bits else j
    return j


@step
def _any_gains(state: Any, here: int, stride: int, width: int, gain: float) -> bool:
    """Whether one more column may gain this much: T² >= gain S, which holds too if S <= 0."""
    like, bits = zeros(state, _LANES, _ONE), 0
    for at in range(here, here + width, LANES):
        t, s = load(state, at + stride, like, None), load(state, at, like, None)
        bits |= not_below(multiply(t, t), multiply(s, every(gain, like)))
    return bits != 0 or gain <= TINY


@step
def _note(table: Any, row: int, path: Any, level: int, first: int, second: int) -> None:
    table[row, 0], table[row, 1], table[row, 2] = level, first, second
    for i in range(level):
        table[row, 3 + i] = path[i]


@kernel
def explore(
    G: Any,
    H: Any,
    firsts: Any,
    script: Any,
    cutoffs: Any,
    counts: Any,
    figures: Any,
    state: Any,
    G_rows: Any,
    H_rows: Any,
    frames: Any,
    sums: Any,
    path: Any,
    leaves: Any,
    leaf_bounds: Any,
    nodes: Any,
    node_costs: Any,
) -> tuple[int, int]:
    """Follow `script` (j takes a unit, ~j drops it), then search below that node.

    `cutoffs` has, for each level, its cutoff and the largest of those from there on. Returns the
    numbers of leaves and of open nodes that were written, or -1 if G cannot follow the script.
    """
    stride, like = G.shape[1], zeros(G, _LANES, _ONE)
    low, high, width, alive, grouped, budget = counts
    objective, base, shaky, least_objective = figures
    bounded = len(H) > 0
    level = picks = drops = found = opened = doubts = work = done = top = setup = 0
    j, stopping, entered = 0, False, True

    while True:
        here = level * ROWS * stride
        costs = here + COST * stride
        scripted, taking = done < len(script), True
        if scripted:
            taking, j = script[done] >= 0, max(script[done], ~script[done])
            done += 1
            top, setup = level + taking, work
        else:
            if entered and low <= level + 1 - grouped:  # the last pick needs no branching
                low, cutoff = level + 2 - grouped, cutoffs[0, level + 1 - grouped]
                gain = max(objective - cutoff, TINY)
                if grouped and objective < cutoff:
                    _note(leaves, found, path, level, -1, 0)
                    leaf_bounds[found] = objective
                    found += 1
                elif not grouped and _any_gains(state, here, stride, width, gain):
                    for c in range(width):
                        s, t = state[here + c], state[here + stride + c]
                        lower = objective - t * t / s if s > 0 else 0.0
                        if s != np.inf and not lower >= cutoff:
                            _note(leaves, found, path, level, c, 0)
                            leaf_bounds[found] = lower if lower > 0 else 0.0
                            found += 1
                stopping |= found >= LEAVES
            # A size is closed when more columns are too costly to drop than may still be taken.
            high = min(high, level + alive)
            for end in range(2 * bounded):
                while low <= high:
                    size = low if end else high
                    spare = cutoffs[0, size] - base
                    if spare > 0 and _count_from(state, costs, width, spare) <= size - level:
                        break
                    low, high = low + end, high - 1 + end
            if low <= high and stopping:
                _note(nodes, opened, path, level, low, high)
                for c in range(stride):
                    node_costs[opened, c] = state[costs + c] if c < width else 0.0
                node_costs[opened, stride] = base
                opened += 1
            if low <= high and not stopping:
                while state[costs + width - 1] == 0:
                    width -= 1
                j = _costliest(state, costs, width) if bounded else width - 1
            elif level == top:
                return found, opened
            else:
                level -= 1
                here, costs = here - ROWS * stride, costs - ROWS * stride
                j, frame, taking = path[level], frames[level], False
                low, high, width, alive = frame[0], frame[1], frame[2], frame[3]
                picks, drops, objective, base = frame[4], frame[5], sums[level, 0], sums[level, 1]
                # Stop only after a large subtree, so that no small one comes back as a node.
                stopping |= work - setup > budget and work - frame[6] > budget >> 5
        entered = scripted

        if taking:
            below, taken, rest, sound = here + ROWS * stride, picks, objective, True
            for c in range(firsts[j], j + 1):
                source = here if taken == picks else below
                sound &= state[source + c] > shaky
                rest -= _eliminate(G, G_rows, taken, c, state, source, below, width)
                state[below + c] = np.inf
                taken += 1
            path[level] = j
            work += 20 + (picks + 8) * width // 20
            if not (sound and rest > least_objective):  # G has lost its digits: start it afresh
                if scripted:
                    return -1, 0
                _note(nodes, opened, path, level + 1, low, -high)
                for c in range(stride):
                    node_costs[opened, c] = state[costs + c] if c < width and c != j else 0.0
                node_costs[opened, stride] = base
                opened, doubts = opened + 1, doubts + 1
                stopping |= doubts >= DOUBTS
            elif (
                scripted
                or grouped
                or high > level + 2
                or _any_gains(state, below, stride, width, max(rest - cutoffs[0, high], TINY))
            ):
                frame = frames[level]
                frame[0], frame[1], frame[2], frame[3] = low, high, width, alive
                frame[4], frame[5], frame[6] = picks, drops, work
                sums[level, 0], sums[level, 1] = objective, base
                for row in range(D, ROWS):
                    for at in range(row * stride, row * stride + width, LANES):
                        store(state, below + at, load(state, here + at, like, None))
                for c in range(firsts[j], j + 1):
                    state[below + D * stride + c] = np.inf
                state[below + COST * stride + j] = 0
                level, picks, objective, alive, entered = level + 1, taken, rest, alive - 1, True
                continue

        alive -= 1
        if not scripted and base + state[costs + j] >= cutoffs[1, low]:
            high = -1
            continue
        state[costs + j], back = 0, here + D * stride
        for c in range(firsts[j], j + 1):
            state[here + c] = np.inf
            if bounded:
                base += _eliminate(H, H_rows, drops, c, state, back, back, width)
                state[back + c] = np.inf
                drops += 1
        if bounded:
            work += 30 + (drops + 16) * width // 20
            for at in range(back, back + width, LANES):
                b = load(state, at + stride, like, None)
                square = add(multiply(b, b), every(TINY, like))
                store(state, at + 2 * stride, divide(square, load(state, at, like, None)))
            for c in range(costs + 1, costs + width * grouped):
                if firsts[c - costs] < c - costs:
                    state[c], state[c - 1] = max(state[c], state[c - 1]), 0
