"""Files that hold more than a table's cells: archives, parts, metadata and stacked tables."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import dyads
from support.commands import command

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(30, 3)).round(4), columns=list("abc"))
COUNTS = sp.csr_array(RNG.poisson(1.0, (12, 5)).astype(float))
CELLS, GENES = [f"AAC{i}-1" for i in range(12)], ["CD3", "CD4", "TP53", "CD3", "MYC"]

WRITERS = {
    "t.csv.zip": lambda path: DATA.to_csv(path, index=False),
    "t.dta": lambda path: DATA.to_stata(path, write_index=False),
    "t.sav": lambda path: pyreadstat.write_sav(DATA, path),
    "t.xpt": lambda path: pyreadstat.write_xport(DATA, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_programs_files(name, tmp_path):
    WRITERS[name](tmp_path / name)
    table = dyads.read(tmp_path / name)
    assert table.column_names == ("a", "b", "c")
    assert_allclose(table.values, DATA)


def test_statas_value_labels_are_levels(tmp_path):
    arms = pd.Categorical(["placebo", "drug", "both"] * 10, ["placebo", "drug", "both"])
    DATA.assign(arm=arms).to_stata(tmp_path / "t.dta", write_index=False)
    fit = dyads.regress(tmp_path / "t.dta", "a")
    assert fit.column_names[2:] == ("arm=drug", "arm=both")
    assert_allclose(fit.predict(tmp_path / "t.dta"), fit.fitted)


def test_windows_text_is_quoted_in_a_note(load):
    table = load("Ort;Größe;Höhe\nKöln;1,5;2\nUlm;3;4,25\n".encode("cp1252"))
    assert (table.column_names, table.labels.row_names) == (("Größe", "Höhe"), ("Köln", "Ulm"))
    assert "Windows-1252, which gives 'Größe'" in table.notes[0]


def test_parquet_parts_are_in_the_order_of_their_numbers(tmp_path):
    for i in range(15):
        DATA[2 * i : 2 * i + 2].to_parquet(tmp_path / f"part.{i}.parquet", index=False)
    assert_array_equal(dyads.read(tmp_path).values, DATA)


@pytest.mark.parametrize("frequency", ["D", "B", "W", "W-WED", "M", "Q", "Q-MAR", "Y", "Y-JUN"])
@pytest.mark.parametrize("kind", ["parquet", "feather"])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_periods_are_their_first_days(frequency, kind, tmp_path):
    periods = pd.period_range("1969-11-20", periods=len(DATA), freq=frequency)
    getattr(DATA.set_axis(periods), f"to_{kind}")(path := tmp_path / f"t.{kind}")
    table = dyads.read(path)
    assert table.column_names == ("a", "b", "c")
    assert pd.to_datetime(list(table.labels.row_names)).tolist() == periods.start_time.tolist()


def test_an_index_and_categories_in_parquet(tmp_path):
    arms = pd.Categorical(["placebo", "drug"] * 15, ["placebo", "drug"])
    frame = DATA.assign(arm=arms).set_axis(pd.Index(RNG.normal(size=30), name="depth"))
    frame.to_parquet(tmp_path / "t.parquet")
    assert dyads.regress(tmp_path / "t.parquet", "a").column_names == ("b", "c", "arm=drug")


def test_one_of_several_tables(load):
    text = "".join(f"Returns of kind {i}\n{(DATA + i).to_csv(index=False)}\n" for i in range(3))
    with pytest.raises(dyads.InputError, match=r"3 tables.*--table"):
        load(text)
    assert_allclose(load(text, table=3).values, DATA + 2)
    with pytest.raises(dyads.InputError, match="no table 4"):
        load(text, table=4)


def test_what_unpacks_past_the_budget_is_refused(tmp_path):
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n3,4\n" * 2_000_000))
    assert "--memory" in command("svd", path, "--memory", "8MB", status=2)


def as_h5ad(form):
    def write(folder):
        data = anndata.AnnData(form(COUNTS), pd.DataFrame({"kind": ["T", "B"] * 6}, CELLS))
        data.var_names = GENES
        data.write_h5ad(folder / "t.h5ad")
        return folder / "t.h5ad"

    return write


def as_cell_ranger_folder(folder):
    with gzip.open(folder / "matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, COUNTS.T)
    features = "".join(f"ENSG{i}\t{name}\tGene Expression\n" for i, name in enumerate(GENES))
    (folder / "features.tsv.gz").write_bytes(gzip.compress(features.encode()))
    (folder / "barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(CELLS).encode()))
    return folder


def as_cell_ranger_file(folder):
    members = {name: getattr(COUNTS, name) for name in ("data", "indices", "indptr")}
    members |= {"shape": COUNTS.shape[::-1], "barcodes": np.array(CELLS, "S")}
    with h5py.File(folder / "t.h5", "w") as file:
        for name, values in (members | {"features/name": np.array(GENES, "S")}).items():
            file[f"matrix/{name}"] = values
    return folder / "t.h5"


@pytest.mark.parametrize(
    "write",
    [
        *map(as_h5ad, (sp.csr_matrix, sp.csc_matrix, lambda A: A.toarray())),
        as_cell_ranger_folder,
        as_cell_ranger_file,
    ],
    ids=["csr", "csc", "dense", "folder", "h5"],
)
@pytest.mark.filterwarnings("ignore:.*not unique")
def test_single_cells_keep_their_names(write, tmp_path):
    fit = dyads.pca(path := write(tmp_path), 2)
    assert (fit.row_names, fit.column_names[:3]) == (tuple(CELLS), tuple(GENES[:3]))
    assert_allclose(fit.scores, dyads.pca(COUNTS.toarray(), 2).scores, atol=1e-10)
    assert_allclose(fit.transform(path), fit.scores, atol=1e-10)
    assert path.suffix != ".h5ad" or fit.label_columns["kind"][:2] == ("T", "B")


def test_an_embedding_is_not_taken_for_a_missing_matrix(tmp_path):
    data = anndata.AnnData(obs=pd.DataFrame(index=CELLS), obsm={"X_umap": np.ones((12, 2))})
    data.write_h5ad(tmp_path / "t.h5ad")
    for given in data, tmp_path / "t.h5ad":
        with pytest.raises(dyads.InputError, match="obsm/X_umap"):
            dyads.pca(given, 1)
