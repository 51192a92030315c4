"""AnnData objects: a matrix of cells by genes, with their names."""

from typing import Any

from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing


def unwrapped(data: Any) -> tuple[Any, Labels]:
    """An AnnData object's matrix and labels. Anything else comes back as it is."""
    if not (hasattr(type(data), "var_names") and hasattr(type(data), "X")):
        return data, Labels()
    if data.X is None:
        others = [f"{part}/{name}" for part in ("layers", "obsm") for name in getattr(data, part)]
        raise InputError(
            f"The AnnData object has no X. Pass one of its matrices: {listing(others)}."
        )
    groups = {str(name): tuple(x.tolist()) for name, x in data.obs.items() if x.dtype.kind != "f"}
    return data.X, Labels(
        tuple(data.obs_names), tuple(data.var_names), (data.obs_names.name,), groups
    )
