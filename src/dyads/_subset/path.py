"""The best subset of every size, and the choice among them."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.certificate import Certificate, summarised
from dyads._base.errors import InputError
from dyads._base.labels import counted, listing
from dyads._base.notes import caution, note
from dyads._base.progress import Meter
from dyads._data.design import Design
from dyads._results.result import common_fields
from dyads._subset.criteria import (
    INFORMATION,
    NO_CP,
    TITLES,
    chosen,
    information,
    may_give_cp,
    noise_variance,
)
from dyads._subset.narrower import narrower
from dyads._subset.request import QUICKLY_PROVEN, Request
from dyads._subset.result import SubsetPath, SubsetResult
from dyads._subset.solver import (
    OUT_OF_REACH,
    SizedFit,
    SubsetSolution,
    SubsetSolver,
    warn_if_unfinished,
)
from dyads._subset.tuning import tuned
from dyads._subset.validation import Replay, Validation, cross_validation

_WHOLE_PATH = 64  # with more columns than this, a path stops early unless max_k is given
_DEFAULT_LENGTH, _LONGEST_UNASKED = 30, 200
_TUNED_LENGTHS = 40, 100  # what the folds try first, and at most; between these, half the rows
_PAST_THE_CHOICE = 10  # sizes
_TRY_A_RIDGE = (
    'With as many columns as rows or more, a ridge usually predicts better: ridge="auto" '
    "(--ridge auto) chooses one with the size."
)


def path(
    data: Design,
    request: Request,
    max_k: int | None,
    criterion: str | None,
    folds: int,
    meter: Meter,
) -> SubsetPath:
    validation, length = None, max_k
    if request.tuned:
        request, length, validation = _with_ridge(request, max_k, folds, meter)
    request = replace(request, capped=request.wide and request.grouped and max_k is None)
    solver = SubsetSolver(data, request, meter)
    problem, rows = solver.standard.problem, solver.rows
    if criterion == "cp" and not may_give_cp(problem):
        raise InputError(NO_CP)
    length, most = (length, 0) if length else _default_lengths(problem.count, problem.forced, rows)
    solution = solver.solve("max_k" if max_k else None, length, path=True, most=most)
    length = max(length, solution.sizes[-1])
    noise, usual = noise_variance(solution.problem), "ebic" if request.wide else "bic"
    criterion = criterion or ("cv" if request.tuned else usual)
    if criterion == "cp" and math.isnan(noise):
        criterion = _instead(usual, "This data gives no Cp")

    main = [one for one in solution.found if one.fit.k] or list(solution.found)
    others, searched = _other_fits(solver, request, solution, criterion, noise)
    candidates = [*main, *(one for one in others if one is not main[0])]
    sizes = np.array([one.fit.k for one in candidates])
    if criterion == "cv" and validation is None and not solution.interrupted:
        with contextlib.suppress(KeyboardInterrupt):
            validation = cross_validation(request, range(min(sizes), max(sizes) + 1), folds, meter)
    if criterion == "cv" and validation is None:
        criterion = _instead(usual, "Cross-validation was interrupted")
    figures = _figures(solver, candidates, noise, validation)
    if request.capped:
        _rule_out_the_widest(request, solution, candidates, figures)
    best = candidates[chosen(criterion, figures[criterion], sizes, figures["aic"])].fit

    if request.wide and not (request.ridge or request.tuned):
        note(_TRY_A_RIDGE)
    if max(sizes) == length < problem.count:
        if best.k == length:
            note("The chosen size is the largest that was tried. Raise max_k.")
        elif max_k is None and not request.tuned:
            note(f"Sizes above {length:,} were not tried. Give max_k to go further.")
    fits = tuple(one.fit for one in main)
    certificate = _path_certificate([*fits, *searched])
    warn_if_unfinished(certificate, fits)
    advice = [text for fit in fits for text in fit.notes if text.startswith(OUT_OF_REACH)]
    own: dict[str, Any] = {"cv": None} | {name: x[: len(fits)] for name, x in figures.items()}
    return SubsetPath(
        fits=fits,
        sizes=sizes[: len(fits)],
        **own,
        other_fits=tuple(one.fit for one in candidates[len(fits) :]),
        other_figures={name: x[len(fits) :] for name, x in figures.items()},
        criterion=criterion,
        **best._named("k support support_names coef intercept ridge"),
        known_frequency=validation.frequency(best.k, len(best.coef)) if validation else None,
        replay=Replay(request, solver.standard.lengths, folds),
        certificate=certificate,
        **common_fields(data.labels, *advice[:1]),
    )


def _with_ridge(
    request: Request, max_k: int | None, folds: int, meter: Meter
) -> tuple[Request, int, Validation | None]:
    """With the best ridge; its path's length; and its validation, unless a search repeats that."""
    forced, free = request.forced_terms, request.free_terms
    first = free if free <= _WHOLE_PATH else _TUNED_LENGTHS[0]
    further = min(max(len(request.y) // 2, first), _TUNED_LENGTHS[1], free)
    ridge, validation = tuned(request, length := max_k or forced + first or 1, False, folds, meter)
    if not max_k and validation and further > first and validation.best + _PAST_THE_CHOICE > length:
        ridge, validation = tuned(request, length := forced + further, False, folds, meter)
    request = replace(request, ridge=ridge)
    if validation is None or free <= QUICKLY_PROVEN or request.grouped:
        return request, length, None
    enough = max(validation.best + _PAST_THE_CHOICE, forced + _DEFAULT_LENGTH)
    return request, max_k or min(length, enough), validation


def _other_fits(
    solver: SubsetSolver, request: Request, solution: SubsetSolution, criterion: str, noise: float
) -> tuple[list[SizedFit], list[SubsetResult]]:
    """The candidates that are not on the path, and the fits that `criterion`'s choice rests on."""
    others = [one for one in solution.found if not one.fit.k]
    if not solution.problem.grouped:
        return others, []
    own = "aic" if criterion == "cv" else criterion
    found, unproven = narrower(solver, request, solution, own, noise)
    if unproven and (request.options.time_limit or solution.proven):
        names = ", ".join(TITLES[name] for name in unproven)
        note(f"For these criteria, the choice is not proven to be their best value: {names}.")
    known = {one.terms for one in solution.found}
    for one in (one for fits in found.values() for one in fits):
        if one.terms not in known:
            known.add(one.terms)
            others.append(one)
    return sorted(others, key=lambda one: one.fit.k), [one.fit for one in found.get(own, ())]


def _figures(
    solver: SubsetSolver, found: list[SizedFit], noise: float, validation: Validation | None
) -> dict[str, Any]:
    sizes, rss, freedom = np.array([(one.fit.k, one.rss, one.freedom) for one in found]).T
    figures = {name: np.array([getattr(one.fit, name) for one in found]) for name in ("rss", "r2")}
    standard = solver.standard
    figures |= information(
        standard.problem, sizes, rss, freedom, solver.rows, standard.y_length, noise
    )
    if validation is not None:
        figures["cv"] = validation.errors_at(sizes.astype(int))
    return figures


def _rule_out_the_widest(
    request: Request, solution: SubsetSolution, found: list[SizedFit], figures: dict[str, Any]
) -> None:
    most = request.most_coefficients(solution.problem.room, solution.found[0].rank)
    if (beyond := np.array([one.rank > most for one in found])).any():
        note(
            f"Subsets of over {most:,} coefficients were not chosen from. Give max_k to allow them."
        )
        for name in INFORMATION:
            figures[name][beyond] = np.nan


def _instead(usual: str, cause: str) -> str:
    """A search that is done is not lost for want of the criterion that was asked for."""
    caution(f"{cause}, so the size was chosen by {usual!r}.")
    return usual


def _default_lengths(count: int, forced: int, rows: int) -> tuple[int, int]:
    """The usual largest size, and the one that clear gains may raise it to."""
    free = count - forced
    most = min(free, _LONGEST_UNASKED)
    if count >= rows and free > 2:  # beyond this, noise fits so well that every criterion takes it
        most = min(most, max(int((rows - forced) / math.log(free)), 1))
    usual = most if free <= _WHOLE_PATH else min(most, _DEFAULT_LENGTH)
    return max(forced + usual, 1), forced + most


def _path_certificate(fits: Sequence[SubsetResult]) -> Certificate:
    """That of the least certain fit, for the path as a whole."""
    order = ("optimal", "converged", "unfinished")
    worst = max(
        fits,
        key=lambda f: (
            order.index(f.certificate.status),
            f.certificate.tolerance,
            f.certificate.gap,
        ),
    )
    certificates, count = [fit.certificate for fit in fits], len({fit.k for fit in fits})
    unproven = sorted({fit.k for fit in fits if fit.certificate.status != "optimal"})
    preface = f"Proven optimal at {count - len(unproven):,} of {counted(count, 'size')}"
    preface += f", but not at {listing(unproven)}" if unproven else ""
    return summarised(
        worst.certificate,
        f"{preface}. The least certain is size {worst.k:,}.",
        error=max(c.error for c in certificates),
        tolerance=max(c.tolerance for c in certificates),
        method=max((c.method for c in certificates), key=len),
        objective=None,
        lower_bound=None,
        gap=max(c.gap or 0.0 for c in certificates),
    )
