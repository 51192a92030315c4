"""The tables and the printed summaries of subsets and paths."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dyads._base.labels import counted, listing
from dyads._results.charts import names_at
from dyads._results.result import Summary
from dyads._results.tables import ResultTable
from dyads._subset.criteria import TITLES

if TYPE_CHECKING:
    from dyads._subset.result import SubsetPath, SubsetResult

_SELECTION = (
    "Ordinary p-values and confidence intervals do not hold after selection: these columns were "
    "chosen because they fit these rows."
)
_PAGE, _PAGES = 12, 6  # rows in one printed table, and how many such tables


def fit_tables(fit: "SubsetResult") -> dict[str, ResultTable]:
    values = np.r_[fit.intercept, fit.coef[fit.support]][:, None]
    tables = {"coefficients": ResultTable("term", ["(intercept)", *_names(fit)], ["coef"], values)}
    if fit.runners_up:
        fits = (fit, *fit.runners_up)
        figures = np.array([(f.rss, f.r2, f.certificate.gap) for f in fits])
        ranks, extra = range(1, len(fits) + 1), _columns_of(fits)
        tables["subsets"] = ResultTable("rank", ranks, ["rss", "r2", "gap"], figures, extra)
    return tables


def fit_summary(fit: "SubsetResult") -> Summary:
    best = "The best" if fit.certificate.status == "optimal" else "The best found"
    parts: Summary = [
        f"{best} subset of size {fit.k:,} for {fit.target or 'y'} is {_listed(fit)}. It has RSS "
        f"{fit.rss:.7g} and R² {fit.r2:.4f}, and was chosen {_setting(fit)}.",
        *_paged(fit_tables(fit)["coefficients"]),
    ]
    for rank, other in enumerate(fit.runners_up[:9], 2):
        enters = [name for name in _names(other) if name not in _names(fit)]
        leaves = [name for name in _names(fit) if name not in _names(other)]
        parts.append(
            f"Number {rank} has RSS {other.rss:.7g}, with {listing(enters)} in place of "
            f"{listing(leaves)}."
        )
    if (more := len(fit.runners_up) - 9) > 0:
        parts.append(f"... and {more:,} more.")
    return [*parts, _SELECTION] if fit.k else parts


def path_tables(path: "SubsetPath") -> dict[str, ResultTable]:
    names = ["rss", "r2", "adjusted_r2", "aic", "bic", "ebic", "cp"]
    tables = {"path": _by_size(path, names + ["cv"] * (path.cv is not None))}
    tables |= fit_tables(path.best())
    if (shares := path.known_frequency) is not None and path.k:
        taken = np.union1d(np.flatnonzero(shares), path.support)
        taken = taken[np.argsort(-shares[taken], kind="stable")]
        terms, values = names_at(path.column_names, taken.tolist()), np.c_[shares, path.coef][taken]
        tables["selection"] = ResultTable("term", terms, ["frequency", "coef"], values)
    return tables


def path_summary(path: "SubsetPath") -> Summary:
    best, fits = path.best(), [path._candidates[at] for at in path._preferred]
    usual = dict.fromkeys(["rss", "r2", path.criterion, "bic", "cp", "adjusted_r2", "ebic"])
    table = _by_size(path, [name for name in usual if not np.isnan(path._figure(name)).all()][:5])
    table.values[[fit.certificate.status == "optimal" for fit in fits], -1] = 0
    coefficients = fit_tables(best)["coefficients"]
    if path.known_frequency is not None and path.k:
        values = np.c_[coefficients.values, np.r_[1, path.known_frequency[path.support]]]
        coefficients = replace(coefficients, headings=["coef", "frequency"], values=values)
    return [
        f"{TITLES[path.criterion]} chooses size {path.k:,} for {best.target or 'y'}: "
        f"{_listed(best)}. Sizes {fits[0].k:,} to {fits[-1].k:,} were compared {_setting(best)}.",
        *_paged(table),
        *_paged(coefficients),
        *[_SELECTION] * bool(path.k),
    ]


def _by_size(path: "SubsetPath", names: list[str]) -> ResultTable:
    fits = [path._candidates[at] for at in path._preferred]
    figures = [path._figure(name)[path._preferred] for name in names]
    values = np.column_stack([*figures, [fit.certificate.gap or 0.0 for fit in fits]])
    return ResultTable("size", [fit.k for fit in fits], [*names, "gap"], values, _columns_of(fits))


def _names(fit: "SubsetResult") -> list[Any]:
    return list(fit.support_names or fit.support.tolist())


def _listed(fit: "SubsetResult") -> str:
    """A group of dummies goes by its column's name."""
    if not fit.k:
        return "no column at all"
    if fit.support_names is None:
        return f"{'column' if fit.k == 1 else 'columns'} {listing(_names(fit))}"
    grouped = fit.schema.behind(fit.support).columns if len(fit.support) > fit.k else None
    return listing(list(grouped or fit.support_names))


def _setting(fit: "SubsetResult") -> str:
    stated = [f"a ridge of {fit.ridge:.4g}"] if fit.ridge else []
    stated += ["no negative coefficient"] * fit.positive
    data = f"among {counted(len(fit.coef), 'column')} on {counted(fit.rows, 'row')}"
    return f"{data}, with {' and '.join(stated)}" if stated else data


def _columns_of(fits: Sequence["SubsetResult"]) -> dict[str, list[str]]:
    return {"columns": [", ".join(map(str, _names(fit))) for fit in fits]}


def _paged(table: ResultTable) -> list[ResultTable]:
    """A table in parts that print whole. The last part says how many rows it leaves out."""
    assert table.index is not None
    tops = range(0, min(len(table.values), _PAGE * _PAGES), _PAGE)
    parts = [slice(top, None if top == tops[-1] else top + _PAGE) for top in tops]
    return [replace(table, index=table.index[p], values=table.values[p]) for p in parts]
