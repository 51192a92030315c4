"""`dyads regress`."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import dyads
from dyads._base.progress import Progress
from dyads._cli import flags
from dyads._cli.flags import SOLVER, option
from dyads._cli.models import Regression
from dyads._cli.output import Outcome, run
from dyads._data.names import Lookup
from dyads._data.set_aside import Job
from dyads._data.table import Table, numeric_names
from dyads._read.options import ReadOptions

_ERRORS = "Standard errors"


@dataclass(frozen=True)
class Model(Regression):
    target: Annotated[str | None, option(help="The column to predict.", metavar="COLUMN")] = None  # type: ignore[assignment]
    formula: Annotated[
        str | None, option(help="In place of --target: 'log(y) ~ a * b + C(c) | unit + year'.")
    ] = None
    absorb: Annotated[
        list[str] | None, option(help="Fixed effects: A,B. 'none' makes dummies.", metavar="COLUMN")
    ] = None
    positive: Annotated[bool, option("--positive", help="Allow no negative coefficient.")] = False
    robust: Annotated[
        str | None, option(help="HC0, HC1, HC2, HC3 or HAC.", metavar="KIND", panel=_ERRORS)
    ] = None
    cluster: Annotated[
        list[str] | None, option(help="Cluster by A, or by A,B.", metavar="COLUMN", panel=_ERRORS)
    ] = None
    lags: Annotated[int | None, option(help="The lags of HAC errors.", panel=_ERRORS)] = None
    test: Annotated[
        list[str] | None,
        option(help="Test 'a = b'. Several are tested jointly.", metavar="EQUATION", panel=_ERRORS),
    ] = None


def regress(
    shared: flags.LargeData,
    model: Model,
    method: Annotated[str, option(help="auto, gram, qr or cg.", panel=SOLVER)] = "auto",
    tol: Annotated[float | None, option(help="The largest backward error.", panel=SOLVER)] = None,
    max_passes: flags.MaxPasses = None,
    seed: flags.Seed = 0,
) -> None:
    """Linear regression of one column on the others."""
    dummies = model.absorb == ["none"]
    absorb, cluster = [] if dummies else model.absorb or [], model.cluster or []

    def reading(options: ReadOptions) -> ReadOptions:
        options = replace(options, categories=tuple(model.categories or ()))
        options = options.for_regression(model.target, model.weights, *absorb, *cluster)
        # Which columns are only ids is decided once the function knows those that have a role.
        return replace(options, job=Job.AS_READ) if model.formula or absorb or cluster else options

    def analyse(table: Table, progress: Progress) -> Outcome:
        columns = Lookup(table.labels.order or numeric_names(table))

        def names(texts: list[str]) -> Any:
            return list(dict.fromkeys(name for text in texts for name in columns.listed(text)))

        fit = dyads.regress(
            table,
            model.target,
            formula=model.formula,
            absorb=not dummies and names(absorb),
            intercept=model.intercept,
            weights=model.weights,
            ridge=model.ridge,
            positive=model.positive,
            robust=model.robust or False,
            cluster=names(cluster),
            lags=model.lags,
            method=method,
            tol=tol,
            max_passes=max_passes,
            seed=seed,
            progress=progress,
        )
        if model.test:
            fit = replace(fit, restrictions=fit.test(*model.test).restrictions)
        return Outcome(fit, table.shape)

    run(shared, analyse, reading)
