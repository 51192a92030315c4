"""Which Dask collections are certain to give the same rows, in the same order, every time.

These are lists of what is known to. Any other step, and any that Dask renames, is taken not to.
"""

import copy
import sys
from enum import Enum
from functools import partial
from numbers import Number
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask._task_spec import Alias, DataNode, NestedContainer, Task, TaskRef, convert_legacy_graph
from dask.utils import SerializableLock

from dyads._outofcore.arrays import is_stored

_MODULES = {
    "_operator",
    "numpy",
    "dask._task_spec",
    "dask.array._reductions_generic",
    "dask.array.chunk",
    "dask.array.core",
    "dask.array.reductions",
    "dask.array.routines",
    "dask.array.slicing",
    "dask.array.wrap",
}
_UNSET = ("empty", "empty_like")
_FUNCTIONS = {
    ("dask.array._shuffle", "concatenate_arrays"),  # indexing by a list
    ("dask.array._shuffle", "_getitem"),
    # Their seeds are drawn when the array is made. `Generator.choice` holds a running state.
    ("dask.array.random", "_apply_random"),
    ("dask.array.random", "_apply_random_func"),
    ("dask.dataframe.core", "apply_and_enforce"),
    ("dask.dataframe.io.io", "_partition_from_array"),
    ("dask.dataframe.methods", "values"),
}
_CONSTANTS = (Number, str, bytes, slice, Enum, np.generic, np.dtype, np.random.SeedSequence)
_FRAME_STEPS = {
    *("FromArray", "FromPandas", "ReadParquet", "ArrowStringConversion", "Repartition"),
    *("Projection", "Drop", "Assign", "Index", "ResetIndex", "ToFrame", "AsType"),
    *("ColumnsSetter", "RenameFrame", "RenameSeries", "Filter", "DropnaFrame", "DropnaSeries"),
    *("Binop", "Unaryop", "Abs", "Between", "Clip", "Round", "Fillna", "IsNa", "NotNull"),
    *("Mask", "Where", "Max", "Mean", "Sum", "Var", "Sqrt"),
}


def graph_of(collection: Any) -> dict[Any, Any]:
    """Its tasks, its data and its futures, before any optimisation."""
    graph = collection.__dask_graph__()
    # A layer keeps the tasks that it has listed, and would take them to the scheduler in each pass.
    layers = map(copy.copy, graph.layers.values()) if hasattr(graph, "layers") else [graph]
    return {key: task for layer in layers for key, task in layer.items()}


def origin(function: Any) -> tuple[str, str]:
    """A function's module and name, or empty text for what has none."""
    return getattr(function, "__module__", None) or "", getattr(function, "__name__", "")


def is_repeatable(collection: Any) -> bool:
    if isinstance(collection, da.Array):
        return _has_plain_tasks(graph_of(collection))
    return all(map(_is_plain_step, collection.expr.walk()))


def _has_plain_tasks(graph: dict[Any, Any]) -> bool:
    return all(map(_is_plain, convert_legacy_graph(graph).values()))


def _is_plain_step(step: Any) -> bool:
    """Of a data frame."""
    kind = type(step)
    if not kind.__module__.startswith("dask."):
        return False
    if kind.__name__ == "FromGraph":  # persisted, or made from an array
        return _has_plain_tasks(dict(step.operand("layer")))
    if kind.__name__ == "Concat":  # side by side, it may shuffle to match the indexes
        return bool(step.axis == 0)
    if kind.__name__ == "FromMapProjectable":
        reader = step.operand("func")
        is_csv = origin(getattr(reader, "func", None)) == ("dask.dataframe.io.csv", "_read_csv")
        return is_csv and not _holds_function(reader.keywords.get("kwargs"))
    if kind.__name__ in ("MapPartitions", "UFuncElemwise"):
        return _is_plain([x for x in step.operands if not hasattr(x, "walk")])
    listed = any(base.__name__ in _FRAME_STEPS for base in kind.__mro__)
    return listed and not _holds_function(step.operands)


def _holds_function(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_function, value.values() if isinstance(value, dict) else value))
    return callable(value) and not isinstance(value, type)


def _is_plain(value: Any) -> bool:
    """Of a task, or of anything in one."""
    if (
        value is None
        or value is ...
        or isinstance(value, (*_CONSTANTS, Alias, TaskRef, SerializableLock))
    ):
        return True
    if isinstance(value, NestedContainer):
        return _is_plain(value.args)
    if isinstance(value, Task):
        return _is_plain((value.func, value.args, value.kwargs))
    if isinstance(value, DataNode):
        return _is_plain(value.value)
    if isinstance(value, partial) or type(value).__name__ == "curry":
        return _is_plain((value.func, value.args, value.keywords))
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    module, name = origin(value)
    package = module.partition(".")[0]
    if package == "dyads":
        return True
    if not callable(value):
        return sp.issparse(value) or is_stored(value) or package in ("pandas", "sparse")
    if isinstance(value, type):
        return package in ("builtins", "numpy")
    if type(value).__name__ == "Compose":  # toolz's, in reductions
        return _is_plain((value.first, value.funcs))
    module = "numpy" if isinstance(value, np.ufunc) else module
    listed = (module in _MODULES and name not in _UNSET) or (module, name) in _FUNCTIONS
    return listed and getattr(sys.modules[module], name, None) is value
