"""Measuring triplets against the data, and saying what that shows. No solver is imported."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dyads._base.arrays import EPS, Array
from dyads._base.certificate import Findings
from dyads._linalg.factors import descending_eigh
from dyads._linalg.orthogonal import orthogonality_loss
from dyads._linalg.tall import column_distances, inner, scale_columns, times
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import NOTHING
from dyads._matrices.rows import squared_lengths

_LARGE_SIDE = 100  # from which a product costs more than the steps that replace it


@dataclass(frozen=True)
class Triplets:
    """``A V ~ U diag(s)`` and ``A^H U ~ V diag(s)``, with what was measured about them."""

    U: Array
    s: Array
    V: Array
    residual: float  # the longest column of either difference
    orthogonality_loss: float  # the largest entry of U^H U - I and V^H V - I
    AV: Array | None = None  # kept where U diag(s) matches it only to the residual
    AhU: Array | None = None  # likewise for V diag(s)

    def taken(self, chosen: Array | slice) -> "Triplets":
        """Some of them, with the figures of all."""
        U, V = self.U[:, chosen], self.V[:, chosen]
        AV, AhU = (None if X is None else X[:, chosen] for X in (self.AV, self.AhU))
        return Triplets(U, self.s[chosen], V, self.residual, self.orthogonality_loss, AV, AhU)

    def transposed(self) -> "Triplets":
        """The same dyads, as triplets of the transpose."""
        AV, AhU = (None if X is None else X.conj() for X in (self.AhU, self.AV))
        return replace(self, U=self.V.conj(), V=self.U.conj(), AV=AV, AhU=AhU)


@dataclass(frozen=True)
class Proof:
    """That nothing orthogonal to V is stretched by more than the last value and the tolerance."""

    basis: str
    failure_probability: float = 0.0


@dataclass(frozen=True)
class Perturbation:
    """What separates the measured equations from those of the returned arrays on the user's data.

    It adds at most ``absolute + relative * largest`` to a residual, and by Weyl's inequality to a
    singular value. `absolute` is in the units of the measured matrix.
    """

    absolute: float = 0.0
    relative: float = 0.0

    def share_of(self, largest: float) -> float:
        return float(self.relative + self.absolute / largest) if largest else 0.0


UNPERTURBED = Perturbation()


def underflow(A: Matrix) -> float:
    """The length that a column of A V can lose to underflow, in the user's units and type."""
    spacing = float(np.finfo(A.dtype).smallest_subnormal)
    return math.sqrt(A.shape[0]) * math.ldexp(spacing, -A.exponent)


def measure(A: Matrix, U: Array, s: Array, V: Array) -> Triplets:
    """Measure any claimed triplets, with one product on each side."""
    forward = column_distances(A.product(V), U, s)
    if len(s) == len(V) >= _LARGE_SIDE:
        return _measure_all(U, s, V, forward)
    AhU = A.adjoint_product(U)
    residual = float(np.maximum(forward, column_distances(AhU, V, s)).max())
    loss = float(np.maximum(orthogonality_loss(U), orthogonality_loss(V)))
    return Triplets(U, s, V, residual, loss, AhU=AhU)


def _measure_all(U: Array, s: Array, V: Array, forward: Array) -> Triplets:
    """A square V needs no second product. `forward` has the columns' lengths in ``D = A V - U S``.

    The other residual is ``V^-H (S (U^H U - I) - (V^H V - I) S + D^H U)``.
    """
    left, right = (np.require(inner(X, X), requirements="W") for X in (U, V))
    for G in (left, right):
        G.flat[:: len(s) + 1] -= 1
    loss = float(np.maximum(_largest_size(left), _largest_size(right)))
    left *= s[:, None]
    right *= s
    left -= right
    backward = np.sqrt(squared_lengths(left, 0).max()) + np.linalg.norm(forward) * (1 + loss)
    room = 1 - len(s) * loss  # below the least squared singular value of V
    return Triplets(U, s, V, float(backward / math.sqrt(room)) if room > 0 else math.inf, loss)


def _largest_size(G: Array) -> float:
    return float(np.abs(G).max() if G.dtype.kind == "c" else np.maximum(G.max(), -G.min()))


def from_all_right_vectors(
    A: Matrix, V: Array, clean: int, repair: Callable[[Array, Array, Array], Array]
) -> Triplets:
    """The triplets of a square V, with ``u = A v / s`` for the first `clean`.

    ``repair(those u, A V for the others, V for the others)`` may overwrite its last two arguments
    with any vectors, and returns their values. Those are then measured like any others.
    """
    U = A.product(V)
    s, rest = np.sqrt(squared_lengths(U, 0)), slice(clean, None)
    scale_columns(U[:, :clean], 1 / s[:clean])
    forward = EPS / 2 * s
    if clean < len(s):
        s[rest] = repair(U[:, :clean], U[:, rest], V[:, rest])
        forward[rest] = column_distances(A.product(V[:, rest]), U[:, rest], s[rest])
    return _in_order(_measure_all(U, s, V, forward))


def from_right_vectors(A: Matrix, V: Array, turn_above: float = math.inf) -> Triplets:
    """The triplets that V determines, ``s = |A v|`` and ``u = A v / s``, measured in one pass.

    The first equation then holds by construction. If V is wrong, that shows in the second, or in
    left vectors that are not orthogonal. When their loss is small but above `turn_above`, V is
    turned within its span, and its products with it (the Rayleigh-Ritz method).
    """
    U, AhU = A.both_products(V)
    G, turning = inner(U, U), 0.0
    s = np.sqrt(G.diagonal().real)
    inverse = 1 / np.where(s > 0, s, 1)
    G = G * inverse * inverse[:, None]
    if turn_above < (left_loss := _loss(G)) < 0.1 / len(s):
        squares, Y = descending_eigh(G * s * s[:, None])
        stretch, s = s @ np.abs(Y), np.sqrt(np.maximum(squares, EPS * squares[0]))
        U, AhU, V = times(U, Y / s, out=U), times(AhU, Y / s), times(V, Y)
        turning = (len(s) + 2) * EPS * s[0] * float(np.max(stretch / s))  # those sums' rounding
        left_loss = orthogonality_loss(U)
    else:
        scale_columns(U, inverse)
        scale_columns(AhU, inverse)
    residual = float(column_distances(AhU, V, s).max()) + turning
    loss = float(np.maximum(left_loss, orthogonality_loss(V)))
    return _in_order(Triplets(U, s, V, residual, loss, AhU=AhU))


def by_gram(A: Matrix, s: Array, V: Array) -> Triplets:
    """Real triplets measured on the Gram matrix G, before ``u = A v / s`` is formed.

    Then ``A' u - s v = G v / s - s v``, but for the rounding of G and of A v. A term of G goes
    through `depth` additions, and one of a mean that was subtracted from G through no more.
    The loss of orthogonality of those u is bounded from ``V' G V``, with room for that rounding.
    """
    (m, n), G = A.shape, A.gram
    depth = min(A.traits.gram_depth, m + 128)
    rounding = (depth + 2 * n + 16) * A.eps * A.cancellation * float(G.trace())
    AhU = G @ V / s
    residual = float(column_distances(AhU, V, s).max()) + rounding / s[-1]
    left_loss = _loss((V / s).T @ AhU) + 2 * rounding / s[-1] ** 2
    loss = float(np.maximum(left_loss, orthogonality_loss(V)))
    return Triplets(NOTHING, s, V, residual, loss, AV=NOTHING)


def with_images(triplets: Triplets, AV: Array, products: Array | None) -> Triplets:
    """Those triplets with ``U = AV / s`` left implicit. `products` is AV' AV, if that was taken."""
    s, loss = triplets.s, triplets.orthogonality_loss
    if products is not None:
        loss = float(np.maximum(_loss(products / (s * s[:, None])), orthogonality_loss(triplets.V)))
    return replace(triplets, AV=AV, orthogonality_loss=loss)


def _loss(G: Array) -> float:
    return float(np.abs(G - np.eye(len(G))).max())


def _in_order(triplets: Triplets) -> Triplets:
    """Equal values are told apart by rounding."""
    s = triplets.s
    return triplets.taken(np.argsort(-s, kind="stable")) if (s[1:] > s[:-1]).any() else triplets


def error_of_all(A: Array, U: Array, s: Array, V: Array, dtype: np.dtype[Any]) -> float:
    """`relative_error` of all the triplets of a real array of moderate size, once cast."""
    forward, backward = (A @ V - U * s).T, (A.T @ U - V * s).T
    squares = np.maximum(np.vecdot(forward, forward), np.vecdot(backward, backward))
    products = np.array([U.T @ U, V.T @ V]).reshape(2, -1)
    products[:, :: len(s) + 1] -= 1
    figure = np.maximum(math.sqrt(squares.max()) / s[0], np.abs(products).max())
    return float(figure) + 2 * EPS + 2 * float(np.finfo(dtype).eps)


def rounding_allowance(A: Matrix) -> float:
    """What the measurement itself, and storing the answer in its type, can hide.

    The cast changes each entry of u, s and v by at most eps / 2 of itself. That moves a residual
    by at most 3 eps / 2 of the largest value, and an entry of U^H U or V^H V by at most eps.
    """
    return 2 * A.eps + 2 * float(np.finfo(A.dtype).eps)


def relative_error(A: Matrix, triplets: Triplets, largest: float) -> float:
    """The certificate's figure. `largest` is the largest singular value found."""
    if largest == 0:
        nothing = not (triplets.residual or A.norm)
        return triplets.orthogonality_loss + rounding_allowance(A) if nothing else np.inf
    lost = 0.0
    if A.exponent or A.dtype.itemsize < A.working_dtype.itemsize:
        # Values near the bottom of the floating-point range lose digits on their way to the user.
        with np.errstate(all="ignore"):
            stored = A.in_user_units(triplets.s).astype(np.finfo(A.dtype).dtype)
            lost = np.abs(np.ldexp(stored.astype(float), -A.exponent) - triplets.s).max()
    figure = np.maximum((triplets.residual + lost) / largest, triplets.orthogonality_loss)
    return float(figure) + rounding_allowance(A)


def findings(
    error: float,
    tol: float,
    proof: Proof | None,
    *,
    subject: str,
    side: str = "larger",
    **more: Any,
) -> Findings:
    """`subject` names the triplets, as in "the 3 components". `more` are other fields."""
    basis = None
    if proof is not None:
        chance = proof.failure_probability
        caveat = f", which fails with probability at most {chance:.0e}" if chance else ""
        basis = f"and no {side} value was missed (by {proof.basis}{caveat})"
    return Findings(
        error=error,
        tolerance=tol,
        measured=f"The singular value equations of {subject} hold to {error:.1e} of the "
        "largest value",
        proof=basis,
        unproven=f"that no {side} value was missed is not proven",
        **more,
    )
