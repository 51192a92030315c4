"""A result as JSON and named arrays, and back. docs/saved-models.md is the specification.

Saved files must open in every later release. So a class or a field never changes its name, and a
new field has a default. Any other change takes a new format version, and a step that upgrades the
older descriptions.
"""

import dataclasses
import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from dyads._base.certificate import Certificate
from dyads._base.errors import InputError
from dyads._completion.model import Lines, Model
from dyads._completion.result import CompletionResult
from dyads._completion.uncertainty import Errors
from dyads._factors.backtest import Backtest
from dyads._factors.forecast import Forecast
from dyads._factors.model import PanelModel
from dyads._factors.result import FactorResult
from dyads._factors.settings import Settings
from dyads._factors.state_space.parameters import Parameters
from dyads._factors.static import Components
from dyads._lstsq.coding import Coding
from dyads._lstsq.result import LstsqResult, NullSpace
from dyads._pca.gaps import GapModel
from dyads._pca.result import PCAResult
from dyads._rank.result import RankChoice
from dyads._regression.equations import Dependency
from dyads._regression.result import Predictor, RegressionResult
from dyads._subset.result import SubsetPath, SubsetResult
from dyads._svd.result import Dyad, LowRankResult, SVDResult

# Nothing but these is ever built from a file.
RESULTS: dict[str, type] = {
    "svd": SVDResult,
    "dyad": Dyad,
    "low_rank": LowRankResult,
    "pca": PCAResult,
    "lstsq": LstsqResult,
    "regression": RegressionResult,
    "subset": SubsetResult,
    "subset_path": SubsetPath,
    "completion": CompletionResult,
    "rank_choice": RankChoice,
    "factors": FactorResult,
    "forecast": Forecast,
    "backtest": Backtest,
}
RECORDS: dict[str, type] = RESULTS | {
    "certificate": Certificate,
    "gap_model": GapModel,
    "null_space": NullSpace,
    "dependency": Dependency,
    "predictor": Predictor,
    "coding": Coding,
    "completion_model": Model,
    "completion_lines": Lines,
    "factor_model": PanelModel,
    "factor_settings": Settings,
    "static_factors": Components,
    "dynamic_factors": Parameters,
    "completion_errors": Errors,
}
_NAMES = {kind: name for name, kind in RECORDS.items()}
_PLAIN = {str, int, bool, type(None)}
_SCALARS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "microseconds": lambda count: datetime.timedelta(microseconds=count),
    "datetime": datetime.datetime.fromisoformat,
    "zoned": lambda pair: datetime.datetime.fromisoformat(pair[0]).astimezone(ZoneInfo(pair[1])),
}


class Describer:
    """Collects a result's arrays while it describes the rest. What is shared is stored once."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self._places: dict[int, tuple[str, object]] = {}  # the object is held to keep its id

    def describe(self, value: Any, place: str) -> Any:
        is_array = hasattr(value, "shape") and hasattr(value, "dtype") and len(value.shape) > 0
        if not (is_array or type(value) in _NAMES or isinstance(value, tuple | list | Mapping)):
            return _scalar(value)
        if id(value) in self._places:
            return {"same": self._places[id(value)][0]}
        if is_array or value != ():
            self._places[id(value)] = place, value
        if is_array:
            self.arrays[place] = value
            return {"array": place}
        if type(value) in _NAMES:
            fields = {n: self.describe(x, f"{place}.{n}") for n, x in _saved_fields(value).items()}
            return {"record": _NAMES[type(value)], "fields": fields}
        if isinstance(value, Mapping):
            return {"mapping": self._items(list(value.items()), place)}
        return self._items(value, place)

    def _items(self, values: Any, place: str) -> list[Any]:
        if set(map(type, values)) <= _PLAIN:
            return list(values)
        return [self.describe(value, f"{place}.{i}") for i, value in enumerate(values)]


class Builder:
    """The reverse of `Describer`."""

    def __init__(self, read_array: Callable[[str], Any]) -> None:
        self._read_array = read_array
        self._built: dict[str, Any] = {}

    def build(self, node: Any, place: str) -> Any:
        match node:
            case {"same": earlier}:
                return self._built[earlier]
            case {"array": name}:
                value = self._read_array(name)
            case {"record": name, "fields": fields}:
                _require_known(name, fields)
                value = RECORDS[name](
                    **{n: self.build(x, f"{place}.{n}") for n, x in fields.items()}
                )
            case {"mapping": pairs}:
                value = dict(self._items(pairs, place))
            case list():
                value = self._items(node, place)
            case dict():
                ((kind, content),) = node.items()
                return _SCALARS[kind](content)
            case _:
                return node
        self._built[place] = value
        return value

    def _items(self, nodes: list[Any], place: str) -> tuple[Any, ...]:
        if set(map(type, nodes)) <= _PLAIN:
            return tuple(nodes)
        return tuple(self.build(node, f"{place}.{i}") for i, node in enumerate(nodes))


def _field_names(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [f.name for f in dataclasses.fields(kind) if f.metadata.get("saved", True)]
    return list(kind._fields)


def _saved_fields(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _field_names(type(record))}


def _require_known(name: str, fields: Mapping[str, Any]) -> None:
    if name not in RECORDS:
        raise InputError(f"a kind of record, {name!r},")
    for field in sorted(set(fields) - set(_field_names(RECORDS[name]))):
        raise InputError(f"a field of {name}, {field!r},")


def _scalar(value: Any) -> Any:
    """A number or a label. A label of a type that the format lacks becomes its text."""
    if isinstance(value, np.datetime64 | np.timedelta64) and isinstance(value.item(), int):
        value = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(value, np.generic | np.ndarray):
        value = value.item()
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else {"float": str(value)}
        case Decimal():
            return {"decimal": str(value)}
        case bytes():
            return {"bytes": value.hex()}
        case _ if type(value).__name__ in ("NaTType", "NAType"):
            return None
        case datetime.datetime(tzinfo=ZoneInfo(key=str(zone))):
            return {"zoned": [value.isoformat(), zone]}
        case datetime.datetime():
            return {"datetime": value.isoformat()}
        case datetime.date():
            return {"date": value.isoformat()}
        case datetime.time():
            return {"time": value.isoformat()}
        case datetime.timedelta():
            return {"microseconds": value // datetime.timedelta(microseconds=1)}
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("dyads."):
        raise TypeError(f"{type(value).__name__} is missing from RECORDS.")
    return str(value)
