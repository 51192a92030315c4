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

from typing import Any, NamedTuple

import numpy as np

from dyads._kernels.jit import kernel, step
from dyads._kernels.lanes import bit_count, divide, every, highest_bit, larger, not_below, peak
from dyads._kernels.simd import add, load, multiply, multiply_add, splat, store, subtract, zeros

LANES = 16
S, T, D, B, COST, ROWS = range(6)
TINY = 1e-200  # added to B², so that a column that is still free has a positive cost
LEAVES, UNSOUND = 64, 16  # this many end a slice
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
    if gain <= TINY:
        return True
    for at in range(here, here + width, LANES):
        t, s = load(state, at + stride, like, None), load(state, at, like, None)
        bits |= not_below(multiply(t, t), multiply(s, every(gain, like)))
    return bits != 0


@step
def _note(table: Any, row: int, path: Any, level: int, first: int, second: int) -> None:
    table[row, 0], table[row, 1], table[row, 2] = level, first, second
    for i in range(level):
        table[row, 3 + i] = path[i]


@step
def _note_costs(row: Any, state: Any, costs: int, width: int, base: float) -> None:
    """What gives an open node its candidates and its bounds."""
    for c in range(len(row) - 1):
        row[c] = state[costs + c] if c < width else 0.0
    row[len(row) - 1] = base


@step
def _last_pick(state: Any, at: int, stride: int, objective: float) -> float:
    """A lower bound on the objective with one more column; infinite for a used column."""
    s, t = state[at], state[at + stride]
    lower = objective - t * t / s if s > 0 else 0.0
    return np.inf if s == np.inf else lower if lower > 0 else 0.0


@step
def _is_closed(state: Any, costs: int, width: int, spare: float, picks: int) -> bool:
    """Whether more columns cost `spare` to drop than may still be taken."""
    return spare <= 0 or _count_from(state, costs, width, spare) > picks


@step
def _inherit(state: Any, here: int, stride: int, width: int, first: int, last: int) -> None:
    """Give the next level the rows of H, with the term in columns first to last used."""
    below, like = here + ROWS * stride, zeros(state, _LANES, _ONE)
    for row in range(D, ROWS):
        for at in range(row * stride, row * stride + width, LANES):
            store(state, below + at, load(state, here + at, like, None))
    for c in range(first, last + 1):
        state[below + D * stride + c] = np.inf
    state[below + COST * stride + last] = 0


@step
def _update_costs(
    state: Any, here: int, stride: int, width: int, firsts: Any, grouped: int
) -> None:
    like, costs = zeros(state, _LANES, _ONE), here + COST * stride
    for at in range(here, here + width, LANES):
        b, d = load(state, at + B * stride, like, None), load(state, at + D * stride, like, None)
        store(state, at + COST * stride, divide(add(multiply(b, b), every(TINY, like)), d))
    for c in range(costs + 1, costs + width * grouped):
        if firsts[c - costs] < c - costs:
            state[c], state[c - 1] = max(state[c], state[c - 1]), 0


class DeletionTask(NamedTuple):
    script: Any  # the way from the matrices' own node to this one: j takes a term, ~j drops it
    # For each level, its cutoff and the largest of those from there on. Under a charge, two such
    # rows follow for each column that is taken beyond one a term.
    cutoffs: Any
    low: int  # the levels that are open
    high: int
    terms: int
    grouped: int
    budget: int
    objective: float  # without any pick
    base: float  # with every column
    least_pivot: float  # a pivot, or a share of the objective, below which G has lost its digits


class DeletionWorkspace(NamedTuple):
    state: Any
    G_rows: Any  # one for each column taken
    H_rows: Any  # one for each column dropped
    frames: Any  # the integers to restore on return to a level
    sums: Any  # likewise the objective and the base
    path: Any  # the term taken at each level


class DeletionOutput(NamedTuple):
    """A row of `leaves` or `nodes` is a level, two numbers, and the path to that level."""

    leaves: Any  # the first number is one more column, or -1
    leaf_bounds: Any
    nodes: Any  # the numbers are low and high; a negative high asks for new matrices
    node_costs: Any


@kernel
def explore(G: Any, H: Any, firsts: Any, task: Any, space: Any, output: Any) -> tuple[int, int]:
    """Follow the script, then search below that node. H is empty if there is no bound.

    Returns how many leaves and open nodes were written, or -1 if G cannot follow the script.
    """
    script, cutoffs, low, high, alive, grouped, budget, objective, base, least_pivot = task
    state, G_rows, H_rows, frames, sums, path = space
    leaves, leaf_bounds, nodes, node_costs = output
    (width, stride), bounded, least_objective = G.shape, len(H) > 0, least_pivot * objective
    level = picks = drops = found = opened = unsound = work = done = top = setup = 0
    j, stopping, entered = 0, False, True

    while True:
        # Choose a term j, and whether to take it or drop it.
        here = level * ROWS * stride
        costs = here + COST * stride
        scripted, taking, row = done < len(script), True, min(2 * (picks - level), len(cutoffs) - 2)
        if scripted:
            taking, j = script[done] >= 0, max(script[done], ~script[done])
            done += 1
            top, setup = level + taking, work
        else:
            if entered and low <= level + 1 - grouped:  # the last pick needs no branching
                low, cutoff = level + 2 - grouped, cutoffs[row, level + 1 - grouped]
                if grouped and objective < cutoff:
                    _note(leaves, found, path, level, -1, 0)
                    leaf_bounds[found], found = objective, found + 1
                elif not grouped and _any_gains(state, here, stride, width, objective - cutoff):
                    for c in range(width):
                        lower = _last_pick(state, here + c, stride, objective)
                        if lower < cutoff:
                            _note(leaves, found, path, level, c, 0)
                            leaf_bounds[found], found = lower, found + 1
                stopping |= found >= LEAVES
            high = min(high, level + alive)
            for end in range(2 * bounded):  # close sizes from the top, then from the bottom
                while low <= high:
                    size = low if end else high
                    if not _is_closed(state, costs, width, cutoffs[row, size] - base, size - level):
                        break
                    low, high = low + end, high - 1 + end
            if low <= high and stopping:
                _note(nodes, opened, path, level, low, high)
                _note_costs(node_costs[opened], state, costs, width, base)
                opened += 1
            if low <= high and not stopping:
                while state[costs + width - 1] == 0:
                    width -= 1
                j = _costliest(state, costs, width) if bounded else width - 1
            elif level == top:
                return found, opened
            else:  # go back, to drop the term that was taken last
                level -= 1
                here, costs = here - ROWS * stride, costs - ROWS * stride
                j, frame, taking = path[level], frames[level], False
                low, high, width, alive = frame[0], frame[1], frame[2], frame[3]
                picks, drops, objective, base = frame[4], frame[5], sums[level, 0], sums[level, 1]
                row = min(2 * (picks - level), len(cutoffs) - 2)
                # Stop only after a large subtree, so that no small one comes back as a node.
                stopping |= work - setup > budget and work - frame[6] > budget >> 5
        entered = scripted

        # Take it and go down a level, unless nothing there needs a visit.
        if taking:
            below, taken, rest, sound = here + ROWS * stride, picks, objective, True
            for c in range(firsts[j], j + 1):
                source = here if taken == picks else below
                sound &= state[source + c] > least_pivot
                rest -= _eliminate(G, G_rows, taken, c, state, source, below, width)
                state[below + c] = np.inf
                taken += 1
            path[level] = j
            work += 20 + (picks + 8) * width // 20
            if not (sound and rest > least_objective):
                if scripted:
                    return -1, 0
                _note(nodes, opened, path, level + 1, low, -high)
                _note_costs(node_costs[opened], state, costs, width, base)
                node_costs[opened, j] = 0
                opened, unsound = opened + 1, unsound + 1
                stopping |= unsound >= UNSOUND
            elif (
                scripted
                or grouped
                or high > level + 2
                or _any_gains(state, below, stride, width, rest - cutoffs[row, high])
            ):
                frame = frames[level]
                frame[0], frame[1], frame[2], frame[3] = low, high, width, alive
                frame[4], frame[5], frame[6] = picks, drops, work
                sums[level, 0], sums[level, 1] = objective, base
                _inherit(state, here, stride, width, firsts[j], j)
                level, picks, objective, alive, entered = level + 1, taken, rest, alive - 1, True
                continue

        # Drop it, unless its cost alone closes the level.
        alive -= 1
        if not scripted and base + state[costs + j] >= cutoffs[row + 1, low]:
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
            _update_costs(state, here, stride, width, firsts, grouped)
