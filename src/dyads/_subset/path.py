"""The best subset of every size, and the choice among them."""

import contextlib
import math
from typing import Any

import numpy as np

from dyads._base.certificate import Certificate, summarised
from dyads._base.errors import InputError
from dyads._base.labels import counted, listing
from dyads._base.notes import caution, note
from dyads._base.progress import Meter
from dyads._data.design import Design
from dyads._results.result import common_fields
from dyads._subset.criteria import NO_CP, chosen, cross_validation, information, may_give_cp
from dyads._subset.request import Request
from dyads._subset.result import Replay, SubsetPath, SubsetResult
from dyads._subset.solver import OUT_OF_REACH, SubsetSolver, warn_if_unfinished

_WHOLE_PATH = 64  # with more columns than this, a path stops early unless max_k is given
_DEFAULT_LENGTH = 30


def path(
    data: Design,
    request: Request,
    max_k: int | None,
    criterion: str | None,
    folds: int,
    meter: Meter,
) -> SubsetPath:
    solver = SubsetSolver(data, request, meter)
    standard, problem, rows = solver.standard, solver.standard.problem, solver.rows
    if criterion == "cp" and not may_give_cp(problem):
        raise InputError(NO_CP)
    length = max_k or _default_length(problem.count, problem.forced, rows)
    found = solver.solve("max_k" if max_k else None, length, path=True)
    fits, sizes = found.fits, np.array([fit.k for fit in found.fits])
    figures: dict[str, Any] = {"cv": None}
    figures |= information(found.problem, sizes, found.rss, found.freedom, rows, standard.y_length)
    if criterion == "cv" and not found.interrupted:
        with contextlib.suppress(KeyboardInterrupt):
            figures["cv"] = cross_validation(request, sizes, standard.lengths, folds, meter)
    usual = "ebic" if np.count_nonzero(~request.excluded) >= rows else "bic"
    criterion = _available(criterion, usual, figures)
    best = fits[chosen(criterion, figures[criterion])]
    if sizes[-1] == length < problem.count:
        if best is fits[-1]:
            note("The chosen size is the largest that was tried. Raise max_k.")
        elif max_k is None:
            note(f"Sizes above {length:,} were not tried. Give max_k to go further.")
    certificate = _path_certificate(fits)
    warn_if_unfinished(certificate, fits)
    advice = [text for fit in fits for text in fit.notes if text.startswith(OUT_OF_REACH)]
    return SubsetPath(
        fits=fits,
        sizes=sizes,
        rss=np.array([fit.rss for fit in fits]),
        r2=np.array([fit.r2 for fit in fits]),
        **figures,
        criterion=criterion,
        k=best.k,
        support=best.support,
        support_names=best.support_names,
        coef=best.coef,
        intercept=best.intercept,
        replay=Replay(request, standard.lengths, folds),
        certificate=certificate,
        **common_fields(data.labels, *advice[:1]),
    )


def _available(asked: str | None, usual: str, figures: dict[str, Any]) -> str:
    """The criterion to go by. A search that is done is not lost for want of the one asked for."""
    if asked == "cv" and figures["cv"] is None:
        cause = "Cross-validation was interrupted"
    elif asked == "cp" and np.isnan(figures["cp"]).all():
        cause = "This data gives no Cp"
    else:
        return asked or usual
    caution(f"{cause}, so the size was chosen by {usual!r}.")
    return usual


def _default_length(count: int, forced: int, rows: int) -> int:
    free = count - forced
    length = free if free <= _WHOLE_PATH else _DEFAULT_LENGTH
    if count >= rows and free > 2:  # beyond this, noise fits so well that every criterion takes it
        length = min(length, max(int((rows - forced) / math.log(free)), 1))
    return max(forced + length, 1)


def _path_certificate(fits: tuple[SubsetResult, ...]) -> Certificate:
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
    certificates = [fit.certificate for fit in fits]
    unproven = [fit.k for fit in fits if fit.certificate.status != "optimal"]
    preface = f"Proven optimal at {len(fits) - len(unproven):,} of {counted(len(fits), 'size')}"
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
