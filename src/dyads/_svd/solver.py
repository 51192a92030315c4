"""Plan, solve, certify: the driver behind every function that needs leading singular triplets."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dyads._base.arrays import Array
from dyads._base.certificate import Findings
from dyads._base.errors import InputError
from dyads._base.notes import note
from dyads._base.shortfalls import Shortfall, passes_or_precision
from dyads._kernels.threads import single_threaded_blas, sparing_blas
from dyads._linalg.few_eigenpairs import few_steps_pay
from dyads._linalg.signs import sign_factors
from dyads._linalg.tall import WIDE, scale_columns
from dyads._matrices.matrix import Matrix
from dyads._matrices.protocol import Mode
from dyads._matrices.rows import gathered
from dyads._svd import certify, plan, prove
from dyads._svd.certify import UNPERTURBED, Perturbation, Proof, Triplets
from dyads._svd.direct import direct
from dyads._svd.finish import finish
from dyads._svd.gram import count_to_gap, few_of_gram, gram, is_graded, resolved, rough_gram
from dyads._svd.krylov import block_width
from dyads._svd.lanczos import Lanczos
from dyads._svd.leading import LeadingVectors
from dyads._svd.options import SVDOptions, routes, tall_side
from dyads._svd.squared import Squared
from dyads._svd.start import from_start

_RETRIES = 3
_LEAST_TOL = 1e-15
_OBSTACLES = {"refuted": Shortfall.MISSED_VALUE, "undecided": Shortfall.UNDECIDED}


@dataclass(frozen=True)
class SVDSolution:
    """Triplets of the user's matrix, in the units of `SVDSolver.A`, with their figures."""

    triplets: Triplets
    error: float
    proof: Proof | None
    finished: bool
    obstacle: Shortfall | None = None  # why a proof that was asked for is missing


class SVDSolver:
    """Keeps its work between requests, so that asking for more triplets costs only the rest."""

    def __init__(
        self,
        A: Matrix,
        options: SVDOptions,
        remedy: str,
        perturbation: Perturbation = UNPERTURBED,
        start: Array | None = None,
        first_block: Array | None = None,
    ) -> None:
        """`remedy` says what to ask for when a request cannot fit in memory.

        `start` holds right vectors of A from which an iteration may begin. Otherwise Lanczos
        begins from `first_block`, which is A'A times a random block, or else from such a block.
        """
        self.A, self.options, self._remedy = A, options, remedy
        self._perturbation, self._start = perturbation, start
        self._first_block, self.method = first_block, options.method
        self.tall = tall_side(A)
        self._allowed = routes(options)
        self._failed: set[str] = set()
        self._whole: LeadingVectors | None = None
        self._rough: LeadingVectors | None = None
        self._undiagonalised: Array = np.zeros(0)
        self._lanczos: Lanczos | None = None
        self._squared: Lanczos | None = None
        self.tol = max(options.tol, float(np.finfo(A.dtype).eps), _LEAST_TOL)
        self._bold = True
        self.pauses = False  # the caller stops an iteration early, which makes it the cheaper
        self.limit = options.max_passes or max(20_000, 4 * min(A.shape))

    @cached_property
    def generators(self) -> list[np.random.Generator]:
        """The proof's random numbers must be independent of the answer."""
        return np.random.default_rng(self.options.seed).spawn(2)

    def leading(self, k: int, *, only: bool = False) -> LeadingVectors:
        """At least k unchecked values and right vectors, of A or of its transpose.

        There is a vector for each value, unless `only` k are needed.
        """
        if (whole := self._whole) and whole.V.shape[1] < (k if only else len(whole.values)):
            self._whole = gram(self.tall)
        while self._whole is None:
            self.method = self.planned(k)
            if self.method == "squared":
                if (found := self._iterate_on_gram(k)) is not None:
                    return found
            elif self.method == "gram" and self._squaring_is_futile(k):
                self._hand_over()
            elif self.method != "lanczos":
                self._lanczos = None
                self._whole = (
                    gram(self.tall, k if only else None)
                    if self.method == "gram"
                    else direct(self.tall)
                )
            elif (found := self._iterate(k)) is not None:
                return found
        if self.trusted(self._whole, k) < k:
            self._hand_over()
            return self.leading(k, only=only)
        return self._whole

    def _squaring_is_futile(self, k: int) -> bool:
        """With most triplets of a nearly square matrix wanted, and most of them to be repaired."""
        m, n = self.tall.shape
        return "direct" in self._allowed and m < 2 * n < 3 * k and is_graded(self.tall)

    @property
    def spectrum(self) -> Array:
        """Every squared value, unchecked, or a small Gram matrix that has them, or else nothing."""
        found = self._whole or self._rough
        return self._undiagonalised if found is None else found.values**2

    def trusted(self, leading: LeadingVectors, k: int) -> int:
        """How many of the first k vectors that `leading` returned are accurate."""
        return resolved(leading, k, self.tol) if self.method == "gram" else k

    def _iterate(self, k: int) -> LeadingVectors | None:
        """Lanczos, unless it turns out slower than a method of fixed cost (None)."""
        meter, side = self.A.meter, plan.lanczos_side(self.tall, k)
        limit = self.limit - side.storage.passes(k, Mode.BOTH)
        patience, random = math.inf, self.generators[0]
        if self.options.method == "auto" and not self._failed:
            patience = plan.lanczos_allowance(self.tall, k)
        if self._start is not None:
            V, self._start = self._start, None
            if side.flipped != self.A.flipped:
                V = gathered(self.A.product(V[:, : k + 1])).conj()
            if (found := from_start(side, k, V, self.tol, random, limit)) is not None:
                return found
        if self._lanczos is None:
            block, self._first_block, width = self._first_block, None, block_width(side, k)
            given = None if block is None else LeadingVectors(side, np.empty(0), block)
            self._lanczos = Lanczos(side, self.tol, random, self._bold, width, given)
        found = self._lanczos.leading(k, min(limit, patience))
        if found.finished or meter.passes >= limit:
            return found
        self._allowed.remove("lanczos")
        return None

    def _iterate_on_gram(self, k: int) -> LeadingVectors | None:
        """None if that is too slow, or if squaring drowns some of the values."""
        A, self.method, self._lanczos = self.tall, "gram", None
        if self._squared is None:
            G = Squared.of(A)
            self._squared = Lanczos(G, self.tol, self.generators[0], False, plan.SQUARED_WIDTH)
        found = replace(self._squared.leading(k, plan.squared_allowance(A.shape[1], k)), A=A)
        if not found.finished:
            self._allowed.remove("squared")
        elif (count := self.trusted(found, len(found.values))) < k:
            self._hand_over()
        else:
            return replace(found, values=found.values[:count], V=found.V[:, :count])
        return None

    def _hand_over(self) -> None:
        """Give up the Gram method for good."""
        self._failed.add("gram")
        self._allowed, self._whole, self._squared = {"direct", "lanczos"}, None, None

    def solve(self, k: int, *, last: bool = False) -> SVDSolution:
        """The k leading triplets, measured, with a proof where one is cheap or was asked for.

        The `last` request frees the Krylov basis first, so that the answer can take its memory,
        unless a guessed step may still have to be taken.
        """
        tol = self.options.tol
        if (solution := self._by_rough_gram(k) or self._by_few_steps(k)) is not None:
            return solution
        near_miss: SVDSolution | None = None
        for retries_left in range(_RETRIES, -1, -1):
            leading = self.leading(k, only=True)
            if last and self._lanczos and not self._lanczos.guessed:
                self._lanczos = None
            A, triplets = leading.A, self.finish(leading, k)
            require_representable(A, triplets.s[0])
            error = self.error(A, triplets)
            if near_miss and not leading.finished and not error <= near_miss.error:
                return near_miss
            verdict = self._prove(A, triplets) if error <= tol else None
            # More work cannot remove the part of the error that comes from rounding the answer.
            measured = max(triplets.residual / (triplets.s[0] or 1), triplets.orthogonality_loss)
            missed = error > tol and error - measured < tol
            wrong = missed or verdict == "refuted"
            if not (wrong and retries_left and leading.finished and self.try_harder()):
                break
            if missed:
                near_miss = SVDSolution(self.oriented(A, triplets), error, None, finished=False)
        proof = verdict if isinstance(verdict, Proof) else None
        obstacle = _OBSTACLES[verdict] if isinstance(verdict, str) else None
        return SVDSolution(self.oriented(A, triplets), error, proof, leading.finished, obstacle)

    def rough(self, k: int) -> LeadingVectors | None:
        """As `leading`, from a Gram matrix in float32, if that is the cheapest way."""
        if self._whole is not None or not plan.rough_gram_pays(self.tall, k):
            return None
        if self.planned(k) != "gram":
            return None
        self.method, self._rough = "gram", rough_gram(self.tall, k, self._rough)
        return self._rough

    def planned(self, k: int) -> str:
        """The cheapest route that is still open."""
        later = {"squared"} if self.pauses and "lanczos" in self._allowed else set()
        return plan.choose(self.tall, k, self._allowed - later, self._remedy)

    def _by_rough_gram(self, k: int) -> SVDSolution | None:
        """The Gram method in float32, if it pays and ends in a proof."""
        A = self.tall
        if (rough := self.rough(k)) is None or (count := count_to_gap(rough, k)) is None:
            return None
        triplets = self.finish(rough, count)
        require_representable(A, triplets.s[0])
        error, limit = self.error(A, triplets), self.ceiling(triplets.s[k - 1], triplets.s[0])
        with single_threaded_blas():
            proof = (
                prove.by_rough_gram(A, triplets, k, limit) if error <= self.options.tol else None
            )
        if proof is None:
            return None
        return SVDSolution(self.oriented(A, triplets.taken(slice(k))), error, proof, True)

    def _by_few_steps(self, k: int) -> SVDSolution | None:
        """The Gram method with only the wanted values, if that pays and ends in a proof."""
        A, fresh = self.tall, not (self._whole or self._rough or self._lanczos or self._squared)
        real = A.working_dtype == np.float64 and not A.traits.opaque
        if not (fresh and real and few_steps_pay(A.shape[1], k) and self.planned(k) == "gram"):
            return None
        if (found := few_of_gram(A, k)) is None or resolved(found, k, self.tol) < k:
            return None
        triplets = self.finish(found, k)
        require_representable(A, triplets.s[0])
        error, limit = self.error(A, triplets), self.ceiling(triplets.s[-1], triplets.s[0])
        if not (error <= self.options.tol and (proof := self.free_proof(A, triplets, limit))):
            return None
        self.method, self._undiagonalised = "gram", A.gram
        return SVDSolution(self.oriented(A, triplets), error, proof, True)

    def error(self, A: Matrix, triplets: Triplets) -> float:
        largest = triplets.s[0]
        return certify.relative_error(A, triplets, largest) + self._perturbation.share_of(largest)

    def finish(self, leading: LeadingVectors, k: int, earlier: Array | None = None) -> Triplets:
        with sparing_blas(self.A.traits.compiled and k < WIDE):
            return finish(leading, k, self.tol, lambda: self.generators[0], earlier)

    def try_harder(self) -> bool:
        """Make the next search a more careful one, if there is any."""
        if self.method == "gram":
            self._hand_over()
        elif self._lanczos is not None and self._lanczos.guessed:
            self._lanczos.stop_guessing()
        elif (
            self.method == "lanczos" and self.tol > _LEAST_TOL and self.A.meter.passes < self.limit
        ):
            self._lanczos, self._bold = None, False
            self.tol = max(self.tol / 30, _LEAST_TOL)
        else:
            return False
        return True

    def ceiling(self, last: float, largest: float) -> float:
        """What a proof must put the rest below, for ``last + tol * largest`` to hold as returned.

        Part of the tolerance is kept back for the perturbation, and for the cast of the values.
        """
        spent = self._perturbation.share_of(largest) + float(np.finfo(self.A.dtype).eps)
        return float(last + max(self.options.tol - spent, 0) * largest)

    def _prove(self, A: Matrix, triplets: Triplets) -> Proof | str | None:
        """The cheapest proof that works. Only `prove=True` pays for one that costs many passes."""
        limit = self.ceiling(triplets.s[-1], triplets.s[0])
        if (proof := self.free_proof(A, triplets, limit)) is not None:
            return proof
        seconds = plan.remainder_seconds(self.tall, len(triplets.s))
        spent = plan.estimates(self.tall, len(triplets.s))[self.method].seconds
        on_tall = triplets if A.flipped == self.tall.flipped else triplets.transposed()
        cheap = self.method == "direct" or (self.method == "gram" and seconds < max(3 * spent, 0.1))
        if cheap and (proof := prove.by_remainder(self.tall, on_tall, limit)) is not None:
            return proof
        if not self.options.prove:
            return None
        verdict = prove.by_random_starts(
            A, triplets.V, triplets.s[0], limit, self.generators[1], self.limit
        )
        # Ties at the last value can defeat the randomized test by rounding alone.
        last_resort = (
            not cheap and seconds < max(20 * spent, 5) and self.A.meter.passes < self.limit
        )
        if verdict == "undecided" and last_resort:
            return prove.by_remainder(self.tall, on_tall, limit) or verdict
        return verdict

    def free_proof(self, A: Matrix, triplets: Triplets, limit: float) -> Proof | None:
        """A proof that reads no data."""
        proof = prove.by_counting(A, triplets, limit)
        return prove.by_gram(A, triplets, limit) if proof is None and A.knows_gram else proof

    def oriented(self, A: Matrix, triplets: Triplets) -> Triplets:
        """Triplets of A, which is the user's matrix or its transpose, as the user's, with signs."""
        if A.flipped != self.A.flipped:
            triplets = triplets.transposed()
            AV = None if triplets.AV is None else self.A.beside(triplets.AV)
            triplets = replace(triplets, U=self.A.beside(triplets.U), V=gathered(triplets.V), AV=AV)
        factors = sign_factors(triplets.V)
        U, V, AV = triplets.U, triplets.V, triplets.AV
        for X in (U, V, AV) if (factors != 1).any() else ():
            if X is not None:
                scale_columns(X, factors)
        return Triplets(U, triplets.s, V, triplets.residual, triplets.orthogonality_loss, AV)

    def findings(self, solution: SVDSolution, subject: str, side: str = "larger") -> Findings:
        if self.options.method == "gram" != self.method:
            note(
                "The gram method squares the singular values, which loses the smallest of those "
                "asked for, so another method took over."
            )
        tol, passes, late = self.options.tol, self.A.meter.passes, not solution.finished
        return certify.findings(
            solution.error,
            tol,
            solution.proof,
            subject=subject,
            side=side,
            method=self.method,
            passes=passes,
            if_missed=passes_or_precision(late, self.A.dtype),
            obstacle=solution.obstacle or (Shortfall.PASSES if late else None),
        )


def require_representable(A: Matrix, largest: float) -> None:
    if A.exponent and A.in_user_units(largest) > np.finfo(A.dtype).max:
        digits = math.log10(largest) + A.exponent * math.log10(2)
        raise InputError(
            f"The largest singular value is about 1e{digits:.0f}, more than "
            f"{np.finfo(A.dtype).dtype} can hold. Divide the data by a constant."
        )
