"""A stored form as JSON and named arrays, and back. docs/saved-models.md is the specification."""

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from dyads._persist.format_1 import Record
from dyads._results.stored import Stored, Values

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
    """Collects the arrays while it describes the rest. What is shared is stored once."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self._places: dict[int, tuple[str, object]] = {}  # the object is held to keep its id

    def describe(self, value: Any, place: str) -> Any:
        if isinstance(value, Stored):
            return self._result(value, place)
        is_array = hasattr(value, "dtype") and len(value.shape) > 0
        if not (is_array or isinstance(value, tuple | list | Mapping)):
            return _scalar(value)
        if id(value) in self._places:
            return {"same": self._places[id(value)][0]}
        if is_array or len(value):
            self._places[id(value)] = place, value
        if is_array:
            self.arrays[place] = value
            return {"array": place}
        if isinstance(value, Mapping):
            return {"mapping": self._items(list(value.items()), place)}
        return self._items(value, place)

    def _result(self, stored: Stored, place: str) -> dict[str, Any]:
        """The model comes before the rows, so that it never refers to them."""
        sections: dict[str, Values] = {"certificate": stored.certificate, "model": {}, "rows": {}}
        for name, value in stored.values.items():
            sections["rows" if name in stored.by_row else "model"][name] = value
        return {"kind": stored.kind} | {
            section: {n: self.describe(x, _within(place, section, n)) for n, x in values.items()}
            for section, values in sections.items()
        }

    def _items(self, values: Any, place: str) -> list[Any]:
        if set(map(type, values)) <= _PLAIN:
            return list(values)
        return [self.describe(value, f"{place}.{i}") for i, value in enumerate(values)]


class Builder:
    """The reverse of `Describer`. It builds nothing but plain values, `Stored` and `Record`."""

    def __init__(self, read_array: Callable[[str], Any]) -> None:
        self._read_array = read_array
        self._built: dict[str, Any] = {}

    def build(self, node: Any, place: str) -> Any:
        match node:
            case {"same": earlier}:
                return self._built[earlier]
            case {"array": name}:
                value = self._read_array(name)
            case {"kind": kind}:
                certificate, model, rows = (
                    self._named(node[section], _within(place, section))
                    for section in ("certificate", "model", "rows")
                )
                value = Stored(kind, certificate, model | rows, frozenset(rows))
            case {"record": kind, "fields": fields}:
                value = Record(kind, self._named(fields, place))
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

    def _named(self, nodes: Mapping[str, Any], place: str) -> Values:
        return {name: self.build(node, f"{place}.{name}") for name, node in nodes.items()}

    def _items(self, nodes: list[Any], place: str) -> tuple[Any, ...]:
        if set(map(type, nodes)) <= _PLAIN:
            return tuple(nodes)
        return tuple(self.build(node, f"{place}.{i}") for i, node in enumerate(nodes))


def _within(*places: str) -> str:
    return ".".join(filter(None, places))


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
    if type(value).__module__.startswith("dyads."):
        raise TypeError(f"A stored form holds plain values, and not a {type(value).__name__}.")
    return str(value)
