"""Formulas on rows that are not in memory, and the programs that evaluate them chunk by chunk.

A formula treats each row on its own, so any chunk of rows can be worked out where it lies. Only
totals over the rows come back.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

Function = Callable[..., Any]  # takes an array namespace, then a value for each operand


@dataclass(eq=False)
class Node:
    """``function(xp, *operands)``, or else a leaf. Operands that are not nodes serve every row."""

    like: Any  # one row, for its shape and type; None for what is not a dense array
    function: Function | None = None
    operands: tuple[Any, ...] = ()
    held: Any = None  # a leaf's values, in whatever form its place holds them
    is_data: bool = False  # reading this leaf is a pass
    remember: bool = False  # the next program to evaluate this node should leave it as a leaf

    def __post_init__(self) -> None:
        # A formula may be evaluated long after its maker has reused an array.
        self.operands = tuple(
            np.array(x) if isinstance(x, np.ndarray) else x for x in self.operands
        )

    def become(self, held: Any) -> None:
        self.function, self.operands, self.held, self.remember = None, (), held, False

    @property
    def reads_data(self) -> bool:
        return self.is_data or any(x.reads_data for x in self.operands if isinstance(x, Node))


SPAN = Node(None)  # evaluates to the range of the rows' numbers


def same(a: Any, b: Any) -> bool:
    """Whether two formulas are certain to have the same values."""
    if a is b or (isinstance(a, float | str) and isinstance(b, float | str) and a == b):
        return True
    if not (isinstance(a, Node) and isinstance(b, Node) and a.function):
        return False
    return a.function == b.function and all(map(same, a.operands, b.operands))


def added(xp: Any, a: Any, b: Any) -> Any:
    """The sum of two totals, which may be tuples of them. Lists are joined."""
    if isinstance(a, tuple):
        return tuple(added(xp, x, y) for x, y in zip(a, b, strict=True))
    return a + b


class _Slot(NamedTuple):
    number: int


class Program(NamedTuple):
    """Steps that fill slots. The first slots hold the span and the leaves' values."""

    steps: tuple[tuple[Function, tuple[Any, ...]], ...]
    kept: tuple[int, ...]  # the slots with a row for each row, which the place stores
    total: int | None  # the slot that is merged over the chunks
    merge: Function
    width: int  # the most dense cells that a step makes for one row

    def __call__(
        self, xp: Any, cells: int, span: range, values: Sequence[Any]
    ) -> tuple[list[Any], Any]:
        """The kept arrays and the total of one chunk, in pieces of about `cells` dense cells."""
        count = min(-(-len(span) * self.width // cells), len(span))
        if count <= 1:
            return self._evaluate(xp, [span, *values])
        pieces, total = [], None
        for i in range(count):
            rows = slice(len(span) * i // count, len(span) * (i + 1) // count)
            kept, part = self._evaluate(xp, [x[rows] for x in (span, *values)])
            pieces.append(kept)
            total = self.merged(xp, total, part)
        return [xp.concat(parts) for parts in zip(*pieces, strict=True)], total

    def merged(self, xp: Any, total: Any, part: Any) -> Any:
        with np.errstate(all="ignore"):
            return part if total is None else self.merge(xp, total, part)

    def _evaluate(self, xp: Any, slots: list[Any]) -> tuple[list[Any], Any]:
        with np.errstate(all="ignore"):  # the first scan looks for overflow and NaN in its sums
            for function, operands in self.steps:
                given = (slots[x.number] if isinstance(x, _Slot) else x for x in operands)
                slots.append(function(xp, *given))
        return [slots[i] for i in self.kept], None if self.total is None else slots[self.total]


class Job:
    """A program, with the leaves that it starts from and the nodes that it can leave behind."""

    def __init__(
        self,
        kept: Sequence[Node],
        total: Node | None = None,
        merge: Function = added,
        remembers: Callable[[Node], bool] = lambda node: False,
    ) -> None:
        nodes: dict[Node, None] = {}
        for output in (*kept, total):
            _visit(output, nodes)
        self.leaves = [node for node in nodes if node.function is None]
        self.kept = [*kept, *(n for n in nodes if n.remember and n not in kept and remembers(n))]
        self.reads_data = any(node.is_data for node in nodes)
        steps = [node for node in nodes if node.function is not None]
        numbers = {node: i for i, node in enumerate([SPAN, *self.leaves, *steps])}

        def slotted(x: Any) -> Any:
            return _Slot(numbers[x]) if isinstance(x, Node) else x

        self.program = Program(
            steps=tuple((n.function, (*map(slotted, n.operands),)) for n in steps if n.function),
            kept=tuple(numbers[node] for node in self.kept),
            total=None if total is None else numbers[total],
            merge=merge,
            width=max((node.like.size for node in steps if node.like is not None), default=0),
        )


def _visit(node: Any, seen: dict[Node, None]) -> None:
    """Add the node to `seen`, after everything that it needs."""
    if isinstance(node, Node) and node not in seen and node is not SPAN:
        for operand in node.operands:
            _visit(operand, seen)
        seen[node] = None


class Place(Protocol):
    """Where rows lie and are worked on: on a disk, on a cluster or on a device."""

    library: str | None  # the one whose arrays `hold` takes beside NumPy's

    def merge_depth(self, rows: int) -> float:
        """The additions that merging totals adds. In an order that a library chooses, their
        errors grow like a random walk (Higham and Mary, 2019)."""
        return math.sqrt(rows)

    def hold(self, values: Any) -> Any:
        """A leaf's form of an array with a row for each row."""

    def settle(self, node: Node, rows: int) -> Node:
        """A new node, or a leaf in its place where working it out at once is better."""

    def total(self, node: Node, merge: Function, rows: int) -> Any:
        """The node's values on all chunks, merged, in NumPy arrays."""

    def deliver(self, nodes: Sequence[Node], rows: int) -> list[Any]:
        """The nodes as the user gets them."""

    def native(self, values: Any) -> Any:
        """A small NumPy array as the user gets it."""
