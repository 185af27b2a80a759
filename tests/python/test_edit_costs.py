"""An edit costs what it changes, in bytes written, in memory and in the log."""

import subprocess
import sys
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

import ramet

COUNT = 6000
NOW = timedelta(0)


def vectors(count, plus=0):
    values = np.random.default_rng(0).random(count * 384, "float32") + plus
    return pa.table(
        {
            "id": np.arange(count),
            "label": np.zeros(count, "int32"),
            "score": np.zeros(count, "int32"),
            "v": pa.FixedSizeListArray.from_arrays(values, 384),
        }
    )


DATA = vectors(COUNT)


def relabelled(data, ids, name, value):
    """`data` after a write to the rows `ids`, in that order."""
    places = {key: place for place, key in enumerate(data["id"].to_pylist())}
    moved = [places[key] for key in ids]
    written = data.take(moved)
    index = data.schema.get_field_index(name)
    written = written.set_column(index, name, pa.array([value] * len(moved), pa.int32()))
    kept = pa.array(sorted(set(places.values()) - set(moved)), pa.int64())
    return pa.concat_tables([data.take(kept), written])


def upsert(table, ids, name, value):
    return table.upsert(pa.table({"id": list(ids), name: [value] * len(ids)}))


@pytest.fixture(params=["parquet", pytest.param("arrow", marks=pytest.mark.disk_only)])
def table(request, open_store):
    return open_store(sync=False).create_table("t", DATA, key="id", format=request.param)


@pytest.mark.parametrize("step", [pytest.param(1, marks=pytest.mark.disk_only), 2])
@pytest.mark.parametrize("way", ["update", "upsert"])
def test_relabelling_does_not_copy_the_vectors(open_store, table, io_delta, way, step):
    size, ids = table.info()["bytes"], range(0, COUNT, step)
    with io_delta() as used:
        if way == "update":
            table.update({"label": 1}, where=f"id % {step} = 0")
        else:
            upsert(table, ids, "label", 1)
        table.store.close()  # Maintenance counts too.
    assert used["write_bytes"] < size * 0.05
    store = open_store()
    assert store["t"].scan().to_arrow() == relabelled(DATA, ids, "label", 1)
    assert store["t"].diff(1, [])["id"].to_pylist() == list(ids)
    assert store["t"].info()["bytes"] < size * 1.05
    assert store.verify()["problems"] == []


@pytest.mark.disk_only
def test_writes_by_column_build_on_each_other(open_store, table, io_delta):
    expected = DATA
    edits = [
        (range(0, COUNT, 2), "label"),
        (range(COUNT), "label"),
        (range(0, COUNT, 3), "score"),
        (range(1, COUNT, 3), "label"),
    ]
    for value, (ids, name) in enumerate(edits, 1):
        with io_delta() as used:
            upsert(table, ids, name, value)
        assert used["write_bytes"] < 500_000
        expected = relabelled(expected, ids, name, value)
        assert open_store()["t"].scan().to_arrow() == expected
    backwards = range(COUNT - 1, 0, -2)
    upsert(table, backwards, "score", 9)
    expected = relabelled(expected, backwards, "score", 9)
    table.store.cleanup(NOW, grace=NOW)
    assert open_store()["t"].scan().to_arrow() == expected
    table.store.compact()
    assert open_store()["t"].scan().to_arrow() == expected


@pytest.mark.disk_only
def test_a_write_by_column_does_not_revive_files_that_a_cleanup_takes(open_store, table):
    table.delete(keys=[0])
    with pytest.raises(ramet.ConflictError), table.store.transaction() as transaction:
        transaction["t"].update({"label": 1}, where="true")
        other = open_store()
        other.compact()
        other.cleanup(NOW)
    assert open_store()["t"].scan().to_arrow() == DATA[1:]


@pytest.mark.disk_only
@pytest.mark.parametrize("wide", ["ours", "theirs"])
def test_a_merge_of_narrow_columns_does_not_copy_the_vectors(open_store, table, io_delta, wide):
    sides = [table, table.store.fork("other")["t"]]
    plain, filled = sides if wide == "theirs" else reversed(sides)
    plain.update({"label": 1}, where="id % 3 > 0")
    filled.fill_column(
        "v", lambda batch: np.asarray(batch["v"].flatten()).reshape(-1, 384) + 1, ["v"]
    )
    with io_delta() as used:
        table.store.merge("other")
    assert used["write_bytes"] < DATA.nbytes * 0.05
    found = open_store()["t"].scan().to_arrow().sort_by("id")
    assert found["label"].to_pylist() == [int(key % 3 > 0) for key in range(COUNT)]
    assert found["v"].combine_chunks() == vectors(COUNT, plus=1)["v"].combine_chunks()


WIDE = """
import os, sys
import pyarrow as pa
import ramet

def peak():
    return int(next(s for s in open("/proc/self/status") if s.startswith("VmHWM")).split()[1]) << 10

def wide(first):
    texts = [os.urandom(50_000).hex()] * 100
    ids = list(range(first, first + 100))
    return pa.record_batch({"id": ids, "a": [0] * 100, "b": [0] * 100, "text": texts})

path, way, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
store = ramet.open(path, memory_bytes=64 << 20, sync=False, auto_maintain=False)
if way == "create":
    store.create_table("t", map(wide, range(0, count, 100)), key="id")
    store.fork("other")["t"].update({"b": 1}, where="true")
    sys.exit()
table = store.fork(way)["t"]
backwards = pa.table({"id": range(count - 1, -1, -1), "a": [1] * count})
before = peak()
if way == "update":
    table.update({"a": 1}, where="true")
elif way == "upsert":
    table.upsert(backwards)
elif way == "merge":
    table.upsert(backwards)
    table.store.merge("other")
elif way == "fill":
    table.fill_column("a", lambda batch: [1] * len(batch), ["text"])
elif way == "compact":
    table.add_column("default", "string", "x" * 100_000)
    table.update({"a": 1}, where="true")
    table.store.compact()
print(peak() - before)
assert table.count("a = 1") == count
"""


def run_wide(path, way, count):
    command = [sys.executable, "-c", WIDE, path, way, str(count)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module")
def wide(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "store"
    run_wide(path, "create", request.param)
    return path, request.param


@pytest.mark.parametrize(
    ("wide", "way"),
    [
        (2000, "update"),
        (2000, "merge"),  # After an upsert.
        *(
            pytest.param(10_000, way, marks=pytest.mark.long)
            for way in ("update", "upsert", "merge", "fill", "compact")
        ),
    ],
    indirect=["wide"],
)
def test_wide_rows_are_edited_within_the_budget(wide, way):
    path, count = wide
    assert int(run_wide(path, way, count)) < (64 + 192) << 20


@pytest.mark.disk_only
@pytest.mark.parametrize("way", ["upsert", "mixed upsert", "update", "fill"])
def test_the_record_limit_holds_for_what_is_stored(open_store, io_delta, way):
    store = open_store(sync=False, auto_maintain=False)
    table = store.create_table(
        "t", pa.schema({"id": "int64", "n": "int64", "text": "string"}), key="id"
    )
    text = "x" * 20_000
    for first in range(0, 400, 40):
        table.insert([{"id": i, "n": 0, "text": text} for i in range(first, first + 40)])
    with io_delta() as used:
        if way == "upsert":
            upsert(table, range(400), "n", 1)
        elif way == "mixed upsert":
            table.upsert(
                [{"id": i, "n": 1} | ({"text": text} if i % 20 == 0 else {}) for i in range(400)]
            )
        elif way == "update":
            table.update({"n": 1}, where="true")
        else:
            table.fill_column("n", lambda batch: [1] * len(batch), ["id"])
    assert used["log_write_bytes"] < 3 << 20
    assert open_store()["t"].count("n = 1 AND text = ?", [text]) == 400
    assert open_store()["t"].info()["segments"] <= 10
