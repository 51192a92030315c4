"""The upgrade of format 1, which nested a record for each private class, to format 2.

It goes from stored data to stored data, and knows no class.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from dyads._data.moments import moments_of
from dyads._results.stored import Stored, Values


@dataclass(frozen=True, eq=False)
class Record:
    kind: str
    fields: Values


def upgraded(record: Record) -> Stored:
    """The record is not changed. Its values are not marked by row, which only writing needs."""
    values = dict(record.fields)
    certificate = values.pop("certificate").fields
    if record.kind in _FLATTEN:
        values.update(_FLATTEN[record.kind](values))
    return Stored(record.kind, certificate, values)


# Each of these removes the nested records from `values`, and returns what takes their place.


def _pca(values: Values) -> Values:
    return _gap_model(values.pop("gap_model"))


def _lstsq(values: Values) -> Values:
    names = {"empty": "zero_columns", "places": "basis_columns", "of_rows": "basis_of_row_space"}
    return _renamed(values.pop("null"), basis="basis", **names)


def _regression(values: Values) -> Values:
    predictor = values.pop("predictor")
    names = {name: name for name in ("mean", "mean_remainder", "spread", "covariance_root")}
    equations = (each.fields for each in values["dependencies"])
    return {
        **_coding(predictor.fields["coding"]),
        **_renamed(predictor, **names, level="fit_at_mean", probes="null_space_probes"),
        "dependencies": tuple((e["columns"], e["coefficients"], e["constant"]) for e in equations),
    }


def _subset(values: Values) -> Values:
    runners_up = tuple(map(upgraded, values["runners_up"]))
    return _coding(values.pop("coding")) | {"runners_up": runners_up}


def _subset_path(values: Values) -> Values:
    return {"fits": tuple(map(upgraded, values["fits"]))}


def _completion(values: Values) -> Values:
    """Each array of the rows or the columns had one more entry, for any that was never seen."""
    model = values.pop("model").fields
    flat = _renamed(model["errors"], normal="normal_quantiles", measured="error_quantiles")
    flat["column_second_moments"] = model["column_moments"]
    arrays = {"column_center": model["centre"], "column_scale": model["scale"]}
    for side in "row", "column":
        own = model[f"{side}s"].fields
        flat[f"{side}_block"] = own["groups"][:-1]
        names = {"mean": "means", "covariance": "covariances", "noise": "noise"}
        arrays |= {f"{side}_{new}": own[old] for new, old in names.items()}
    for name, array in arrays.items():
        flat |= {name: array[:-1], f"new_{name}": array[-1]}
    return flat


def _factors(values: Values) -> Values:
    model = values.pop("model")
    core, settings = model.fields["core"], model.fields["settings"]
    flat = _renamed(model, mean="series_mean", spread="series_spread", used="series_used")
    flat |= _renamed(settings, k="requested_k", center="centered", scale="scaled", eps="epsilon")
    flat |= {name: settings.fields[name] for name in ("starts", "tol", "max_passes", "seed")}
    flat["calendar_closes"] = _on_weekdays(values["row_names"])
    flat["standard_loadings"] = core.fields["loadings"]
    if core.kind == "static_factors":
        flat |= _renamed(core, projection="projection", offset="offset")
        flat |= _gap_model(core.fields["gaps"])
    else:
        flat |= _renamed(core, noise="noise_deviation", stretched="persistence_artanh")
        flat |= _renamed(core, transition="stacked_transition", shocks="shock_root")
    shown = {name: values.pop(f"shown_{name}") for name in ("forecast", "backtest")}
    return flat | {"companions": {name: upgraded(x) for name, x in shown.items() if x is not None}}


def _on_weekdays(names: tuple[Any, ...] | None) -> bool:
    """Format 1 skipped no time off but the weekends of daily dates, and did not store that."""
    found = moments_of(names) if names else None
    days = np.array(
        [x.toordinal() for x in found.values if isinstance(x, datetime)] if found else []
    )
    steps = np.diff(days)
    return bool(3 in steps and steps.all() and np.median(steps) == 1 and np.all((days - 1) % 7 < 5))


def _gap_model(record: Record | None) -> Values:
    return _renamed(record, mean="gap_mean", noise="gap_noise", loadings="gap_loadings")


def _coding(record: Record) -> Values:
    return _renamed(record, columns="input_columns", levels="levels")


def _renamed(record: Record | None, /, **names: str) -> Values:
    """Some fields of a record, from each old name to its new one."""
    return {} if record is None else {new: record.fields[old] for old, new in names.items()}


_FLATTEN: dict[str, Callable[[Values], dict[str, Any]]] = {
    "pca": _pca,
    "lstsq": _lstsq,
    "regression": _regression,
    "subset": _subset,
    "subset_path": _subset_path,
    "completion": _completion,
    "factors": _factors,
}
