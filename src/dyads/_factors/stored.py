"""The model behind a `FactorResult`, as the flat values of its stored form."""

from dyads._completion.filling import GapModel
from dyads._factors.model import PanelModel
from dyads._factors.settings import Settings
from dyads._factors.state_space.parameters import Parameters
from dyads._factors.static import Components
from dyads._results.stored import Values

# Each stored name, with the attribute that it holds. The result itself has the other settings.
_SERIES = {"series_mean": "mean", "series_spread": "spread", "series_used": "used"}
_SETTINGS = {"requested_k": "k", "centered": "center", "scaled": "scale", "epsilon": "eps"} | {
    name: name for name in ("starts", "tol", "max_passes", "seed")
}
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

    core, values = model.core, of(model, _SERIES) | of(model.settings, _SETTINGS)
    if isinstance(core, Components):
        return values | of(core, _STATIC) | core.gaps.stored()
    return values | of(core, _DYNAMIC)


def rebuilt(values: Values, fields: Values) -> PanelModel:
    """`fields` are those of the result."""

    def of(names: dict[str, str]) -> Values:
        return {name: values.pop(stored) for stored, name in names.items()}

    shown = {name: fields[name] for name in ("lags", "noise", "transform")}
    gaps = GapModel.restored(values)
    core = Components(**of(_STATIC), gaps=gaps) if gaps else Parameters(**of(_DYNAMIC))
    return PanelModel(Settings(**of(_SETTINGS), **shown), **of(_SERIES), core=core)
