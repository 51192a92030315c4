"""AnnData objects: a matrix of cells by genes, with their names."""

from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import Labels, listing
from dyads._base.notes import note
from dyads._data.table import Table, relabelled, with_columns

HIGHLY_VARIABLE = "highly_variable"


def unwrapped(data: Any) -> tuple[Any, Labels]:
    """An AnnData object's matrix and labels. Anything else comes back as it is."""
    if not _is_annotated(data):
        return data, Labels()
    if data.X is None:
        others = [f"{part}/{name}" for part in ("layers", "obsm") for name in getattr(data, part)]
        raise InputError(
            f"The AnnData object has no X. Pass one of its matrices: {listing(others)}."
        )
    groups = {str(name): tuple(x.tolist()) for name, x in data.obs.items() if x.dtype.kind != "f"}
    names = tuple(data.obs_names), tuple(data.var_names), (data.obs_names.name,)
    declared = {str(c): tuple(x.cat.categories) for c, x in data.obs.items() if hasattr(x, "cat")}
    return data.X, Labels(*names, groups, categories=declared, highly_variable=_flags(data))


def _is_annotated(data: Any) -> bool:
    return hasattr(type(data), "var_names") and hasattr(type(data), "X")


def _flags(data: Any) -> tuple[bool, ...]:
    cells = data.var[HIGHLY_VARIABLE].tolist() if HIGHLY_VARIABLE in data.var else ()
    return tuple(isinstance(cell, int | float) and cell == 1 for cell in cells)


def with_measurements(table: Table, data: Any, names: Collection[Any]) -> Table:
    """With the named columns of ``obs`` that hold floats, which are otherwise no labels."""
    if not _is_annotated(data):
        return table
    wanted = [x for x in names if isinstance(x, str) and x in data.obs]
    more = {
        x: tuple(data.obs[x].to_numpy(float).tolist())
        for x in wanted
        if data.obs[x].dtype.kind == "f"
    }
    return relabelled(table, label_columns={**table.labels.label_columns, **more})


def highly_variable_in(table: Table, needed: Collection[Any] = ()) -> Table:
    """Only the flagged genes, and any `needed` ones."""
    flags, names = table.labels.highly_variable, table.column_names or ()
    if not flags or len(flags) != table.shape[1] or all(flags):
        return table
    if not any(flags):
        raise InputError(
            "No gene is flagged as highly variable. Flag some, or pass highly_variable=False."
        )
    note(
        f'Only the {sum(flags):,} of {len(flags):,} genes in var["highly_variable"] were used. '
        "highly_variable=False overrides that."
    )
    others = {x for x in needed if isinstance(x, str)}
    places = [j for j, name in enumerate(names) if flags[j] or name in others]
    return relabelled(with_columns(table, places), highly_variable=())


def gene_places(data: Any, genes: Sequence[Any] | None, count: int) -> Array:
    """Where a model's columns are in an AnnData object. Without names, they must be all of it."""
    if not _is_annotated(data):
        raise InputError(f"annotate takes an AnnData object, not a {type(data).__name__}.")
    names, flags = tuple(data.var_names), _flags(data)
    if genes == names or (genes is None and count == len(names)):
        return np.arange(count)
    if flags and genes == tuple(compress(names, flags)):
        return np.flatnonzero(flags)
    if genes is None or not data.var_names.is_unique:
        raise InputError(
            f"The model's {count:,} columns cannot be matched with these {len(names):,} genes. Fit "
            "it to an AnnData object whose genes have unique names."
        )
    places = data.var_names.get_indexer(list(genes))
    if absent := list(compress(genes, places < 0)):
        raise InputError(f"The model needs genes that the data lacks: {listing(absent)}.")
    return np.asarray(places)


def write_pca(
    data: Any, scores: Array, places: Array, components: Array, variances: Array, shares: Array
) -> None:
    """Under the names that scanpy reads."""
    axes = np.zeros((data.n_vars, len(components)), components.dtype)
    axes[places] = components.T
    masked = bool(flags := _flags(data)) and np.array_equal(places, np.flatnonzero(flags))
    settings: dict[str, Any] = {"zero_center": True, "use_highly_variable": masked}
    settings |= {"mask_var": HIGHLY_VARIABLE} if masked else {}
    data.obsm["X_pca"], data.varm["PCs"] = np.array(scores), axes
    data.uns["pca"] = {
        "params": settings,
        "variance": variances.copy(),
        "variance_ratio": shares.copy(),
    }
