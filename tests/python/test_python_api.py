"""Each call of the package reaches the library with its arguments, and brings back its result."""

import io
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ramet

PETS = [
    {"id": 1, "name": "black cat", "image": b"one"},
    {"id": 2, "name": "brown dog", "image": None},
    {"id": 3, "name": "black bird", "image": b""},
]


@pytest.fixture
def db(open_store):
    return open_store()


@pytest.fixture
def pets(db):
    return db.create_table("pets", PETS, key="id", blobs=["image"])


def ids(table):
    return table["id"].to_pylist()


def test_rows_need_no_pyarrow(pets, store_uri, back_end):
    back_end.skip_unless_shared()
    script = f"""
import sys, ramet
table = ramet.open({store_uri!r}, **{back_end.options!r})["pets"]
table.upsert({{"id": 9, "image": b"nine"}})
assert table.get(9) == {{"id": 9, "name": None}} and table.get_blob(9, "image") == b"nine"
assert not {{"pyarrow", "numpy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_open_options(open_store):
    with pytest.raises(ramet.NotFoundError):
        open_store(create=False)
    open_store(sync=False, auto_maintain=False, memory_bytes=64 << 20).create_table("t", {"a": 1})
    with pytest.raises(ramet.NotFoundError, match="nowhere"):
        open_store(branch="nowhere")
    with pytest.raises(ramet.InvalidError, match="read-only"):
        open_store(read_only=True)["t"].insert({"a": 2})
    with pytest.raises(ramet.InvalidError, match="credentials"):
        open_store(credentials="elsewhere")


def test_tables_are_listed_renamed_and_dropped(db, pets):
    assert (db.tables(), list(db), "pets" in db, "cats" in db) == (["pets"], ["pets"], True, False)
    db.rename_table("pets", "cats")
    assert (pets.name, pets.store) == ("cats", db)
    db.drop_table("cats")
    with pytest.raises(ramet.NotFoundError, match="cats"):
        db["cats"]


def test_creating_with_data_is_one_commit_or_none(db):
    db.create_table("pets", PETS, key="id", message="hello", author="tester")
    entry = db.log(1)[0]
    assert (db.version, entry["message"], entry["author"]) == (1, "hello", "tester")
    assert abs(entry["time"] - datetime.now(UTC)) < timedelta(hours=1)
    with pytest.raises(ramet.ExistsError):
        db.create_table("twice", PETS + PETS, key="id")
    with db.transaction() as tx, pytest.raises(ramet.ExistsError):
        tx.create_table("twice", PETS + PETS, key="id")
    assert db.tables() == ["pets"]


def test_types_are_inferred_from_all_rows(open_store, tmp_path):
    path = tmp_path / "payload"
    path.write_bytes(b"0123456789")
    vector = np.ones(2, "float32")
    rows = [
        {"id": 1, "a": path, "b": io.BytesIO(b"file"), "c": ramet.External(path, 2, 3)},
        {"id": 2, "a": b"bytes", "d": None, "vector": vector},
    ]
    table = open_store(allow_external=tmp_path).create_table("t", rows, key="id", blobs="d")
    assert sorted(table.info()["blobs"]) == ["a", "b", "c", "d"]
    assert table.schema.field("vector").type == pa.list_(pa.float32(), 2)
    assert [table.get_blob(1, name) for name in "abcd"] == [b"0123456789", b"file", b"234", None]


def test_blob_limits_decide_placement(db, store_uri):
    blobs = {"small": ramet.Blob(), "large": ramet.Blob(packed_bytes=10, dedup=False)}
    rows = pa.table({"id": [1, 2], "small": [b"s" * 100] * 2, "large": [b"l" * 100] * 2})
    before = ramet.io_stats()["blob_write_bytes"]
    table = db.create_table("t", rows, key="id", blobs=blobs, format="arrow")
    db.flush()
    assert ramet.io_stats()["blob_write_bytes"] - before == 200
    assert table.info()["format"] == "arrow"


class OnlyArray:
    def __init__(self, batch):
        self.__batch = batch

    def __arrow_c_array__(self, requested_schema=None):
        return self.__batch.__arrow_c_array__()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda table: table,
        lambda table: table.to_reader(),
        lambda table: table.to_batches(1),
        lambda table: iter([table.slice(0, 1), table.slice(1)]),
        lambda table: OnlyArray(table.to_batches()[0]),
        lambda table: table.to_batches()[0].to_struct_array(),
        lambda table: (row for row in table.to_pylist()),
    ],
)
def test_forms_of_data(db, wrap):
    rows = pa.Table.from_pylist(PETS)
    table = db.create_table("t", wrap(rows), key="id")
    assert table.upsert(wrap(rows)).rows == 3
    assert table.scan().to_pylist() == PETS


@pytest.mark.parametrize(
    "data", [None, "text", [1], [{"id": 1}, 2], pa.array([1]), pa.chunked_array([[1]])]
)
def test_what_is_not_data_is_refused(db, pets, data):
    with pytest.raises(ramet.InvalidError):
        pets.upsert(data)
    with pytest.raises(ramet.InvalidError):
        db.create_table("t", data)


def test_batches_must_fit_the_table_or_the_first(db, tmp_path):
    batches = [pa.table({"a": [1]}), pa.table({"a": [1.5]})]
    with pytest.raises(ramet.InvalidError, match=r"row 1: the float 1\.5 does not fit int64"):
        db.create_table("t", batches)
    with pytest.raises(ramet.InvalidError, match="those before it"):
        ramet.write_file(batches, tmp_path / "file.parquet")


def test_a_table_or_scan_is_data(db, pets):
    assert db.create_table("a", pets.scan(where="id > 1")).count() == 2
    assert db.create_table("b", pets).schema.names == ["id", "name", "image"]


def test_writes_report_their_commit(db, pets, open_store):
    commit = pets.insert({"id": 4}, message="four", expected_version=1)
    assert commit == ramet.Commit(version=2, rows=1, id=db.log()[0]["id"])
    with pytest.raises(ramet.ConflictError):
        pets.insert({"id": 5}, expected_version=1)
    with pytest.raises(ramet.ExistsError):
        pets.insert({"id": 4})
    assert pets.insert([]) == ramet.Commit(2, 0, "")
    assert pets.update({"name": "x"}, where="id > ?", params=[2]).rows == 2
    assert pets.update({"name": "y"}, keys=[1]).rows == 1
    assert pets.delete(keys=[]).rows == 0
    assert pets.delete(keys=[2, 99]).rows == 1
    assert pets.delete(where="id = 4").rows == 1
    assert open_store()["pets"].scan("name").to_pylist() == [{"name": "x"}, {"name": "y"}]
    for selection in ({}, {"where": "true", "keys": [1]}):
        with pytest.raises(ramet.InvalidError, match="exactly one"):
            pets.delete(**selection)


def test_lookups(pets):
    assert pets.get(1) == {"id": 1, "name": "black cat"}
    assert pets.get(1, ["image"]) == {"image": b"one"}
    assert pets.get(9) is None
    assert ids(pets.get_many([3, 9, 1], missing="skip")) == [3, 1]
    assert pets.get_many([9, 1], ["name"], "null")["name"].to_pylist() == [None, "black cat"]
    assert pets.get_many([]).schema.names == ["id", "name"]
    assert ids(pets.take([2, 0, 2])) == [3, 1, 3]
    assert (len(pets), pets.count("name LIKE ?", ["black%"])) == (3, 2)
    with pytest.raises(ramet.NotFoundError):
        pets.get_many([9])
    with pytest.raises(ramet.InvalidError, match="'skip'"):
        pets.get_many([1], missing="ignore")
    with pytest.raises(ramet.InvalidError, match="integer"):
        pets.take([1.0])


def test_composite_keys_are_tuples(db):
    table = db.create_table("t", [{"a": 1, "b": "x"}, {"a": 1, "b": "y"}], key=["a", "b"])
    assert table.get((1, "y")) == {"a": 1, "b": "y"}
    assert table.get_many([(1, "y"), (1, "x")])["b"].to_pylist() == ["y", "x"]


def test_a_scan_is_fixed_and_can_be_read_again(db, pets):
    params = [1]
    scan = pets.scan(["id"], "id > ?", params)
    params[0] = 2
    pets.delete(keys=[2])
    db.close()
    assert ids(scan.to_arrow()) == ids(pa.table(scan)) == ids(scan.to_reader().read_all()) == [2, 3]
    assert (scan.count(), sum(map(len, scan)), scan.schema.names) == (2, 2, ["id"])
    assert "where='id > ?'" in repr(scan)


def test_scan_limits_and_parts(pets):
    assert ids(pets.scan(limit=1, offset=1).to_arrow()) == [2]
    assert (pets.scan(offset=1).count(), pets.scan(limit=1).count()) == (2, 1)
    assert [row["id"] for part in pets.scan().parts(5) for row in part.to_pylist()] == [1, 2, 3]
    for bad in (
        lambda: pets.scan(limit=1).parts(2),
        lambda: pets.scan().parts(0),
        lambda: pets.scan(limit=-1).count(),
        lambda: pets.scan(where="id >"),
    ):
        with pytest.raises(ramet.InvalidError):
            bad()


def test_payloads(pets):
    assert pets.get_blobs([1, 2, 3, 1], "image") == [b"one", None, b"", b"one"]
    assert [pets.get_blob(key, "image") for key in (1, 2, 3)] == [b"one", None, b""]
    assert pets.open_blob(2, "image") is None
    for read in (pets.get_blob, pets.open_blob):
        with pytest.raises(ramet.NotFoundError):
            read(9, "image")
    pets.upsert(pets.get(1))
    assert pets.get_blob(1, "image") == b"one"


def test_a_payload_is_a_seekable_file(pets):
    payload = os.urandom(5 << 20)
    pets.upsert({"id": 1, "image": io.BytesIO(payload)})
    with pets.open_blob(1, "image") as file:
        assert file.read(10) + file.read() == payload
        assert (file.seek(-5, os.SEEK_END), file.read(99)) == (len(payload) - 5, payload[-5:])
        assert (file.seek(10, os.SEEK_END), file.read(1), file.read()) == (
            len(payload) + 10,
            b"",
            b"",
        )
        with pytest.raises(ValueError, match="seek"):
            file.seek(-1)
    with pytest.raises(ValueError, match="closed"):
        file.read()


def test_columns_change(pets, open_store):
    pets.add_column("age", "int8", 3, nullable=False)
    pets.widen_column("age", pa.int32())
    pets.rename_column("age", "years")
    pets.drop_column("name")
    pets.add_column("sound", pa.binary(), blob=True)
    fresh = open_store()["pets"]
    assert fresh.schema.field("years") == pa.field("years", pa.int32(), nullable=False)
    assert fresh.get(1) == {"id": 1, "years": 3}
    assert fresh.info()["blobs"] == ["image", "sound"]
    with pytest.raises(ramet.InvalidError, match="not a pyarrow type"):
        pets.add_column("x", "no such type")


def test_fill_column(pets):
    pets.fill_column("size", lambda b: [len(n) for n in b["name"].to_pylist()], inputs=["name"])
    pets.fill_column("v", lambda b: np.ones((len(b), 2), "float32") * len(pets), inputs=["id"])
    assert pets.get(3, ["size", "v"]) == {"size": 10, "v": [3.0, 3.0]}
    assert pets.schema.field("v").type == pa.list_(pa.float32(), 2)


def test_staged_writes_commit_together(db, pets, tmp_path):
    (tmp_path / "five").write_bytes(b"five")
    tickets = [
        pets.stage(pa.table({"id": [1], "name": ["new"]})),
        pets.stage([{"id": 5, "image": tmp_path / "five"}, {"id": 6, "image": b"six"}]),
    ]
    with pytest.raises(ramet.ExistsError):
        pets.commit_staged(tickets)
    commit = pets.commit_staged(tickets, mode="upsert")
    assert (commit.version, commit.rows) == (2, 3)
    assert pets.get_blobs([5, 6], "image") == [b"five", b"six"]
    assert pets.get(1)["name"] == "new"


def test_transactions(db, pets):
    with db.transaction(message="both") as tx:
        inside = tx["pets"]
        inside.delete(keys=[1])
        tx.create_table("more", {"a": 1})
        assert (len(inside), len(pets)) == (2, 3)
    assert (tx.result.version, db.log()[0]["message"], len(db["more"])) == (2, "both", 1)
    with pytest.raises(ramet.InvalidError, match="transaction is over"):
        inside.get(2)
    with pytest.raises(KeyError), db.transaction() as tx:
        tx["pets"].delete(keys=[2])
        raise KeyError
    with db.transaction() as tx:
        tx["pets"].delete(keys=[2])
        tx.rollback()
    assert (db.version, len(pets), tx.result) == (2, 2, None)


def test_vector_search(db):
    rows = [{"id": i, "v": np.array([i, 1], "float32")} for i in range(5)]
    table = db.create_table("t", rows, key="id")
    for query in ([3, 1], np.array([3.0, 1.0]), pa.array([3.0, 1.0])):
        assert table.search(query, k=1, columns=["id"]).to_pylist() == [{"id": 3, "_distance": 0}]
    for queries in ([[4, 1], [0, 1]], np.array([[4, 1], [0, 1]])):
        found = table.search(queries, k=1)
        assert (ids(found), found["_query"].to_pylist()) == ([4, 0], [0, 1])
    assert ids(table.search([1, 0], k=1, metric="dot", where="id < ?", params=[3])) == [2]
    for bad in ([], [[1, 2], [1]], "ab", 5):
        with pytest.raises(ramet.InvalidError, match="vector"):
            table.search(bad)


def test_indexes_and_text_search(pets):
    pets.create_index("name", "text")
    pets.create_index("name")
    pets.drop_index("name")
    assert pets.info()["indexes"] == [{"column": "name", "kind": "text"}]
    assert ids(pets.search(text="dog", text_column="name")) == [2]


def test_refs_and_tags(db, pets):
    db.tag("first")
    pets.delete(keys=[1])
    db.tag("again", at=1)
    for ref in (1, np.int64(1), "first", "again", "main@1", db.log()[1]["time"]):
        assert len(db.at(ref)["pets"]) == 3
    assert len(db.at(datetime.now())["pets"]) == 2
    db.delete_tag("again")
    assert [(tag["name"], tag["version"]) for tag in db.tags()] == [("first", 1)]
    assert (db.restore("first").version, len(pets)) == (3, 3)
    with pytest.raises(ramet.InvalidError, match="a ref is"):
        db.at(1.5)


def test_branches_diff_history_and_merge(db, pets):
    db.fork("trial", at=1)["pets"].update({"name": "theirs"}, keys=[1])
    pets.update({"name": "ours"}, keys=[1], author="tester")
    assert db.branch("trial").branch_name == "trial"
    assert pets.diff(1).to_pylist() == [{"id": 1, "name": "ours", "_change": "update"}]
    assert pets.history(1, ["name"])["_author"].to_pylist() == [None, "tester"]
    with pytest.raises(ramet.ConflictError) as caught:
        db.merge("trial")
    assert [(c["table"], c["column"]) for c in caught.value.conflicts] == [("pets", "name")]
    db.merge("trial", on_conflict="theirs")
    assert pets.get(1)["name"] == "theirs"
    db.delete_branch("trial")
    assert [branch["name"] for branch in db.branches()] == ["main"]


def test_maintenance_gives_reports(db, pets):
    pets.insert({"id": 4})
    assert db.flush()["rows"] > 0
    assert db.stats()["backlog_rows"] == 0
    for run in (db.compact, db.repack, db.verify, db.du):
        assert isinstance(run(), dict)
    db.cleanup(timedelta(0), dry_run=True)
    assert len(db.at(1)["pets"]) == 3
    db.cleanup(timedelta(0), grace=timedelta(0))
    with pytest.raises(ramet.ExpiredError):
        db.at(1)
    with pytest.raises(ramet.InvalidError, match="timedelta"):
        db.cleanup(7)


def test_clones_and_pins(db, pets, store_uri):
    with db.clone(f"{store_uri}-deep", deep=True) as deep:
        assert (deep["pets"].get_blob(1, "image"), db.pins()) == (b"one", [])
    with db.clone(f"{store_uri}-shallow") as shallow:
        assert len(shallow["pets"]) == 3
    (pin,) = db.pins()
    db.unpin(pin["name"])
    assert db.pins() == []


def test_damage_raises_corrupt_error_from_every_reader(tmp_path):
    rows = pa.table({"id": range(50_000), "noise": np.random.default_rng(0).random(50_000)})
    with ramet.open(tmp_path) as db:
        db.create_table("t", rows, key="id")
        db.flush()
    (segment,) = Path(tmp_path, "data").iterdir()
    content = bytearray(segment.read_bytes())
    content[len(content) // 2] ^= 1
    segment.chmod(0o644)
    segment.write_bytes(content)
    budget = ramet.cache_stats()["budget"]
    ramet.set_cache_size(0)
    try:
        assert ramet.cache_stats()["bytes"] == 0
        with ramet.open(tmp_path) as db:
            scan = db["t"].scan()
            for read in (
                scan.to_arrow,
                lambda: scan.to_reader().read_all(),
                lambda: db.create_table("copy", scan),
            ):
                with pytest.raises(ramet.CorruptError):
                    read()
            with pytest.raises(ramet.CorruptError) as caught:
                db.verify()
            assert caught.value.report
    finally:
        ramet.set_cache_size(budget)


@pytest.mark.parametrize(
    ("format", "read"),
    [
        ("parquet", pq.read_table),
        ("arrow", lambda path: pa.ipc.open_file(path).read_all()),
        ("arrow_stream", lambda path: pa.ipc.open_stream(path).read_all()),
    ],
)
def test_plain_files(tmp_path, format, read):
    ramet.write_file(PETS, tmp_path / "file", format)
    assert read(tmp_path / "file").to_pylist() == PETS
    assert ramet.read_file(tmp_path / "file").read_all().to_pylist() == PETS


def test_a_failed_write_leaves_no_file(tmp_path):
    def batches():
        yield pa.table({"a": [1]})
        raise KeyError

    with pytest.raises(KeyError):
        ramet.write_file(batches(), tmp_path / "file")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ramet.NotFoundError):
        ramet.read_file(tmp_path / "file")
    with pytest.raises(ramet.StorageError, match="absent"):
        ramet.write_file(PETS, tmp_path / "absent" / "file")
