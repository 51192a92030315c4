"""`dyads apply`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import dyads
from dyads._base.applied import Applied
from dyads._base.arguments import fraction
from dyads._base.arrays import Array, on_host
from dyads._base.errors import DataWarning, InputError
from dyads._base.labels import Labelled, as_spelled, counted, listing
from dyads._base.progress import Meter, Progress
from dyads._base.tables import numbered
from dyads._cli import flags
from dyads._cli.flags import option
from dyads._cli.output import Outcome, refusing, run
from dyads._completion.intake import by_name, require_columns
from dyads._lstsq.coding import Coding
from dyads._matrices.intake import scanned, storage_of

_ABOUT_THE_FIT = " That concerns the fit, and says nothing of these rows."
_BANDS, _LEVEL = ("prediction", "lower", "upper"), 0.9


def apply(
    model: Annotated[Path, typer.Argument(help="A model.npz from --out or from dyads.save.")],
    shared: flags.Shared,
    level: Annotated[
        float | None, option(help="The intervals' chance of holding a value. By default 0.9.")
    ] = None,
    forecast: Annotated[
        int | None, option(help="Forecast from an updated factor model.", metavar="STEPS")
    ] = None,
    revise: Annotated[
        bool, option("--revise", help="Let rows replace dates that a factor model has.")
    ] = False,
) -> None:
    """Use a saved model on new data: scores, predictions, filled gaps or an update."""
    with refusing():
        if level is not None:
            fraction("--level", level)
        fit = dyads.load(model)
        fit = fit.best() if isinstance(fit, dyads.SubsetPath) else fit
        names, text = _needed(fit)
        dated = isinstance(fit, dyads.FactorResult)
        if not dated and (revise or forecast is not None):
            raise InputError("--forecast and --revise are for factor models. Leave them out.")
        needs: Any = {"needed": _texts(names or ()), "needed_text": _texts(text), "dated": dated}
        options = replace(shared.reading, **needs)

    def analyse(table: Labelled, progress: Progress) -> Outcome:
        rows = _named_as(table, names)
        if isinstance(fit, dyads.FactorResult):
            updated = _updated(fit, rows, revise, forecast, level)
            return Outcome(updated, table.values.shape)
        with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
            result = _applied(fit, rows, level or _LEVEL)
        notes = dict.fromkeys([*result.notes, *(str(each.message) for each in caught or ())])
        fields = {result.table: result.values}
        if result.headings[:1] == _BANDS[:1]:
            fields = dict(zip(result.headings, result.values.T, strict=True))
        return Outcome(replace(result, notes=tuple(notes)), table.values.shape, fields=fields)

    run(shared, analyse, options, [model])


def _updated(
    fit: dyads.FactorResult, rows: Labelled, revise: bool, steps: int | None, level: float | None
) -> dyads.FactorResult:
    """A model that came with a forecast gets a new one like it."""
    if (earlier := fit.shown_forecast) is not None:
        steps, level = len(earlier.mean) if steps is None else steps, level or earlier.level
    fit = fit.update(rows, revise=revise)
    if steps is None:
        return fit
    return replace(fit, shown_forecast=fit.forecast(steps, level or _LEVEL))


def _needed(fit: Any) -> tuple[Sequence[Any] | None, Sequence[Any]]:
    """The columns that the model reads, if it has names, and those that must stay text."""
    labels = list(getattr(fit, "label_columns", ()))
    match fit:
        case dyads.RegressionResult(predictor=predictor):
            return predictor.coding.columns, [*predictor.coding.levels, *labels]
        case dyads.SubsetResult(coding=Coding(columns=tuple(columns)) as coding):
            used = [columns[j] for j in np.unique(coding.sources[fit.support])]
            return used, [*coding.levels, *labels]
        case dyads.CompletionResult(cells=tuple(cells)):
            return cells[:2], cells[:2]
        case dyads.FactorResult():
            return fit.column_names, [fit.date_name]
        case dyads.PCAResult() | dyads.SVDResult() | dyads.LowRankResult():
            return fit.column_names, labels
        case dyads.SubsetResult() | dyads.CompletionResult() | dyads.LstsqResult():
            return fit.column_names, labels
    raise InputError(f"A {type(fit).__name__} is not a model that can be applied to new rows.")


def _texts(names: Sequence[Any]) -> tuple[str, ...]:
    return tuple(map(str, names))


def _named_as(table: Labelled, names: Sequence[Any] | None) -> Labelled:
    """With the model's own names, which need not be text, or with none if either side has none."""
    labels, given = table.labels, table.labels.column_names
    headless = given is None or labels.order == _texts(range(1, len(labels.order) + 1))
    if names is None or (headless and not set(_texts(names)) <= set(labels.order)):
        note = "The model or the file has no column names, so columns were matched by position."
        notes = labels.notes if given is None and names is None else (*labels.notes, note)
        return Labelled(table.values, replace(labels, column_names=None, notes=notes))
    own = dict(zip(as_spelled(_texts(names), labels.order), names, strict=True))
    renamed = tuple(own.get(name, name) for name in given or ())
    return Labelled(table.values, replace(labels, column_names=renamed))


def _applied(fit: Any, table: Labelled, level: float) -> Applied:
    labels, rows = table.labels, counted(table.values.shape[0], "row")
    headings: Sequence[Any]
    match fit:
        case dyads.PCAResult():
            name, values, headings = "scores", fit.transform(table), fit._component_names()
            finding = f"Scores of {rows} on {counted(fit.k, 'component')}."
        case dyads.SVDResult() | dyads.LowRankResult():
            right = fit.right if isinstance(fit, dyads.LowRankResult) else fit.Vt[: len(fit.s)]
            name, values = "scores", _times(table, fit, on_host(right).conj().T)
            headings = numbered("dyad", len(right))
            finding = f"Coordinates of {rows} along {counted(len(right), 'right vector')}."
        case dyads.CompletionResult(cells=None):
            name, values = "filled", fit.transform(table)
            headings, finding = (
                fit.column_names or range(fit.shape[1]),
                f"Filled the gaps of {rows}.",
            )
        case _:
            name, (values, headings) = "predictions", _predictions(fit, table, level)
            target = f" of {fit.target!r}" if getattr(fit, "target", None) else ""
            bands = f", with {100 * level:g}% intervals" * (headings == _BANDS)
            finding = f"Predictions{target} for {rows}{bands}."
    notes, target = labels.notes, getattr(fit, "target", None) or ""
    if labels.column_names and target.isdecimal():
        notes += (f"The columns are numbered as in the fit, where the target was column {target}.",)
    if empty := np.flatnonzero(np.isnan(values[:, :1])).tolist():
        first = labels.row(empty[0])
        notes += (f"Gaps leave {counted(len(empty), 'row')} with no answer, first {first}.",)
    return Applied(
        finding=finding,
        table=name,
        headings=_texts(headings),
        values=values,
        label_columns=labels.label_columns,
        row_names=labels.row_names,
        column_names=labels.column_names,
        certificate=replace(fit.certificate, claim=fit.certificate.claim + _ABOUT_THE_FIT),
        notes=notes,
    )


def _predictions(fit: Any, table: Labelled, level: float) -> tuple[Array, Sequence[str]]:
    if isinstance(fit, dyads.LstsqResult):
        values = _times(table, fit, fit.x.reshape(len(fit.x), -1))
        return values, _BANDS[:1] if fit.x.ndim == 1 else numbered("b", values.shape[1])
    if isinstance(fit, dyads.CompletionResult):
        rows, columns = _ids(fit, table)
        return np.c_[fit.predict(rows, columns), *fit.interval(rows, columns, level)], _BANDS
    if isinstance(fit, dyads.RegressionResult) and fit.predictor.covariance_root is not None:
        return np.c_[fit.predict(table), *fit.interval(table, level)], _BANDS
    return fit.predict(table)[:, None], _BANDS[:1]


def _times(table: Labelled, fit: Any, factors: Array) -> Array:
    storage, labels = storage_of(by_name(table, fit.column_names))
    require_columns(storage.shape[1], len(factors))
    rows = scanned(storage, labels, Meter())
    if np.iscomplexobj(factors) and storage.dtype.kind != "c":
        parts = rows.product(np.ascontiguousarray(factors, complex).view(float))
        return rows.in_user_units(np.ascontiguousarray(parts).view(complex))
    return rows.in_user_units(rows.product(factors.astype(rows.working_dtype)))


def _ids(fit: dyads.CompletionResult, table: Labelled) -> list[Array]:
    """The file's row ids and column ids, as the model spells them."""
    found, names = table.labels.label_columns, _texts(fit.cells or ())[:2]
    if not set(names) <= set(found):
        raise InputError(f"The model needs the columns {listing(names)}, with the ids to predict.")
    ids = []
    for name, known in zip(names, (fit.row_names or (), fit.column_names or ()), strict=True):
        if "" in found[name]:
            place = table.labels.row(found[name].index(""))
            raise InputError(f"The id at {place}, column {name!r} is missing. Fill it, or drop it.")
        own = dict(zip(_texts(known), known, strict=True))
        ids.append(np.fromiter((own.get(str(cell), cell) for cell in found[name]), object))
    return ids
