"""A reader that was written from docs/format.md gives what Ramet gives."""

import datetime
import decimal
import shutil

import pyarrow as pa
import pytest
from format_columns import Corrupt
from format_reader import OPERATIONS, PAYLOADS, UNREADABLE, Reader
from new_features import FEATURES
from test_compatibility import BLOB, KEPT, LICENCES, document, every_type, write_store

import ramet

NOW = datetime.timedelta(0)
FORMATS = ["parquet", "arrow"]


@pytest.fixture
def store(tmp_path):
    with ramet.open(tmp_path / "store", auto_maintain=False, sync=False) as store:
        yield store


def compare(reader, state, store):
    tables = reader.tables(state)
    assert (state.version, sorted(tables)) == (store.version, store.tables())
    for name, found in tables.items():
        wanted = store[name].scan(found.column_names).to_arrow()
        assert [n for n in found.column_names if n != "_id"] == store[name].schema.names
        assert found.schema.equals(wanted.schema, check_metadata=True)
        # Equal rows may have different dictionaries.
        assert found.equals(wanted) or found.to_pylist() == wanted.to_pylist()


def check(path):
    """Compares every branch and tag, and gives the features that the reader met."""
    reader = Reader(path)
    allowed = [LICENCES, path.parent]
    with ramet.open(path, read_only=True, allow_external=allowed) as store:
        assert {name: (b.id, b.version) for name, b in reader.living().items()} == {
            b["name"]: (b["id"], b["fork_version"] or 0) for b in store.branches()
        }
        assert {name: tag.version for name, tag in reader.tags.items()} == {
            tag["name"]: tag["version"] for tag in store.tags()
        }
        assert sorted(reader.pins) == sorted(pin["name"] for pin in store.pins())
        for name in [*reader.living(), *reader.tags]:
            state = reader.state(name)
            compare(reader, state, store.at(name))
            if name not in reader.tags and state.commit:
                found, wanted = state.commit._asdict(), store.branch(name).log(limit=1)[0]
                for member in ("id", "version", "rows", "operation", "author", "message", "tables"):
                    assert (found[member] or None) == (wanted[member] or None), member
    assert UNREADABLE not in reader.seen
    return set(+reader.seen)


def test_the_store_of_format_1(tmp_path):
    shutil.copytree(KEPT / "store-1", tmp_path / "store")
    assert check(tmp_path / "store")


def remove_checkpoints(path):
    for checkpoint in path.glob("branches/*/checkpoints/*"):
        checkpoint.unlink()


def test_a_store_with_every_feature(tmp_path):
    path = tmp_path / "store"
    write_store(path, tmp_path)
    assert check(path) >= {*FORMATS, *PAYLOADS, "part", "group", "several files", "dense bitmap"}


def test_segments_that_share_a_key_index(store, tmp_path):
    FEATURES["spanning_key_index"][0](store)
    assert "parquet" in check(tmp_path / "store")


def test_the_log_alone_gives_every_state(store, tmp_path):
    """Without checkpoints, every record is replayed."""
    (tmp_path / "outside").write_bytes(b"0123456789")
    docs = store.create_table("docs", [document(i) for i in range(9)], "part", {"body": BLOB})
    store.create_table("keyless", [{"a": 1}, {"a": 2}])
    store.tag("first")
    docs.delete(keys=[1, 7])
    store.flush()
    docs.upsert([document(2) | {"text": "once"}, document(2) | {"text": "twice"}])
    side = store.fork("side")
    side["docs"].update({"text": "side"}, keys=[3], author="someone", message="why")
    side.fork("twig")["keyless"].insert({"a": 3})
    store.fork("idle", at="first")
    store.merge("side")
    store.delete_branch("side")
    store.tag("merged")
    store.rename_table("keyless", "renamed")
    store.restore("first")
    store.tag("restored")
    docs.delete(keys=[0])
    store.compact()
    docs.stage([document(14)])
    store.cleanup(grace=NOW)
    outside = ramet.External(tmp_path / "outside", 2, 5)
    docs.insert(document(20) | {"body": outside})
    store.drop_table("keyless")
    remove_checkpoints(tmp_path / "store")
    assert check(tmp_path / "store") >= {*OPERATIONS, *PAYLOADS, "sparse bitmap"}


@pytest.mark.parametrize("format", FORMATS)
def test_every_type_in_the_log_and_in_segments(store, tmp_path, format):
    columns = {
        "partial day": pa.array([1, 86_400_000, None], pa.date64()),
        "flags": pa.array([True, None, False]).dictionary_encode(),
        "seconds": pa.array([1, None, -5], pa.timestamp("s")),
        "time": pa.array([1, None, 5], pa.time32("s")),
        "hundreds": pa.array([decimal.Decimal("1E2"), None, 0], pa.decimal128(5, -2)),
        "wide": pa.array([decimal.Decimal("-3E2"), None, 0], pa.decimal128(30, -2)),
        "no fields": pa.array([{}, None, {}], pa.struct([])),
        "no bytes": pa.array([b"", None, b""], pa.binary(0)),
    }
    store.create_table("every", every_type(), format=format).delete(where="c2 = 100")
    store.create_table("odd", pa.table(columns), format=format)
    store.create_table("nulls", every_type().slice(2), format=format)
    assert "rows in the log" in check(tmp_path / "store")
    store.flush()
    seen = check(tmp_path / "store")
    assert format in seen
    assert ("exact copy" in seen) == (format == "parquet")


@pytest.mark.parametrize("format", FORMATS)
def test_schema_changes_reach_older_runs(store, tmp_path, format):
    schema = pa.schema({"id": pa.int8(), "n": pa.int16(), "x": pa.float32(), "gone": pa.string()})
    table = store.create_table("t", schema, key="id", format=format)
    table.insert([{"id": i, "n": -i, "x": i / 3, "gone": "old"} for i in range(4)])
    store.flush()
    table.insert({"id": 4, "n": 4, "x": 0.1, "gone": "logged"})
    table.drop_column("gone")
    table.add_column("gone", pa.int8(), default=7)
    table.add_column("file", pa.large_binary(), blob=True)
    table.rename_column("n", "m")
    for name, kind in {"id": "int64", "m": "float64", "x": "float64", "gone": "int32"}.items():
        table.widen_column(name, kind)
    table.insert({"id": 1000, "file": b"new"})
    store.tag("altered")
    check(tmp_path / "store")
    table.fill_column("x", lambda rows: rows["m"], ["m"])
    assert "several files" in check(tmp_path / "store")


@pytest.mark.parametrize("format", FORMATS)
def test_derived_columns_in_ranges_of_rows(store, tmp_path, format):
    table = store.create_table("t", pa.table({"id": range(12_000)}), key="id", format=format)
    table.delete(keys=[5])
    table.derive("a", lambda rows: rows["id"], ["id"], "1", "id BETWEEN 100 AND 900 AND id != 200")
    table.derive("a", lambda rows: rows["id"], ["id"], where="id = 200 OR id BETWEEN 800 AND 1000")
    assert "ranged files" in check(tmp_path / "store")


def test_clones_and_a_store_after_cleanup(store, tmp_path):
    docs = store.create_table("docs", [document(i) for i in range(5)], "part", {"body": BLOB})
    for number in range(5, 9):
        store.flush()
        docs.insert(document(number))
        store.tag(f"tag{number}")
    store.fork("gone", at="tag5").fork("kept")["docs"].delete(keys=[0])
    store.delete_branch("gone")
    store.delete_tag("tag5")
    for name in ("shallow", "deep"):
        with store.clone(tmp_path / name, deep=name == "deep") as clone:
            clone["docs"].upsert(document(9))
    docs.delete(keys=[3, 4])
    store.compact()
    store.repack(full=True)
    store.cleanup(older_than=NOW, grace=NOW)
    assert check(tmp_path / "store") >= {"change 1", "change 2", "change 3", "change 4", "change 5"}
    check(tmp_path / "shallow")
    store.close()
    shutil.rmtree(tmp_path / "store")
    check(tmp_path / "deep")


def test_logs_of_several_files_and_the_summary(store, tmp_path):
    table = store.create_table("t", [{"id": -1, "text": ""}], key="id")
    for number in range(130):
        table.insert({"id": number, "text": "x" * 200})
        store.tag("passing")
        store.delete_tag("passing")
    store.create_table("large", pa.schema({"id": pa.int8()}, {"note": "x" * 2**20}))
    table.delete(keys=[0])
    store.tag("last")
    path = tmp_path / "store"
    assert len(list(path.glob("refs/*.log"))) > 1
    assert "summary" in check(path)
    remove_checkpoints(path)
    (path / "refs" / "summary").write_bytes(b"damaged" * 10)
    assert check(path) & {"summary", "frame 2"} == {"frame 2"}


@pytest.mark.parametrize(
    ("files", "offset"),
    [
        ("refs/*.log", 70),
        ("refs/*.log", 140),
        ("branches/*/log/*.log", 20),
        ("data/*.parquet", -20),
        ("data/*.arrow", 20),
        ("data/*.arrow", -20),
        ("_blobs/*.blob", 0),
    ],
)
def test_the_checksums_cover_a_flipped_bit(store, tmp_path, files, offset):
    for format in FORMATS:
        store.create_table(format, [document(3)], "part", {"body": BLOB}, format)
    store.flush()
    for name in ("one", "two", "three"):
        store.tag(name)
    store.close()
    remove_checkpoints(tmp_path / "store")
    check(tmp_path / "store")
    path = min(tmp_path.glob(f"store/{files}"))
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
    with pytest.raises(Corrupt):
        reader = Reader(tmp_path / "store")
        reader.tables(reader.state("main"))
