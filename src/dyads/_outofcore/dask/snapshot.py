"""Taking every value of a row from one evaluation of the Dask collections in a call.

Dask evaluates a collection anew for each pass, and for each lazy result. After a shuffle or a
random step, that gives other rows. Such collections are evaluated once, together, and stored.
"""

import pickle
import tempfile
import threading
import uuid
import weakref
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask import local, threaded
from dask._task_spec import Alias, Task, TaskRef, convert_legacy_graph
from dask.base import get_scheduler
from dask.core import flatten
from dask.utils import key_split

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._outofcore.arrays import library_of
from dyads._outofcore.dask.repeatable import graph_of, is_repeatable, origin
from dyads._outofcore.disk.place import block_bytes, no_room

Graph = dict[Any, Any]

# These give a partition's rows in the order in which its pieces happened to arrive.
_SHUFFLES = {
    ("dask.dataframe.shuffle", "collect"),
    ("distributed.shuffle._merge", "merge_unpack"),
    ("distributed.shuffle._shuffle", "shuffle_unpack"),
}
_MARKED_CELLS = 1 << 16  # of a block, in its checksum
_ATTEMPTS = 3


def active_client() -> Any:
    """None for a local scheduler."""
    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "scatter") else None


def steadied(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """The Dask collections among arguments with the same rows, fit to be evaluated many times.

    Also gives the names of those that had to be copied.
    """
    lazy = {name: x for name, x in arguments.items() if _has_rows(x)}
    doubtful = {name: x for name, x in lazy.items() if not is_repeatable(x)}
    client = active_client()
    for _ in range(_ATTEMPTS):
        workers = set(client.nthreads() if client else ())
        found = lazy | (_copied(doubtful, list(arguments), client) if doubtful else {})
        if client is None:
            return found, set(doubtful)
        found = {name: _sealed(x, client) for name, x in found.items()}
        # A worker that left may have taken X's half of an evaluation, and not y's.
        if workers <= set(client.nthreads()):
            return found, set(doubtful)
    raise InputError(
        f"Workers were lost in each of {_ATTEMPTS} attempts to store the rows. Write the data to "
        "Parquet or Zarr, and pass it as read from there."
    )


def _has_rows(x: Any) -> bool:
    """Other Dask objects are refused further on."""
    if isinstance(x, da.Array):
        return x.ndim in (1, 2) and x.dtype.kind in "fiubc" and library_of(x._meta) is None
    return library_of(x) == "dask" and hasattr(type(x), "to_dask_array")


def _copied(doubtful: Mapping[str, Any], names: list[str], client: Any) -> dict[str, Any]:
    """Evaluate the collections as one graph, and store their blocks. `names` has all arguments."""
    if len(doubtful) == 1:
        # Optimising frame[["a"]] and frame.y would give each a merge of its own.
        doubtful = {n: x if isinstance(x, da.Array) else x.optimize() for n, x in doubtful.items()}
    graph = convert_legacy_graph({k: v for x in doubtful.values() for k, v in graph_of(x).items()})
    keys = {name: list(flatten(x.__dask_keys__())) for name, x in doubtful.items()}
    # Under their old keys, a cluster would reuse any blocks that it has from another evaluation.
    # A shuffle's tasks know each other by key, so they stay as they are.
    shuffles = _needed(graph, filter(partial(_is_shuffle, graph), graph))
    new = _cloned(graph, graph.keys() - shuffles)
    keys = {name: [new.get(key, key) for key in own] for name, own in keys.items()}

    moves = _trials(graph, keys, len(doubtful) == len(names)) if len(names) > 1 else {}
    shapes = {name: [_added(graph, np.shape, key) for key in own] for name, own in keys.items()}
    if client is None:
        shelf = _Shelf()
        keys = {name: [_added(graph, shelf.put, key) for key in own] for name, own in keys.items()}
    wanted = [list(group.values()) for group in (keys, shapes, moves)]
    graph = {key: graph[key] for key in _needed(graph, flatten(wanted))}
    if client is None:  # other processes could not reach the shelf
        get = local.get_sync if get_scheduler() is local.get_sync else threaded.get
        blocks, sizes, moved = get(graph, wanted)
    else:
        blocks, *facts = client.get(graph, wanted, sync=False)
        sizes, moved = client.gather(facts)
    for name, flags in zip(moves, moved, strict=True):
        if any(flags):
            raise _unpaired(name, names)
    made = zip(doubtful.items(), blocks, sizes, strict=True)
    return {name: _from_blocks(x, own, shape) for (name, x), own, shape in made}


def _trials(graph: Graph, keys: Mapping[str, list[Any]], together: bool) -> dict[str, list[Any]]:
    """Add tasks that tell whether a block's rows move when the steps that are its alone run again.

    Steps that all arguments share may move rows as they like. A shuffle is not run again: its rows
    are reversed, so that chance cannot hide that their order matters.
    """
    needs = {name: _needed(graph, own) for name, own in keys.items()}
    shared = set.intersection(*needs.values()) if together else set()
    moves = {}
    for name, own in keys.items():
        again = _cloned(graph, needs[name] - shared)
        for key in filter(partial(_is_shuffle, graph), again):
            graph[again[key]] = Task(again[key], _reversed, TaskRef(key))
        moves[name] = [_added(graph, _rows_moved, key, again[key]) for key in own if key in again]
    return moves


def _unpaired(name: str, names: list[str]) -> InputError:
    others = " and ".join(other for other in names if other != name)
    return InputError(
        f"The rows of {name} come in another order each time that Dask computes it, as after a "
        f"merge, a shuffle, a sample or a sort with ties, so they cannot be paired with {others}. "
        "Make them all columns of one Dask frame before that step, and pass its columns or their "
        "names. Or persist the whole frame or array first, and take them all from that."
    )


def _sealed(collection: Any, client: Any) -> Any:
    """The collection, with a check on each block that it takes from the workers' memory.

    Dask makes a lost block again from its recipe, which may give other rows.
    """
    whole = graph_of(collection)
    futures = {key: x for key, x in whole.items() if hasattr(x, "add_done_callback")}
    if not futures:
        return collection
    graph, keys = convert_legacy_graph(whole), list(flatten(collection.__dask_keys__()))
    marks = client.gather(client.map(_mark, list(futures.values()), pure=False))
    checks = {key: _fresh(key) for key in futures}
    new = _cloned(graph, graph.keys() - futures.keys(), checks)
    for (key, check), mark in zip(checks.items(), marks, strict=True):
        graph[check] = Task(check, _checked, TaskRef(futures[key].key), mark)
    keys = [new[key] for key in keys]
    graph = {key: graph[key] for key in _needed(graph, keys)} | {x.key: x for x in futures.values()}
    return _collection(collection, graph, keys, getattr(collection, "chunks", None))


def _from_blocks(like: Any, blocks: list[Any], shapes: list[tuple[int, ...]]) -> Any:
    """The blocks are futures, or functions that read them."""
    graph: Graph = {}
    keys = [_added(graph, x) if callable(x) else x.key for x in blocks]
    graph |= {x.key: x for x in blocks if not callable(x)}
    if not isinstance(like, da.Array) or any(len(shape) != like.ndim for shape in shapes):
        return _collection(like, graph, keys, getattr(like, "chunks", None))
    across = like.numblocks[1] if like.ndim == 2 else 1
    chunks = tuple(x[0] for x in shapes[::across]), tuple(x[-1] for x in shapes[:across])
    return _collection(like, graph, keys, chunks[: like.ndim])


def _collection(like: Any, graph: Graph, keys: list[Any], chunks: Any) -> Any:
    name = f"dyads-rows-{uuid.uuid4().hex}"
    if not isinstance(like, da.Array):
        import dask.dataframe as dd

        return dd.from_graph(graph, like._meta, (None,) * (len(keys) + 1), keys, name)
    places = ((name, *place) for place in np.ndindex(like.numblocks))
    graph |= {place: Alias(place, key) for place, key in zip(places, keys, strict=True)}
    return da.Array(graph, name, chunks, meta=like._meta)


def _needed(graph: Graph, keys: Iterable[Any]) -> set[Any]:
    """These tasks and all before them. What lies on the workers is not in the graph."""
    found, waiting = set(), list(keys)
    while waiting:
        if (key := waiting.pop()) in graph and key not in found:
            found.add(key)
            waiting += graph[key].dependencies
    return found


def _fresh(key: Any) -> str:
    return f"{key_split(key)}-{uuid.uuid4().hex}"


def _cloned(graph: Graph, keys: set[Any], swaps: Mapping[Any, Any] | None = None) -> dict[Any, Any]:
    """Add a copy of these tasks, which also reads `swaps`, and give the new key for each old."""
    new = {key: _fresh(key) for key in keys} | dict(swaps or {})
    graph |= {new[key]: graph[key].substitute(new, key=new[key]) for key in keys}
    return new


def _added(graph: Graph, function: Callable[..., Any], *inputs: Any) -> str:
    key = _fresh("dyads-block")
    graph[key] = Task(key, function, *map(TaskRef, inputs))
    return key


def _is_shuffle(graph: Graph, key: Any) -> bool:
    return origin(getattr(graph[key], "func", None)) in _SHUFFLES


class _Shelf:
    """Blocks in memory while they are few, and then in a file with no name."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(block_bytes(), prefix="dyads-")  # noqa: SIM115
        self._turn = threading.Lock()
        weakref.finalize(self, self._file.close)

    def put(self, block: Any) -> "_Shelved":
        with self._turn:
            try:
                start = self._file.seek(0, 2)
                pickle.dump(block, self._file, protocol=5)
                self._file.flush()
            except OSError as error:
                raise no_room(error) from None
        return _Shelved(self, start)

    def get(self, start: int) -> Any:
        with self._turn:
            self._file.seek(start)
            return pickle.load(self._file)


class _Shelved:
    """Reads one block. On its way to another process, it takes the block along."""

    def __init__(self, shelf: _Shelf, start: int) -> None:
        self._shelf, self._start, self._token = shelf, start, uuid.uuid4().hex

    def __call__(self) -> Any:
        return self._shelf.get(self._start)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_itself, self())

    def __dask_tokenize__(self) -> str:
        return self._token


# What follows runs on blocks. It is pickled by name on its way to a worker.


def _itself(block: Any) -> Any:
    return block


def _reversed(partition: Any) -> Any:
    return partition.iloc[::-1]


def _is_table(block: Any) -> bool:
    return hasattr(block, "iloc")


def _columns(block: Any) -> Iterable[Array]:
    """Vectors of numbers with an entry for each row, which together stand for the block."""
    if _is_table(block):
        from dask.dataframe.dispatch import hash_object_dispatch

        for _, x in (block if block.ndim == 2 else block.to_frame()).items():
            if x.dtype.kind == "f":
                yield x.to_numpy(f"f{x.dtype.itemsize}", na_value=np.nan)
            else:
                yield hash_object_dispatch(x, index=False, categorize=False).to_numpy()
    elif hasattr(block, "nnz"):
        yield block @ np.random.default_rng(0).random(block.shape[1])
    else:
        yield from np.atleast_2d(np.asarray(block).T)


def _rows_moved(first: Any, second: Any) -> bool:
    """Whether two evaluations show rows in other places, and not just new numbers in the same."""
    if np.shape(first) != np.shape(second):
        return True
    for a, b in zip(_columns(first), _columns(second), strict=True):
        changed = (a != b) & ((a == a) | (b == b))
        if not changed.any():
            continue
        if _is_table(first) and not first.index.equals(second.index):
            return True
        a, b = np.sort(a[changed]), np.sort(b[changed])
        if np.array_equal(a, b, equal_nan=a.dtype.kind == "f"):
            return True
        if a.dtype.kind == "f":  # a sample repeats more fractions than chance does
            common = np.intersect1d(a, b)
            if np.sum(common != np.floor(common)) > 16 * len(a) ** 2 * float(np.finfo(a.dtype).eps):
                return True
    return False


def _mark(block: Any) -> int:
    """A checksum of evenly spaced cells, since one of them all would cost more than a pass."""
    if _is_table(block):
        from dask.dataframe.dispatch import hash_object_dispatch

        rows = block.iloc[:: block.size // _MARKED_CELLS + 1]
        rows = rows if rows.ndim == 2 else rows.to_frame()
        numeric = np.array([kind.kind in "fiub" for kind in rows.dtypes], bool)
        parts = [rows.loc[:, numeric].to_numpy(float, na_value=np.nan)]
        parts += [hash_object_dispatch(rows.loc[:, ~numeric], categorize=False).to_numpy()]
    elif sp.issparse(block) or hasattr(block, "to_scipy_sparse"):
        rows = block.tocsr()
        parts = [rows.data, rows.indices, rows.indptr]
    else:
        parts = [block] if isinstance(block, np.ndarray) and not block.dtype.hasobject else []
    mark = 0
    for cells in map(np.asarray, parts):
        places = np.linspace(0, cells.size - 1, min(cells.size, _MARKED_CELLS), dtype=np.intp)
        mark = zlib.crc32(cells.flat[places].tobytes(), mark)
    return mark


def _checked(block: Any, mark: int) -> Any:
    if _mark(block) != mark:
        raise InputError(
            "A worker was lost, and Dask made its rows again with other values or in another "
            "order. Call dyads again. To be safe from this, write the data to Parquet or Zarr, and "
            "pass it as read from there."
        )
    return block
