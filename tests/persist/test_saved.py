"""Saved models: exact round trips, the files of earlier releases, and damaged files."""

import dataclasses
import datetime
import decimal
import json
import zipfile
import zlib
from collections.abc import Mapping
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dyads
from support.matrices import rng
from support.results import COLUMNS, KINDS, X, Y, example


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def again(result, path):
    dyads.save(result, path)
    return dyads.load(path)


def assert_identical(found, expected):
    if dataclasses.is_dataclass(expected):
        assert type(found) is type(expected)
        for field in dataclasses.fields(expected):
            if field.name != "replay":  # a path leaves its data behind
                assert_identical(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, Mapping):
        assert_identical(tuple(found.items()), tuple(expected.items()))
    elif isinstance(expected, tuple):
        assert type(found) is type(expected)
        for pair in zip(found, expected, strict=True):
            assert_identical(*pair)
    else:
        assert_array_equal(found, expected, strict=isinstance(expected, np.ndarray))
        assert isinstance(found, str) == isinstance(expected, str)


def rewritten(path, change, *, sealed=False):
    """Edit the members as NumPy reads them. `sealed` renews the checksum, by the manual."""
    with np.load(path) as archive:
        members = dict(archive)
    change(members)
    np.savez(path, **members)
    if sealed:
        with zipfile.ZipFile(path) as archive:
            lines = sorted(f"{m.filename} {m.CRC}\n" for m in archive.infolist())
        text = "".join(line for line in lines if not line.startswith("checksum"))
        np.savez(path, **members | {"checksum": zlib.crc32(text.encode())})


def described(change):
    def edit(members):
        description = json.loads(members["description"].item())
        change(description)
        members["description"] = np.array(json.dumps(description).encode())

    return edit


@pytest.mark.parametrize("kind", KINDS)
def test_a_round_trip_changes_nothing(kind, path):
    loaded = again(example(kind), path)
    assert_identical(loaded, example(kind))
    assert repr(loaded) == repr(example(kind))


def test_columns_are_matched_by_name_after_loading(path):
    table = pd.DataFrame(X, columns=COLUMNS)
    loaded = again(model := dyads.pca(table, 2), path)
    assert_allclose(loaded.transform(table[list("dbca")]), model.scores, atol=1e-12)
    with pytest.raises(dyads.InputError, match="'c'"):
        loaded.transform(table[list("abd")])


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.complex128])
def test_types_of_numbers_survive(dtype, path):
    assert_identical(again(result := dyads.svd(X.astype(dtype)), path), result)


def test_labels_keep_their_types(path):
    moment = datetime.datetime(2024, 3, 31, 1, 30)
    labels = (
        *("é\n\ud800", "1", 1, 2.5, 10**30, True, None, ("north", 2), b"\x00", float("inf")),
        *(moment, moment.date(), moment.time(), moment.replace(tzinfo=ZoneInfo("Europe/Oslo"))),
        *(datetime.timedelta(days=10**6, microseconds=1), decimal.Decimal("0.10")),
    )
    result = dataclasses.replace(example("svd"), row_names=labels)
    assert repr(again(result, path).row_names) == repr(labels)


def test_labels_of_numpy_and_pandas_become_plain(path):
    labels = np.int64(3), np.datetime64("2024-01-02", "ns"), pd.NaT, pd.Period("2024Q1")
    loaded = again(dataclasses.replace(example("svd"), row_names=labels), path)
    assert loaded.row_names == (3, datetime.datetime(2024, 1, 2), None, "2024Q1")


def test_tables_of_a_pandas_fit_come_back_equal(path):
    index = pd.MultiIndex.from_product(
        [["x", "y"], pd.date_range("2024", periods=12)], names=["s", "t"]
    )
    model = dyads.pca(pd.DataFrame(X, index, [10, 20, 30, 40]).assign(site="here"), 2)
    for name, table in again(model, path).tables().items():
        pd.testing.assert_frame_equal(table, model.tables()[name])


def test_a_saved_path_leaves_its_data_behind(path):
    data = rng(0).normal(size=(2000, 4))
    loaded = again(dyads.subset_path(data, data[:, 1] + rng(1).normal(size=2000)), path)
    assert path.stat().st_size < data.nbytes / 4
    assert loaded.best("bic").support.tolist() == [1]
    with pytest.raises(dyads.InputError, match="criterion='cv'"):
        loaded.best("cv")
    path_with_cv = dyads.subset_path(X, Y, criterion="cv", folds=3)
    assert again(path_with_cv, path).best("cv").k == path_with_cv.k


def test_an_array_that_is_not_in_memory_is_saved_by_blocks(path, twenty_cells_at_once):
    class Elsewhere:
        shape, dtype = X.shape, X.dtype

        def __getitem__(self, rows):
            assert X[rows].size <= 20
            return X[rows]

    assert_array_equal(again(dataclasses.replace(example("svd"), U=Elsewhere()), path).U, X)


def test_numpy_alone_can_read_it_and_equal_results_give_equal_bytes(path):
    dyads.save(example("pca"), path)
    first = path.read_bytes()
    with np.load(path, allow_pickle=False) as archive:
        assert_array_equal(archive["model.components"], example("pca").components)
        assert json.loads(archive["description"].item())["model"]["k"] == 2
    dyads.save(dyads.load(path), path)
    assert path.read_bytes() == first


def test_damage_anywhere_is_reported_or_harmless(path):
    dyads.save(example("low_rank"), path)
    whole = path.read_bytes()
    for place in range(0, len(whole), 13):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x5A]) + whole[place + 1 :])
        try:
            loaded = dyads.load(path)
        except dyads.InputError as error:
            assert "damaged" in str(error)  # noqa: PT017
        else:
            assert_identical(loaded, example("low_rank"))
    for size in 0, 10, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:size])
        with pytest.raises(dyads.InputError, match="damaged"):
            dyads.load(path)


@pytest.mark.parametrize(
    ("change", "sealed", "message"),
    [
        (lambda m: m.update(dyads_format=3), False, "format 3.*newer"),
        (lambda m: m.pop("dyads_format"), False, "not a model"),
        (lambda m: m.pop("model.mean"), False, "damaged"),
        (lambda m: m.update({"model.mean": np.zeros(4)}), False, "changed since"),
        (lambda m: m.update({"model.mean": np.array([print], object)}), True, "damaged"),
        (described(lambda d: d.update(kind="os.system")), True, "'os.system'.*newer"),
        (described(lambda d: d["model"].update(later=1)), True, "'later'.*newer"),
        (described(lambda d: d["model"].pop("k")), True, "damaged"),
    ],
)
def test_a_changed_file_is_refused(change, sealed, message, path):
    dyads.save(example("pca"), path)
    rewritten(path, change, sealed=sealed)
    with pytest.raises(dyads.InputError, match=message):
        dyads.load(path)


def test_wrong_arguments(path):
    for call, message in [
        (lambda: dyads.load(path), "Cannot read"),
        (lambda: dyads.load(None), "name of a file"),
        (lambda: dyads.save(path, example("pca")), "a result of dyads and then a path"),
        (lambda: dyads.save(example("pca"), path.parent), "a folder"),
    ]:
        with pytest.raises(dyads.InputError, match=message):
            call()
    assert not path.exists()


def test_every_kind_of_result_has_an_example():
    exported = (getattr(dyads, name) for name in dyads.__all__)
    results = {x for x in exported if "certificate" in getattr(x, "__dataclass_fields__", ())}
    assert {type(example(kind)) for kind in KINDS} == results
