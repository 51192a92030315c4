"""The folder that 10x Genomics' Cell Ranger writes: counts of genes by cells, and their names."""

from pathlib import Path

from dyads._base.errors import InputError
from dyads._base.labels import Labels
from dyads._data.table import Table
from dyads._read.formats.matrix_market import matrix_in
from dyads._read.matrices import chosen_matrix
from dyads._read.options import ReadOptions
from dyads._read.unpack import unpacked


def read(folder: Path, options: ReadOptions) -> Table:
    counts = matrix_in(unpacked(_member(folder, "matrix.mtx"))[0]).T.tocsr()
    cells, genes = (
        _names(_member(folder, *x)) for x in (["barcodes.tsv"], ["features.tsv", "genes.tsv"])
    )
    if counts.shape != (len(cells), len(genes)):
        raise InputError(
            f"{str(folder)!r} names {len(cells):,} cells and {len(genes):,} genes, but has counts "
            f"for {counts.shape[0]:,} and {counts.shape[1]:,}."
        )
    return chosen_matrix(Table(counts, Labels(cells, genes, (None,))), options)


def _member(folder: Path, *names: str) -> Path:
    for path in (path for name in names for path in sorted(folder.glob(f"*{name}*"))):
        return path
    raise InputError(
        f"{str(folder)!r} has no {names[0]}, which Cell Ranger writes beside its matrix."
    )


def _names(path: Path) -> tuple[str, ...]:
    """A gene's id comes before its name."""
    content = unpacked(path)[0]
    text = (content.read_bytes() if isinstance(content, Path) else content).decode()
    return tuple(line.split("\t")[:2][-1] for line in text.splitlines())
