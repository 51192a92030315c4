"""Starting or joining a cluster, and handing it a table."""

import importlib.util
import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import Client, LocalCluster

from dyads._base.arguments import whole_number
from dyads._base.errors import InputError
from dyads._base.progress import Meter
from dyads._kernels.threads import thread_count
from dyads._outofcore.chunked import Chunked
from dyads._outofcore.dask.place import on_cluster
from dyads._outofcore.disk.place import block_bytes
from dyads._outofcore.disk.sources import Source

PATIENCE = 5.0  # seconds to wait for a scheduler, and then for its first worker
_LOOPBACK = "127.0.0.1"
_SMALLEST_CHUNK = 1 << 20

Reopen = Callable[[ExitStack], Source]  # gives the source in another process


def joined(workers: int | None, scheduler: str | None, held: ExitStack) -> "Workers":
    """`held` leaves the cluster, and ends it if it was started here."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # failures come back as errors
    held.enter_context(dask.config.set({"logging.distributed": "critical"}))
    if workers is not None:
        count = whole_number("--workers", workers)
        cluster = LocalCluster(
            n_workers=count,
            threads_per_worker=max(thread_count() // count, 1),
            host=_LOOPBACK,
            # Without an address, the scheduler would serve its status pages on every interface.
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        client = held.enter_context(Client(held.enter_context(cluster)))
    else:
        client = _connected(str(scheduler), held)
    return Workers(sum(client.nthreads().values()))


def _connected(address: str, held: ExitStack) -> Any:
    try:
        client = held.enter_context(Client(address, timeout=PATIENCE))
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r} ({str(error).rstrip('.')}). Give the "
            "address that it printed, such as tcp://HOST:8786."
        ) from None
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        raise InputError(f"The scheduler at {address!r} has no workers. Start some.") from None
    if not all(client.run(importlib.util.find_spec, "dyads").values()):
        raise InputError(f"Some workers of {address!r} lack dyads. Install it on each.")
    return client


@dataclass(frozen=True)
class Workers:
    threads: int

    def _chunk_bytes(self, size: float) -> int:
        return int(min(block_bytes(), max(size / (2 * self.threads), _SMALLEST_CHUNK)))

    def reading(self, source: Source, reopen: Reopen) -> Chunked:
        """Each worker reads its own blocks, so each must see the file under the same path."""
        cuts = source.cuts(self._chunk_bytes(source.bytes))
        meta = np.empty((0, 0), source.dtype)
        array = da.map_blocks(
            partial(_block, reopen, [range(*ends) for ends in pairwise(cuts)]),
            chunks=(tuple(np.diff(cuts).tolist()), source.shape[1:]),
            meta=meta if source.entries is None else sp.csr_array(meta),
        )
        return on_cluster(array, Meter())

    def spread(self, values: Any) -> Chunked:
        """A table that has been read here."""
        (m, n), size = values.shape, 8 * values.size
        chunks = max(m * self._chunk_bytes(size) // max(size, 1), 1), n
        values = sp.csr_array(values) if sp.issparse(values) else values
        return on_cluster(da.from_array(values, chunks, name=False, asarray=False), Meter())


def _block(reopen: Reopen, spans: list[range], block_id: Any = None) -> Any:
    with ExitStack() as files:
        return reopen(files).read(spans[block_id[0]])
