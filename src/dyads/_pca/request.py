"""What `pca` was asked for, checked."""

from dataclasses import dataclass

from dyads._base.arguments import fraction, term_count
from dyads._base.errors import InputError
from dyads._data.table import Table
from dyads._matrices.protocol import is_placed
from dyads._pca.mixed import Indicators
from dyads._svd.options import SVDOptions

REMEDY = "Ask for fewer components."

_EXCLUSIVE = {
    ("nonzeros", "rotation"): "A rotation would fill the zeros.",
    ("nonzeros", "variance"): "Give the number of sparse components as k.",
    ("nonzeros", "robust"): "To get both, fit with robust=True, and pass its weights to the other.",
    ("nonzeros", "method"): "Sparse components have a method of their own.",
    ("robust", "categories"): "Every row of a rare level would count as outlying.",
}
_IN_MEMORY = ("nonzeros", "robust", "categories", "supplementary")


@dataclass(frozen=True)
class Request:
    count: int | None  # None if the data decides it
    share: float | None
    scale: bool
    whiten: bool
    rotation: str | None
    nonzeros: int | None
    seconds: float
    indicators: Indicators | None  # if some columns stand for levels
    options: SVDOptions


def checked_count(k: object, variance: object, shape: tuple[int, int]) -> int | None:
    """The number of components, or None if the data decides it."""
    automatic = isinstance(k, str) and k == "auto"
    if variance is not None:
        if not automatic:
            raise InputError("Give either k or variance, but not both.")
        fraction("variance", variance, one=True)
    if isinstance(k, float) and 0 < k < 1:
        raise InputError(f"k counts components. For a share of the variance, use variance={k}.")
    return None if automatic else term_count("k", k, shape)


def require_supported(table: Table, **given: bool) -> None:
    """`given` says which of the arguments were used."""
    for (first, second), reason in _EXCLUSIVE.items():
        if given[first] and given[second]:
            raise InputError(f"{first} cannot be combined with {second}. {reason}")
    for name in _IN_MEMORY:
        if given[name] and is_placed(table.values):
            raise InputError(
                f"PCA with {name} needs the table in memory, and not in blocks, in Dask or on a "
                "device. If it fits, raise memory, or load it first with dyads.read(path), "
                "X.compute() or X.cpu().numpy()."
            )
