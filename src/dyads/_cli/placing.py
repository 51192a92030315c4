"""Where a command's table goes: into memory, block by block, to a cluster or to a device."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dyads._base.errors import InputError, imported
from dyads._base.memory import within_budget
from dyads._cli.flags import LargeData, Shared
from dyads._data.convert import numbers_of
from dyads._data.table import Table
from dyads._outofcore.device.upload import uploaded
from dyads._read.files import file_stream, file_table, whole_file, whole_within_budget
from dyads._read.options import ReadOptions


@contextmanager
def table_of(shared: Shared, options: ReadOptions) -> Iterator[Table]:
    """The budget, any cluster and the open file last until the block ends."""
    if not isinstance(shared, LargeData):
        yield whole_file(shared.file, options)
        return
    given = [x for x in ("device", "scheduler", "workers") if getattr(shared, x) is not None]
    if len(given) > 1 or (shared.device is not None and shared.memory is not None):
        first, second = (*given, "memory")[:2]
        raise InputError(f"--{first} and --{second} do not go together. Give one of them.")
    with within_budget(shared.memory), ExitStack() as held:
        if shared.device is not None:
            table = whole_file(shared.file, options)
            yield Table(uploaded(table.values, shared.device), table.labels)
        elif given:
            yield _on_cluster(shared, options, held)
        else:
            yield file_table(shared.file, options, held)


def _on_cluster(shared: LargeData, options: ReadOptions, held: ExitStack) -> Table:
    """The file is checked before the cluster is started."""
    imported("distributed", "dask")
    from dyads._outofcore.dask.client import joined

    if (stream := file_stream(shared.file, options, held, 0)) is not None:
        workers = joined(shared.workers, shared.scheduler, held)
        return stream.table(workers.reading(stream.source, stream.reopen))
    numbers_of(table := whole_within_budget(shared.file, options))
    return Table(joined(shared.workers, shared.scheduler, held).spread(table.values), table.labels)
