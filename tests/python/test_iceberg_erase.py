"""No publication keeps or serves an erased row."""

import subprocess
import sys

import iceberg_readers as readers
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.avro.file import AvroFile
from pyiceberg.io.pyarrow import PyArrowFileIO
from test_iceberg import KILLED, catalog, in_catalog  # noqa: F401

import ramet
from ramet import _iceberg

SECRET = "zz-secret-zz"  # The greatest name, so it is a bound in the manifests.


def people(store, name="people", secret=SECRET):
    """The unsigned column makes every segment need a copy."""
    columns = {"id": pa.array(range(3), pa.uint8()), "name": ["Ada", secret, "Cy"]}
    photos = [who.encode() * 3000 for who in columns["name"]]
    return store.create_table(
        name, pa.table(columns | {"photo": photos}), key="id", blobs=["photo"]
    )


def holders(folder):
    """The files that have the secret, in their bytes or once they are decoded."""

    def content(path):
        if path.suffix == ".parquet":
            return str(pq.read_table(path).to_pylist()).encode()
        if path.suffix == ".avro":
            with AvroFile(PyArrowFileIO().new_input(str(path))) as records:
                return str(list(records)).encode()
        return path.read_bytes()

    return {path for path in readers.sizes(folder) if SECRET.encode() in content(path)}


@pytest.mark.disk_only
@pytest.mark.parametrize("caller", ["python", "command"])
def test_nothing_is_left_in_the_store_a_location_or_a_catalog(
    open_store,
    store_uri,
    tmp_path,
    cli,
    catalog,  # noqa: F811
    caller,
):
    store = open_store()
    table, outside = people(store, "t"), tmp_path / "outside"
    others = people(store, "pets", "Rex").to_iceberg()
    made = [table.snapshot().to_iceberg(), store.fork("trial")["t"].to_iceberg()]
    made.append(table.to_iceberg(outside, catalog))
    table.delete(keys=[1])  # The copy goes on holding it.
    made.append(table.to_iceberg(outside, catalog))
    subprocess.run([sys.executable, "-c", KILLED, store_uri])
    assert {".parquet", ".avro"} <= {p.suffix for p in holders(f"{store_uri}/published")}
    if caller == "python":
        report = store.erase("t", where="name = ?", params=[SECRET])
    else:
        report = cli.json("erase", store_uri, "t", "1", "--yes")
        store = open_store()
    wanted = {"iceberg/main/t", "iceberg/trial/t", str(outside)}
    assert set(report["publications_withdrawn"]) == wanted
    assert not holders(tmp_path)
    assert [pin["note"] for pin in store.pins()] == ["iceberg/main/pets"]
    for published in made:
        with pytest.raises(FileNotFoundError):
            readers.with_pyiceberg(published)
    with pytest.raises(FileNotFoundError):
        in_catalog(catalog)
    assert readers.fetch(readers.with_polars(others)["photo"][1]) == b"Rex" * 3000
    again = store["t"].to_iceberg(outside, catalog)
    assert (
        in_catalog(catalog)["name"] == readers.with_polars(again.location)["name"] == ["Ada", "Cy"]
    )
    assert not holders(tmp_path)
    store.verify()


def test_a_publisher_that_an_erasure_overtakes_takes_its_files_back(open_store, monkeypatch):
    store, describe = open_store(), _iceberg.describe
    table = people(store)

    def overtake(plan, add):
        open_store().erase("people", keys=[1])
        return describe(plan, add)

    with monkeypatch.context() as patch, pytest.raises(ramet.StorageError, match="again"):
        patch.setattr(_iceberg, "describe", overtake)
        table.to_iceberg()
    store = open_store()
    assert store.du()["published_bytes"] == 0
    assert not store.pins()
    assert readers.with_pyiceberg(store["people"].to_iceberg())["name"] == ["Ada", "Cy"]
