"""Measuring triplets against the data, and saying what that shows. No solver is imported."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._linalg.orthogonal import orthogonality_loss
from dyads._linalg.tall import column_distances, inner, scale_columns
from dyads._matrices.matrix import Matrix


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
    AhU = A.adjoint_product(U)
    residual = float(np.max([forward, column_distances(AhU, V, s)]))
    loss = float(np.max([orthogonality_loss(U), orthogonality_loss(V)]))
    return Triplets(U, s, V, residual, loss, AhU=AhU)


def from_right_vectors(A: Matrix, V: Array) -> Triplets:
    """The triplets that V determines, ``s = |A v|`` and ``u = A v / s``, measured in one pass.

    The first equation then holds by construction. If V is wrong, that shows in the second, or in
    left vectors that are not orthogonal.
    """
    U, AhU = A.both_products(V)
    G = inner(U, U)
    s = np.sqrt(G.diagonal().real)
    inverse = 1 / np.where(s > 0, s, 1)
    scale_columns(U, inverse)
    AhU = AhU * inverse
    left_loss = np.abs(G * inverse * inverse[:, None] - np.eye(len(s))).max()
    residual = float(column_distances(AhU, V, s).max())
    if (np.diff(s) > 0).any():  # equal values, told apart by rounding
        order = np.argsort(-s, kind="stable")
        U, s, V, AhU = U[:, order], s[order], V[:, order], AhU[:, order]
    return Triplets(U, s, V, residual, float(np.max([left_loss, orthogonality_loss(V)])), AhU=AhU)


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
    # Values near the bottom of the floating-point range lose digits on their way to the user.
    with np.errstate(all="ignore"):
        stored = A.in_user_units(triplets.s).astype(np.finfo(A.dtype).dtype)
        lost = np.abs(np.ldexp(stored.astype(float), -A.exponent) - triplets.s).max()
    figure = np.max([(triplets.residual + lost) / largest, triplets.orthogonality_loss])
    return float(figure) + rounding_allowance(A)


def findings(
    error: float, tol: float, proof: Proof | None, *, subject: str, method: str, passes: int
) -> Findings:
    """`subject` names the triplets, as in "the 3 components"."""
    basis = None
    if proof is not None:
        chance = proof.failure_probability
        caveat = f", which fails with probability at most {chance:.0e}" if chance else ""
        basis = f"and no larger value was missed (by {proof.basis}{caveat})"
    return Findings(
        error=error,
        tolerance=tol,
        method=method,
        passes=passes,
        measured=f"The singular value equations of {subject} hold to {error:.1e} of the "
        "largest value",
        proof=basis,
        unproven="that no larger value was missed is not proven",
    )
