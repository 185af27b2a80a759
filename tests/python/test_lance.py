"""Importing, adopting and exporting Lance datasets."""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from datetime import timedelta
from pathlib import Path

import lance
import lance_datasets
import pyarrow as pa
import pytest
from lance_datasets import OUTSIDE, PAYLOADS, write_v2

import ramet

KEYS = list(range(len(PAYLOADS)))


@pytest.fixture(scope="module", params=["newest", "11.0.0"])
def datasets(request, tmp_path_factory):
    """A folder of datasets that this release of pylance wrote."""
    folder = tmp_path_factory.mktemp("lance")
    if request.param == "newest":
        lance_datasets.write_all(folder)
        return folder
    if not os.environ.get("RAMET_OLD_LANCE"):
        pytest.skip("set RAMET_OLD_LANCE to a folder that holds pylance 11.0.0")
    printed = subprocess.check_output(
        [sys.executable, lance_datasets.__file__, folder],
        env=os.environ | {"PYTHONPATH": os.environ["RAMET_OLD_LANCE"]},
        text=True,
    )
    assert printed.strip() == request.param
    return folder


def payloads(store):
    return store["t"].scan(columns=["data"]).to_arrow()["data"].to_pylist()


def inodes(folder):
    return {path.stat().st_ino for path in Path(folder).rglob("*.blob")}


@pytest.mark.parametrize("name", ["v2", "old-2.0", "old-2.1", "plain"])
def test_every_kind_of_column_is_copied(datasets, open_store, tmp_path, name):
    source = shutil.copytree(datasets / name, tmp_path / "source")
    blobs = ["data"] if name == "plain" else None
    table = ramet.from_lance(source, open_store(), "t", key="id", blobs=blobs, message="import")
    assert (table.info()["key"], table.info()["blobs"]) == (["id"], ["data"])
    assert not table.schema.field("data").metadata
    assert all(path.stat().st_nlink == 1 for path in source.rglob("*.blob"))
    shutil.rmtree(source)
    store = open_store()
    assert payloads(store) == PAYLOADS
    assert [entry["message"] for entry in store.log()] == ["import"]


def test_adopted_sidecars_outlive_the_dataset(datasets, tmp_path):
    source = shutil.copytree(datasets / "v2", tmp_path / "source")
    sidecars = inodes(source)
    assert len(sidecars) == 4
    with ramet.open(tmp_path / "store") as store, warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        written = ramet.io_stats()["blob_write_bytes"]
        table = ramet.from_lance(source, store, "t", adopt=True, key="id")
        shutil.rmtree(source)
        table.insert({"id": 99})
        store.flush()
        table.delete(keys=[99])
        store.compact()
        store.cleanup(timedelta(0), grace=timedelta(0))
        assert ramet.io_stats()["blob_write_bytes"] == written
        assert inodes(tmp_path / "store") == sidecars
    with ramet.open(tmp_path / "store") as store:
        assert payloads(store) == PAYLOADS
        store.clone(tmp_path / "clone", deep=True).close()
    shutil.rmtree(tmp_path / "store")
    with ramet.open(tmp_path / "clone") as clone:
        assert payloads(clone) == PAYLOADS
        assert clone.verify()["payloads"] == 5


@pytest.mark.parametrize("adopt", [False, True])
@pytest.mark.parametrize("shape", ["written", "cloned", "cloned and compacted"])
def test_managed_blobs_are_imported(tmp_path, io_delta, shape, adopt):
    source = write_v2(tmp_path / "lance" / "a", metadata={"lance.blob.managed": "true"})
    if shape != "written":
        source = source.shallow_clone(str(tmp_path / "lance" / "b"), source.version)
    if shape == "cloned and compacted":
        source.optimize.compact_files()
    kinds = {found["kind"] for found in source.to_table()["data"].to_pylist() if found}
    assert kinds == {0, 5 if shape == "cloned and compacted" else 4}
    with ramet.open(tmp_path / "store") as store, io_delta() as used:
        ramet.from_lance(source, store, "t", adopt=adopt, key="id")
    assert (used["blob_write_bytes"] == 0) == adopt
    shutil.rmtree(tmp_path / "lance")
    with ramet.open(tmp_path / "store") as store:
        assert payloads(store) == PAYLOADS
        store.verify()


@pytest.fixture
def other_file_system(tmp_path):
    places = (Path(place) for place in ("/dev/shm", "/var/tmp") if os.access(place, os.W_OK))
    other = next((p for p in places if p.stat().st_dev != tmp_path.stat().st_dev), None)
    if not other:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir=other) as folder:
        yield Path(folder)


def test_sidecars_that_cannot_be_linked_are_referenced(
    datasets, other_file_system, open_store, store_uri
):
    source = shutil.copytree(datasets / "v2", other_file_system / "source")
    store = open_store()
    written = ramet.io_stats()["blob_write_bytes"]
    with pytest.warns(UserWarning, match="the dataset must keep them"):
        table = ramet.from_lance(source, store, "t", adopt=True, key="id")
    store.compact()
    assert ramet.io_stats()["blob_write_bytes"] == written
    assert payloads(open_store()) == PAYLOADS
    store.clone(f"{store_uri}-clone", deep=True).close()
    table.delete(keys=KEYS)
    store.compact()
    store.cleanup(timedelta(0), grace=timedelta(0))
    assert len(inodes(source)) == 4
    shutil.rmtree(source)
    assert payloads(open_store(f"{store_uri}-clone")) == PAYLOADS


@pytest.mark.parametrize("name", ["external", "based"])
def test_external_blobs_stay_external(datasets, open_store, name):
    ramet.from_lance(datasets / name, open_store(), "t", adopt=True)
    with pytest.raises(ramet.InvalidError, match="allow_external"):
        payloads(open_store())
    assert payloads(open_store(allow_external=datasets)) == [OUTSIDE, OUTSIDE[2:5]]


@pytest.mark.parametrize("adopt", [False, True])
def test_deletions_versions_and_added_columns_are_followed(tmp_path, monkeypatch, adopt):
    monkeypatch.setattr(ramet._lance, "_BATCH_BYTES", 100_000)
    dataset = write_v2(tmp_path / "source")
    dataset.delete("id = 3")
    dataset.add_columns({"twice": "2 * id"})
    dataset.tags.create("now", dataset.version)
    shallow = dataset.shallow_clone(tmp_path / "shallow", "now")
    with ramet.open(tmp_path / "store") as store:
        for name, source in (("t", dataset), ("shallow", shallow)):
            table = ramet.from_lance(source, store, name, adopt=adopt, key="id")
            assert table.scan(columns=["id", "data", "twice"]).to_pylist() == [
                {"id": key, "data": PAYLOADS[key], "twice": 2 * key} for key in KEYS if key != 3
            ]
        first = ramet.from_lance(dataset.checkout_version(1), store, "first", adopt=adopt, key="id")
        assert first.get_blobs(KEYS, "data") == PAYLOADS


def test_a_failed_import_leaves_no_table(tmp_path):
    write_v2(tmp_path / "source")
    max((tmp_path / "source").rglob("*.blob")).unlink()
    with ramet.open(tmp_path / "store") as store:
        with pytest.raises(ramet.Error, match=r"\.blob"):
            ramet.from_lance(tmp_path / "source", store, "t")
        assert store.tables() == []


NESTED = {
    "image": [{"bytes": data, "n": key} if key % 5 else None for key, data in enumerate(PAYLOADS)],
    "frames": [None, [], *([data, None, b"small"] for data in PAYLOADS[2:])],
    "clips": [[None, {"parts": [data], "n": 1}, {"parts": None, "n": 2}] for data in PAYLOADS],
}
NESTED_BLOBS = ["image.bytes", "frames", "clips.parts"]


@pytest.mark.parametrize("adopt", [False, True])
def test_nested_blobs_go_to_lance_and_back(open_store, tmp_path, adopt):
    rows = pa.table({"id": KEYS, **NESTED})
    store = open_store()
    store.create_table("t", rows, key="id", blobs=NESTED_BLOBS).to_lance(tmp_path / "out")
    dataset = lance.dataset(tmp_path / "out")
    assert dataset.schema.field("frames").type.value_type.extension_name == "lance.blob.v2"
    assert dataset.scanner(blob_handling="all_binary").to_table().to_pylist() == rows.to_pylist()
    dataset.delete("id = 3")
    with warnings.catch_warnings(action="ignore"):  # A bucket cannot link to the files.
        ramet.from_lance(dataset, store, "back", adopt, key="id")
    back = open_store(allow_external=[tmp_path / "out"])["back"]
    assert back.info()["blobs"] == NESTED_BLOBS
    assert back.scan(rows.column_names).to_pylist() == [r for r in rows.to_pylist() if r["id"] != 3]


def test_a_table_goes_to_lance_and_back(open_store, tmp_path):
    store = open_store()
    rows = pa.table(
        {
            "id": KEYS,
            "data": PAYLOADS,
            "vector": pa.array([[key, 0.5] for key in KEYS], pa.list_(pa.float32(), 2)),
            "text": [f"text {key}" for key in KEYS],
        }
    )
    table = store.create_table("t", rows, key="id", blobs=["data", "text"])
    table.to_lance(tmp_path / "out")
    dataset = lance.dataset(tmp_path / "out")
    assert dataset.to_table(columns=["id", "vector"]) == rows.select(["id", "vector"])
    files = dataset.take_blobs("data", indices=KEYS)
    assert [None if file is None else file.readall() for file in files] == PAYLOADS
    back = ramet.from_lance(dataset, store, "back", key="id")
    assert back.get_blobs(KEYS, "data") == PAYLOADS
    assert back.get_blob(1, "text") == b"text 1"
    with pytest.raises(OSError, match="already exists"):
        table.to_lance(tmp_path / "out")


def test_an_empty_table_goes_to_lance_and_back(open_store, tmp_path):
    store = open_store()
    schema = pa.schema([("id", pa.int64()), ("data", pa.large_binary())])
    store.create_table("t", schema, key="id", blobs=["data"]).to_lance(tmp_path / "out")
    back = ramet.from_lance(tmp_path / "out", store, "back")
    assert (back.schema, back.info()["blobs"], len(back)) == (schema, ["data"], 0)
