"""The model behind a `FactorResult`, as the flat values of its stored form."""

import numpy as np

from dyads._completion.bounds import Bounds
from dyads._completion.filling import GapModel
from dyads._factors.frequencies import Frequencies
from dyads._factors.model import PanelModel
from dyads._factors.preparation import NONE, Preparation
from dyads._factors.settings import Settings
from dyads._factors.state_space.parameters import Parameters
from dyads._factors.static import Components
from dyads._results.stored import Values

# Each stored name, with the attribute that it holds. The result itself has the other settings.
_SERIES = {f"series_{name}": name for name in ("mean", "spread", "used", "counts")}
_SETTINGS = {
    "requested_k": "k",
    "requested_noise": "noise",
    "requested_transform": "transform",
    "requested_outliers": "outliers",
    "centered": "center",
    "scaled": "scale",
    "epsilon": "eps",
    "calendar_closes": "closes",
    "block_members": "members",
} | {name: name for name in ("starts", "tol", "max_passes", "seed", "seasons", "all_seasonal")}
_PREPARATION = {"seasonal_means": "pattern", "usual_range": "usual", "last_tick": "last_tick"}
_STATIC = {"standard_loadings": "loadings", "projection": "projection", "offset": "offset"}
_DYNAMIC = {
    "standard_loadings": "loadings",
    "noise_deviation": "noise",
    "persistence_artanh": "fisher_z",
    "stacked_transition": "transition",
    "shock_root": "shocks",
}


def flattened(model: PanelModel) -> Values:
    def of(part: object, names: dict[str, str]) -> Values:
        return {stored: getattr(part, name) for stored, name in names.items()}

    core, settings = model.core, model.settings
    values = of(model, _SERIES) | of(settings, _SETTINGS) | of(model.preparation, _PREPARATION)
    values |= settings.bounds.stored() if settings.bounds else {"automatic_bounds": True}
    values |= {"shifts": settings.frequencies.shifts}
    if isinstance(core, Components):
        return values | of(core, _STATIC) | core.gaps.stored()
    return values | of(core, _DYNAMIC)


def rebuilt(values: Values, fields: Values) -> Values:
    """The result's `fields` with its model. A file that lacks a choice did not make it."""
    n = len(fields["mean"])
    alike = Frequencies.alike(n)
    plain = {"seasonal": (NONE,) * n, "periods": alike.periods, "aggregation": alike.aggregation}
    fields = plain | fields

    def of(names: dict[str, str], **defaults: object) -> Values:
        return defaults | {name: values.pop(key) for key, name in names.items() if key in values}

    shifts = values.pop("shifts", alike.shifts)
    settings = Settings(
        **of(_SETTINGS, noise=fields["noise"], transform=fields["transform"]),
        lags=fields["lags"],
        frequencies=Frequencies(fields["periods"], shifts, fields["aggregation"]),
        bounds=None if values.pop("automatic_bounds", False) else Bounds.restored(values, n),
    )
    shown = {name: fields[name] for name in ("transform", "seasonal", "periods")}
    preparation = Preparation(**shown, **of(_PREPARATION, pattern=np.zeros((1, n))))
    gaps = GapModel.restored(values)
    core = Components(**of(_STATIC), gaps=gaps) if gaps else Parameters(**of(_DYNAMIC))
    model = PanelModel(settings, preparation, **of(_SERIES, counts=None), core=core)
    return fields | {"model": model}
