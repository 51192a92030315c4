"""The model behind a completion, as the flat values of its stored form."""

import numpy as np

from dyads._base.arrays import Array
from dyads._completion.model import BlockErrors, CompletionModel, SideEstimates
from dyads._completion.uncertainty import ErrorQuantiles
from dyads._results.stored import Values

_BLOCK = "gap_block_rows", "gap_block_columns", "gap_block_stretch", "gap_block_axis"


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
    if model.ridge is not None:
        values["row_ridge"] = model.ridge
    if (block := model.block) is not None:
        values |= dict(zip(_BLOCK, block, strict=True))
        rows[_BLOCK[0]] = values.pop(_BLOCK[0])
    return values, rows


def rebuilt(values: Values) -> CompletionModel:
    def whole(name: str) -> Array:
        return np.concatenate([values.pop(name), [values.pop(f"new_{name}")]])

    def side(name: str) -> SideEstimates:
        means, covariances, noise = map(whole, _names(name))
        return SideEstimates(means, covariances, noise, np.append(values.pop(f"{name}_block"), -1))

    errors = ErrorQuantiles(values.pop("normal_quantiles"), values.pop("error_quantiles"))
    units = whole("column_center"), whole("column_scale")
    moments, ridge = values.pop("column_second_moments"), values.pop("row_ridge", None)
    block = BlockErrors(*map(values.pop, _BLOCK)) if _BLOCK[0] in values else None
    return CompletionModel(side("row"), side("column"), *units, errors, moments, ridge, block)


def _names(side: str) -> list[str]:
    return [f"{side}_{part}" for part in ("mean", "covariance", "noise")]
