"""The arguments of `factor_model` that speak of the panel's series, checked."""

from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted
from dyads._base.notes import caution, note
from dyads._completion.bounds import Bounds, bounds_of_table, is_automatic
from dyads._data.names import Lookup
from dyads._data.series import Series
from dyads._factors.settings import AUTO
from dyads._factors.transforms import transform_names


def transforms_of(transform: Any, panel: Series, lags: int) -> tuple[str, ...]:
    """A static model takes the series as they are, unless it is told otherwise."""
    unsaid = [AUTO] * panel.values.shape[1] if panel.codes is None else list(panel.codes)
    names = transform_names(transform, panel.labels, unsaid)
    names = names if lags else tuple("level" if name == AUTO else name for name in names)
    if panel.codes is not None:
        tally = ", ".join(f"{name} {count:,}" for name, count in Counter(names).most_common())
        how = "applied" if transform is None else "overridden where a transform was given"
        note(f"The Transform: row was {how} ({tally}). Fills and forecasts undo it.")
    return names


def seasons_of(seasonal: Any, panel: Series, lags: int) -> tuple[tuple[int, ...], bool]:
    """The lengths to try, and whether every series must have seasonal terms."""
    if is_automatic(seasonal):
        return panel.timeline.seasons if lags else (), False
    if not isinstance(seasonal, Integral | np.bool_) or int(seasonal) < 0:
        raise InputError(
            f'seasonal must be "auto", True, False or the dates in a season, not {seasonal!r}.'
        )
    if not seasonal:
        return (), False
    require_lags(f"seasonal={seasonal!r}", lags)
    if not (
        lengths := (int(seasonal),) if int(seasonal) > 1 else panel.timeline.spacing.seasons[:1]
    ):
        raise InputError("The dates do not show a season. Give its length, such as seasonal=12.")
    if 2 * lengths[0] > panel.timeline.spacing.places[-1] + 1:
        raise InputError(
            f"Seasonal terms need two seasons of {lengths[0]:,} dates, and the panel has "
            f"{counted(len(panel.values), 'date')}. Use seasonal=False."
        )
    return lengths, True


def members_of(blocks: Any, k: int | None, panel: Series) -> Array:
    """Series x blocks."""
    if not isinstance(blocks, Mapping) or not blocks:
        raise InputError('blocks must map names to lists of series, as {"real": ["gdp", "jobs"]}.')
    if k not in (None, len(blocks)):
        raise InputError(f"Each block has one factor, so k is {len(blocks)}, not {k}. Leave k out.")
    members = np.zeros((panel.values.shape[1], len(blocks)), bool)
    lookup = Lookup(panel.labels.column_names or range(len(members)))
    for block, (name, series) in enumerate(blocks.items()):
        several = isinstance(series, Iterable) and not isinstance(series, str)
        members[list(map(lookup.position_or_index, series if several else [series])), block] = True
        if not members[:, block].any():
            raise InputError(f"The block {name!r} has no series. Add some, or leave it out.")
    if len(blocks) > members.any(axis=1).sum():
        raise InputError("There are more blocks than series in them. Leave some blocks out.")
    if alone := np.flatnonzero(~members.any(axis=1)).tolist():
        caution(f"In no block, and so without factors: {panel.labels.columns(alone)}.")
    return members


def bounds_of(bounds: Any, panel: Series) -> Bounds | None:
    """None for "auto", which follows the data when rows are added."""
    if not is_automatic(bounds):
        return bounds_of_table(bounds, panel.values, panel.labels)
    if np.isnan(panel.values).any():
        bounds_of_table(bounds, panel.values, panel.labels)  # for its note
    return None


def require_lags(what: str, lags: int) -> None:
    if not lags:
        raise InputError(f"{what} belongs to the dynamic model. Add lags=1.")
