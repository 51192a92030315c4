"""From the arguments of `regress` to the rows, the columns and the groups that are fitted."""

import datetime
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dyads._base.arguments import choice, flag, whole_number
from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, counted, listing
from dyads._base.notes import note
from dyads._data.categories import GAP, levels_in
from dyads._data.dates import read_dates
from dyads._data.design import Design, design
from dyads._data.pairing import paired_vector
from dyads._data.table import Table, numeric_names, relabelled, with_columns
from dyads._matrices.intake import storage_of
from dyads._matrices.protocol import is_placed
from dyads._regression.formula import Terms, coded, typed, variables_table
from dyads._regression.groups import (
    Groups,
    column_of,
    groups_for,
    groups_in,
    is_name,
    is_nested,
    listed,
    without_singletons,
)
from dyads._regression.inference import ROBUST, Errors, cluster_count
from dyads._regression.parsing import Parsed, parsed

_MOST_DUMMIES = 500  # a text column with more levels is absorbed unasked
_FEW_CLUSTERS = 20


class Request(NamedTuple):
    """The arguments that shape the model and its errors, checked."""

    intercept: bool = True
    formula: str | None = None
    parsed: Parsed | None = None
    absorb: Sequence[Any] = ()
    cluster: Sequence[Any] = ()
    robust: str | None = None
    lags: int | None = None
    restricted: bool = False  # by a ridge, or to positive coefficients
    may_absorb: bool = False  # unasked

    @staticmethod
    def checked(y: Any, formula: Any, absorb: Any, cluster: Any, **given: Any) -> "Request":
        if (y is None) == (formula is None):
            raise InputError("Give either y (--target) or a formula, which names the response.")
        if absorb is True or cluster is True:
            raise InputError("absorb and cluster take the names of columns, and not True.")
        robust, lags = given["robust"], given["lags"]
        if isinstance(robust, str):
            robust = choice("robust", robust.upper(), ROBUST)
        else:
            robust = "HC1" if flag("robust", robust) else None
        if lags is not None and robust != "HAC":
            raise InputError('lags is for Newey-West errors. Add robust="HAC".')
        terms, ways = None if formula is None else parsed(formula), listed(cluster)
        if ways and robust not in (None, "HC1"):
            raise InputError(f"Clustered errors are robust already. Leave out robust={robust!r}.")
        intercept = flag("intercept", given["intercept"]) and (terms is None or terms.intercept)
        restricted = bool(given["restricted"])
        request = Request(
            intercept,
            formula,
            terms,
            listed(absorb),
            ways,
            None if ways else robust,
            None if lags is None else whole_number("lags", lags, least=0),
            restricted,
            absorb is not False and intercept and not restricted,
        )
        if restricted and (request.absorb or (terms and terms.effects)):
            raise InputError(
                "Effects cannot be absorbed under a ridge or positive=True. Make them text columns "
                "(--categories), which become dummies."
            )
        return request

    @property
    def columns(self) -> list[str]:
        """Those that the arguments name."""
        named = [str(item) for item in (*self.absorb, *self.cluster) if is_name(item)]
        return named + (self.parsed.columns if self.parsed else [])

    @property
    def needs_memory(self) -> str | None:
        """The argument that does, if any."""
        wanted = self.formula, self.absorb, self.cluster, self.robust == "HAC"
        names = "formula", "absorb", "cluster", 'robust="HAC"'
        return next((name for name, on in zip(names, wanted, strict=True) if on), None)


class Model(NamedTuple):
    data: Design
    request: Request
    errors: Errors
    terms: Terms | None = None
    effects: tuple[Groups, ...] = ()
    as_dummies: bool = False  # they were absorbed unasked, so all is as it would be with dummies
    clusters: tuple[Groups, ...] = ()


def prepared(table: Table, y: Any, weights: Any, request: Request) -> Model:
    if table.labels.label_columns or request.needs_memory:
        return _with_groups(table, y, weights, request)
    data = design(table, y, weights, intercept=request.intercept, whole=not request.restricted)
    return Model(data, request, Errors(request.robust))


def _with_groups(table: Table, y: Any, weights: Any, request: Request) -> Model:
    if hasattr(table.values, "matvec") and (request.formula or request.absorb):
        raise InputError("An operator cannot have a formula or effects. Pass an array or a frame.")
    effects = groups_for(table, "absorb", request.absorb)
    if request.parsed is not None:
        effects += [groups_in(table, columns) for columns in request.parsed.effects]
    effects, terms = list({each.name: each for each in effects}.values()), None
    asked, clusters = bool(effects), groups_for(table, "cluster", request.cluster, effects)
    if weights is not None:
        rest, weights, name = paired_vector(table, "weights", weights)
        table = table if request.parsed and name in request.parsed.columns else rest
    if request.formula is not None:
        table, y, terms, unasked = _by_formula(table, request, effects, clusters)
    else:
        table, unasked = _by_columns(table, y, request, effects, clusters)
    effects += unasked
    for each in unasked:
        note(
            f"Absorbed {each.name!r}, which has {len(each.levels):,} levels: its effects are in "
            "the tables. absorb=False (--absorb none) makes dummies instead."
        )
    data = design(
        table,
        y,
        weights,
        intercept=request.intercept or bool(effects or terms),
        whole=not request.restricted,
        other_gaps={each.name: each.codes == GAP for each in (*effects, *clusters)},
        thinned=partial(_thinned, effects, weights, asked) if effects else None,
    )
    if terms is not None:
        values = terms.matrix(data.schema, data.values)
        labels = replace(data.labels, column_names=terms.names(data.schema))
        data = replace(data, values=values, storage=storage_of(values), labels=labels)
    kept = {each: each.on(data.rows) for each in {*effects, *clusters}}
    effects, clusters = ([kept[each] for each in own] for own in (effects, clusters))
    errors = _errors(data, request, effects if asked else [], clusters)
    return Model(data, request, errors, terms, tuple(effects), not asked, tuple(clusters))


def _by_columns(
    table: Table, y: Any, request: Request, effects: list[Groups], clusters: list[Groups]
) -> tuple[Table, list[Groups]]:
    """Without the groups' columns as predictors; and the text to absorb unasked."""
    labels = table.labels
    if effects or clusters:
        wanted = set(labels.reading.get("categories", ()))  # as dummies, though they are clusters
        keys = {name for each in clusters for name in each.columns} - wanted
        keys |= {name for each in effects for name in each.columns}
        if isinstance(y, str) and y in keys:
            raise InputError(f"The response {y!r} cannot also be an effect or the clusters.")
        table = _set_aside(table, keys)
    long = {x for x, cells in labels.label_columns.items() if len(cells) > 2 * _MOST_DUMMIES}
    if not (request.may_absorb and long) or is_placed(table.values):
        return table, []
    levels = levels_in(table.labels)
    many = [name for name, own in levels.items() if len(own) > _MOST_DUMMIES]
    others = table.shape[1] - is_name(y) + sum(1 < len(x) <= _MOST_DUMMIES for x in levels.values())
    if not (many and others):
        return table, []
    return _set_aside(table, set(many)), [groups_in(table, [name]) for name in many]


def _set_aside(table: Table, keys: set[str]) -> Table:
    """Numbers are dropped, and text stays to label the rows."""
    table = with_columns(table, np.flatnonzero([str(x) not in keys for x in numeric_names(table)]))
    return relabelled(table, not_categories=table.labels.not_categories | keys)


def _by_formula(
    table: Table, request: Request, effects: list[Groups], clusters: list[Groups]
) -> tuple[Table, str, Terms, list[Groups]]:
    """The table of its variables, the response's name, the terms, and what to absorb unasked."""
    assert request.formula is not None
    keys, available = {name for each in (*effects, *clusters) for name in each.columns}, []
    if "." in request.formula:
        usable = {*numeric_names(table), *levels_in(table.labels)}
        order = table.labels.order or numeric_names(table)
        available = [str(name) for name in order if name in usable and str(name) not in keys]
    whole = parsed(request.formula, available)
    terms, response = list(dict.fromkeys(typed(table, whole.terms))), whole.response
    uses, unasked = Counter(each for term in terms for each in term), []
    for term in [x for x in terms if len(x) == 1 and x[0].categorical and uses[x[0]] == 1]:
        if request.may_absorb and term[0].column and len(terms) > 1:
            groups = groups_in(table, [term[0].column])
            if _MOST_DUMMIES < len(groups.levels) <= table.shape[0] / 2:
                terms.remove(term)
                unasked.append(groups)
    variables = list(dict.fromkeys(each for term in terms for each in term))
    if response.column is not None:
        response = response._replace(name=column_of(table, response.column)[0])
    if response.name in (each.name for each in variables) or response.categorical:
        raise InputError(f"The response {response.name!r} must be numbers, and not also a term.")
    coding = coded(terms, request.intercept or bool(effects))
    return variables_table(table, [response, *variables]), response.name, coding, unasked


def _thinned(effects: list[Groups], weights: Array | None, asked: bool, rows: Array) -> Array:
    """A row that is alone in a level is fitted exactly, and only inflates the count of rows."""
    if weights is not None and (idle := weights[rows] == 0).any():
        note(f"Left out {counted(int(idle.sum()), 'row')} of weight zero.")
        rows = rows[~idle]
    kept = without_singletons(effects, rows) if asked else rows
    names = listing([each.name for each in effects])
    if not len(kept):
        raise InputError(
            f"The effects of {names} fit every row exactly. Absorb columns whose levels repeat."
        )
    if len(kept) < len(rows):
        note(f"Left out {counted(len(rows) - len(kept), 'row')} alone in a level of {names}.")
    return kept


def _errors(data: Design, request: Request, effects: list[Groups], ways: list[Groups]) -> Errors:
    for each in ways:
        if (count := cluster_count(each.codes, data.weights)) < 2:
            raise InputError(
                f"{each.name!r} has one cluster, and errors need several. Leave it out."
            )
        if count < _FEW_CLUSTERS:
            note(f"With only {count} clusters of {each.name!r}, the errors may be too small.")
    if ways:
        nested = (e for e in effects if e in ways or any(is_nested(e.codes, x.codes) for x in ways))
        uncounted = sum(len(each.levels) - 1 for each in nested)
        return Errors(clusters=tuple(each.codes for each in ways), uncounted=uncounted)
    if request.robust != "HAC":
        return Errors(request.robust)
    m, lags = len(data.y), request.lags
    if lags is None:
        lags = int(4 * (m / 100) ** (2 / 9))
        note(f"Chose lags={lags} by Newey and West's rule, 4 (rows / 100)^(2/9).")
    elif lags >= m:
        raise InputError(f"lags={lags} needs more than {counted(m, 'row')}. Ask for fewer.")
    return Errors("HAC", lags=lags, order=_in_time(data.labels))


def _times(cells: Sequence[Any]) -> Sequence[Any] | None:
    """If all are dates, or spell them beyond doubt."""
    if all(isinstance(x, datetime.date) or hasattr(x, "ordinal") for x in cells):
        return cells
    dates = read_dates(cells) if all(isinstance(x, str) for x in cells) else None
    return dates.times.tolist() if dates and dates.sound else None


def _in_time(labels: Labels) -> Array | None:
    """The order of rows that have dates, as their names or else in the first column of dates."""
    columns = labels.row_names or (), *labels.label_columns.values()
    if (names := next(filter(None, map(_times, columns)), None)) is None:
        return None
    if len(set(names)) < len(names):
        raise InputError(
            "Dates repeat, but Newey-West errors are for one series. For a panel, use cluster. If "
            "the rows are one series, in order, leave the dates out."
        )
    return np.array(sorted(range(len(names)), key=names.__getitem__))
