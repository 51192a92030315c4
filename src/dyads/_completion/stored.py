"""The model behind a completion, as the flat values of its stored form."""

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.model import CompletionModel, SideEstimates
from dyads._completion.uncertainty import ErrorQuantiles
from dyads._results.stored import Values


def flattened(model: CompletionModel) -> tuple[Values, Values]:
    """What any new row needs, and what tells of the fitted rows.

    A name that starts with ``new_`` is the entry for a row or a column that was never seen.
    """
    values: Values = {
        "normal_quantiles": model.errors.normal,
        "error_quantiles": model.errors.measured,
        "column_second_moments": model.column_moments,
    }
    arrays = {"column_center": model.centre, "column_scale": model.scale}
    for name, side in ("row", model.rows), ("column", model.columns):
        values[f"{name}_block"] = side.groups[:-1]
        arrays |= zip(_names(name), (side.means, side.covariances, side.noise), strict=True)
    for name, array in arrays.items():
        values |= {name: array[:-1], f"new_{name}": array[-1]}
    rows = {name: values.pop(name) for name in ("row_block", *_names("row"))}
    return values, rows


def rebuilt(values: Values) -> CompletionModel:
    def whole(name: str) -> Array:
        return np.concatenate([values.pop(name), [values.pop(f"new_{name}")]])

    def side(name: str) -> SideEstimates:
        means, covariances, noise = map(whole, _names(name))
        return SideEstimates(means, covariances, noise, np.append(values.pop(f"{name}_block"), -1))

    errors = ErrorQuantiles(values.pop("normal_quantiles"), values.pop("error_quantiles"))
    units = whole("column_center"), whole("column_scale")
    return CompletionModel(
        side("row"), side("column"), *units, errors, values.pop("column_second_moments")
    )


def _names(side: str) -> list[str]:
    return [f"{side}_{part}" for part in ("mean", "covariance", "noise")]
