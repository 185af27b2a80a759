"""Tables, keys and writes, read back through fresh handles."""

import datetime
import decimal
import threading

import numpy as np
import pyarrow as pa
import pytest
from test_parquet_interop import TYPES, random_table

import ramet

SCHEMA = pa.schema([("id", pa.int64()), ("x", pa.int32()), ("text", pa.string())])
SIZES = pytest.mark.parametrize("count", [3, 20_000], ids=["small", "large"])


def numbers(ids, x=0):
    ids = np.asarray(ids)
    return pa.table({"id": ids, "x": np.full(len(ids), x), "text": [f"t{i}" for i in ids]})


def ids_of(table, **options):
    return table.scan(["id"], **options).to_arrow()["id"].to_pylist()


@pytest.fixture
def table(open_store):
    return open_store(auto_maintain=False).create_table("t", SCHEMA, key="id")


@SIZES
def test_scan_order_is_that_of_the_last_write(open_store, table, count):
    table.insert(numbers(range(count)))
    table.upsert({"id": 1, "x": 5})
    table.update({"x": 6}, keys=[0])
    wanted = [*range(2, count), 1, 0]
    for step in (lambda: None, table.store.flush, table.store.compact):
        step()
        assert ids_of(open_store()["t"]) == wanted
    assert open_store()["t"].take([count - 1, count - 2, count - 1]).to_pylist() == [
        {"id": 0, "x": 6, "text": "t0"},
        {"id": 1, "x": 5, "text": "t1"},
        {"id": 0, "x": 6, "text": "t0"},
    ]


@SIZES
@pytest.mark.parametrize("shuffled", [False, True])
def test_duplicate_keys_are_refused_by_key_and_row(open_store, table, count, shuffled):
    ids = np.random.default_rng(1).permutation(count) if shuffled else np.arange(count)
    with pytest.raises(ramet.ExistsError, match=f"row 2: key {ids[2]} is a duplicate"):
        table.insert(numbers([*ids, ids[2]]))
    table.insert(numbers(ids))
    with pytest.raises(ramet.ExistsError, match=f"row {count}: key 1 is a duplicate"):
        table.insert(numbers([*(ids + count), 1]))
    assert ids_of(open_store()["t"]) == list(ids)


@SIZES
def test_the_last_of_a_repeated_key_wins_an_upsert(open_store, table, count):
    assert table.upsert(pa.concat_tables([numbers(range(count), 1), numbers([0], 2)])).rows == count
    fresh = open_store()["t"]
    assert (len(fresh), fresh.get(0)["x"], fresh.get(1)["x"]) == (count, 2, 1)


@SIZES
def test_an_upsert_keeps_the_columns_that_it_leaves_out(open_store, table, count):
    table.add_column("label", pa.string(), default="new")
    table.insert(numbers(range(count)).append_column("label", pa.array(["old"] * count)))
    table.upsert(pa.table({"id": range(1, count + 1), "x": [7] * count}))
    for step in (lambda: None, table.store.compact):
        step()
        assert open_store()["t"].get_many([0, 1, count]).to_pylist() == [
            {"id": 0, "x": 0, "text": "t0", "label": "old"},
            {"id": 1, "x": 7, "text": "t1", "label": "old"},
            {"id": count, "x": 7, "text": None, "label": "new"},
        ]


def test_rows_of_one_upsert_may_give_different_columns(open_store, table):
    table.upsert([{"id": 1, "x": 1}, {"id": 2, "text": "b"}, {"text": "a", "id": 1}])
    assert open_store()["t"].scan().to_pylist() == [
        {"id": 2, "x": None, "text": "b"},
        {"id": 1, "x": 1, "text": "a"},
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": None}, 'column "id", row 1'),
        ({"x": 1}, 'row 1 lacks the key column "id"'),
        ({"id": 5, "x": 2**40}, 'column "x", row 1'),
        ({"id": 5, "x": "five"}, 'column "x", row 1'),
        ({"id": 5, "txet": "a"}, 'no column "txet"; did you mean "text"'),
    ],
)
def test_a_row_that_does_not_fit_never_reaches_the_log(open_store, table, row, message):
    with pytest.raises(ramet.InvalidError, match=message):
        table.insert([{"id": 1}, row])
    fresh = open_store()
    assert (fresh.version, len(fresh["t"])) == (1, 0)


def test_a_required_column_may_be_left_out_only_for_rows_that_exist(open_store):
    schema = pa.schema([("id", pa.int8()), pa.field("must", pa.int8(), False), ("x", pa.int8())])
    table = open_store().create_table("t", schema, key="id")
    with pytest.raises(ramet.InvalidError, match='lacks column "must"'):
        table.insert({"id": 1})
    table.insert({"id": 1, "must": 1})
    with pytest.raises(
        ramet.InvalidError, match="key 2 is new, so it needs a value for column must"
    ):
        table.upsert([{"id": 1, "x": 3}, {"id": 2, "x": 3}])
    table.upsert({"id": 1, "x": 2})
    assert open_store()["t"].scan().to_pylist() == [{"id": 1, "must": 1, "x": 2}]


@pytest.mark.parametrize(
    ("fields", "options", "error", "message"),
    [
        ([("u", pa.month_day_nano_interval())], {}, ramet.UnsupportedError, '"u".*interval'),
        ([("f", pa.float32())], {"key": "f"}, ramet.InvalidError, '"f" of type float'),
        ([("a", pa.int8())], {"key": "b"}, ramet.InvalidError, 'key column "b"'),
        ([("a", pa.int8())], {"key": ["a", "a"]}, ramet.InvalidError, "twice"),
        ([("a", pa.int8())], {"blobs": ["a"]}, ramet.InvalidError, "cannot hold blobs"),
        ([("a", pa.binary())], {"key": "a", "blobs": ["a"]}, ramet.InvalidError, "holds blobs"),
        ([("a", pa.int8()), ("a", pa.int8())], {}, ramet.InvalidError, "two columns"),
        ([("_stamp", pa.int8())], {}, ramet.InvalidError, "reserved"),
        ([("_id", pa.int8())], {}, ramet.InvalidError, "make yours the key"),
        ([], {}, ramet.InvalidError, "at least one column"),
    ],
)
def test_bad_tables_are_refused(open_store, fields, options, error, message):
    with pytest.raises(error, match=message):
        open_store().create_table("t", pa.schema(fields), **options)
    assert open_store().tables() == []


@pytest.mark.parametrize("count", [300, 9000])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (pa.uint64(), lambda i: 2**63 + 3 * i),
        (pa.int32(), lambda i: i - 100),
        (pa.string(), lambda i: f"k\0{i:05}"),
        (pa.dictionary(pa.int16(), pa.string()), lambda i: f"k{i:05}"),
        (pa.decimal128(9, 2), lambda i: decimal.Decimal(i) / 4),
        (pa.date32(), lambda i: datetime.date(1960, 1, 1) + datetime.timedelta(i)),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_keys_of_each_kind_are_found(open_store, kind, make, shuffled, count):
    order = np.random.default_rng(2).permutation(count) if shuffled else np.arange(count)
    keys = [make(int(i)) for i in order]
    store = open_store()
    store.create_table("t", pa.table({"k": pa.array(keys, kind), "n": order}), key="k")
    store.flush()
    fresh = open_store()["t"]
    assert fresh.get_many(keys[::-7])["n"].to_pylist() == list(order[::-7])
    assert fresh.get(keys[-1])["n"] == order[-1]
    assert fresh.get(make(count)) is None


@SIZES
def test_composite_keys(open_store, count):
    rows = pa.table({"a": [f"g{i % 2}" for i in range(count)], "b": range(count), "x": [0] * count})
    table = open_store().create_table("t", rows, key=["a", "b"])
    table.update({"x": 1}, keys=[("g1", 1), ("g0", 1)])
    table.delete(where="a = 'g0' AND b IN (0, 1)")
    fresh = open_store()["t"]
    assert fresh.get(("g1", 1)) == {"a": "g1", "b": 1, "x": 1}
    assert (fresh.get(("g0", 0)), len(fresh)) == (None, count - 1)
    with pytest.raises(ramet.InvalidError, match="has 2 parts, not 1"):
        fresh.get("g1")


@SIZES
def test_the_hidden_key_is_returned_only_when_named(open_store, count):
    table = open_store().create_table("t", pa.table({"x": [1] * count}))
    table.insert([{"x": 1}, {"x": 1}])
    ids = table.scan(["_id"]).to_arrow()["_id"].to_pylist()
    assert ids == sorted(set(ids))
    assert len(ids) == count + 2
    table.upsert({"_id": ids[0], "x": 2})
    table.update({"x": 3}, where="x = 2")
    fresh = open_store()["t"]
    assert (fresh.schema.names, fresh.get(ids[0]), len(fresh)) == (["x"], {"x": 3}, count + 2)


def test_an_update_may_move_a_row_to_a_free_key(open_store, table):
    table.insert(numbers([1, 2]))
    with pytest.raises(ramet.ExistsError):
        table.update({"id": 2}, keys=[1])
    table.update({"id": 3}, keys=[1])
    assert open_store()["t"].scan(["id", "text"]).to_pylist() == [
        {"id": 2, "text": "t2"},
        {"id": 3, "text": "t1"},
    ]


@SIZES
def test_a_filter_never_sees_an_older_version_of_a_row(open_store, table, count):
    table.create_index("x")
    table.insert(numbers(range(count), x=1))
    assert table.update({"x": 2}, where="x = 1").rows == count
    for step in (lambda: None, table.store.flush, table.store.compact):
        step()
        fresh = open_store()["t"]
        assert (ids_of(fresh, where="x = 1"), fresh.count("x = 2")) == ([], count)


def test_a_write_that_changes_nothing_makes_no_version(table):
    table.insert({"id": 1})
    commits = [table.delete(keys=[9]), table.update({"x": 1}, where="id = 9"), table.insert([])]
    assert [(commit.version, commit.rows) for commit in commits] == [(2, 0)] * 3


def test_expected_version(open_store, table):
    open_store()["t"].insert({"id": 1})
    for data in (numbers([2]), numbers(range(2, 9000))):
        with pytest.raises(ramet.ConflictError, match="at version 2, not 1"):
            table.insert(data, expected_version=1)
    assert table.insert({"id": 2}, expected_version=2).version == 3
    assert ids_of(open_store()["t"]) == [1, 2]


def test_limit_offset_and_parts_skip_deleted_rows(open_store, table):
    table.insert(numbers(range(70_000)))
    table.insert(numbers(range(70_000, 70_010)))
    table.delete(where="id % 3 = 0")
    live = [i for i in range(70_010) if i % 3]
    fresh = open_store()["t"]
    for offset, limit in [(0, 0), (0, 5), (43_000, 3000), (len(live) - 9, 50), (10**9, 1)]:
        wanted = live[offset : offset + limit]
        assert ids_of(fresh, offset=offset, limit=limit) == wanted
        assert ids_of(fresh, offset=offset, limit=limit, where="x = 0") == wanted
    assert [i for part in fresh.scan().parts(7) for i in part.to_arrow()["id"].to_pylist()] == live
    assert fresh.take(range(0, len(live), 997))["id"].to_pylist() == live[::997]
    with pytest.raises(ramet.InvalidError, match="outside table"):
        fresh.take([len(live)])


@pytest.mark.parametrize("first_batch", [3, 100_000])
def test_a_stream_that_fails_adds_nothing(tmp_path, first_batch):
    def batches():
        yield from numbers(range(first_batch)).to_batches()
        raise OSError("the source broke")

    with ramet.open(tmp_path) as store, pytest.raises(OSError, match="the source broke"):
        store.create_table("t", SCHEMA, key="id").insert(batches())
    assert len(ramet.open(tmp_path)["t"]) == 0
    assert list(tmp_path.glob("data/*")) == []


def test_a_load_past_the_memory_budget_enforces_keys_across_its_segments(open_store):
    store = open_store(memory_bytes=1 << 20, auto_maintain=False)
    table = store.create_table("t", SCHEMA, key="id")
    ids = np.random.default_rng(2).permutation(200_000)
    rows = pa.concat_tables([numbers(ids), numbers(ids[:1], 1)])
    with pytest.raises(ramet.ExistsError, match=f"row 200000: key {ids[0]} is a duplicate"):
        table.insert(rows)
    table.upsert(rows)
    fresh = open_store()
    assert fresh.stats()["segments"] > 2
    assert ids_of(fresh["t"]) == [*ids[1:], ids[0]]
    assert fresh["t"].get_many(ids[::997].tolist())["id"].to_pylist() == list(ids[::997])


@pytest.mark.disk_only
def test_a_load_that_fails_after_several_segments_leaves_no_file(tmp_path):
    def batches():
        yield from numbers(np.random.default_rng(2).permutation(200_000)).to_batches(20_000)
        assert len(list(tmp_path.glob("data/*"))) > 2
        raise OSError("the source broke")

    store = ramet.open(tmp_path, memory_bytes=1 << 20)
    with pytest.raises(OSError, match="the source broke"):
        store.create_table("t", SCHEMA, key="id").insert(batches())
    assert [*tmp_path.glob("data/*"), *tmp_path.glob("index/*")] == []


@pytest.mark.disk_only
@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_slices_of_every_type_store_their_own_values(open_store, kind, format):
    column = random_table(kind, 40)["sparse"].chunk(0)
    # The lists have no offset of their own, but their first items are not at 0.
    rows = [
        pa.table(
            {
                "sliced": column.slice(offset, 10),
                "lists": pa.ListArray.from_arrays(range(offset, offset + 22, 2), column),
                "both": pa.ListArray.from_arrays(range(21), column[offset:]).slice(offset, 10),
            }
        )
        for offset in (1, 7, 9)
    ]
    store = open_store(auto_maintain=False, sync=False)
    table = store.create_table("t", rows[0].schema, format=format)
    for part in rows:
        table.insert(part)
    for step in (lambda: None, store.flush):
        step()
        assert open_store()["t"].scan().to_pylist() == pa.concat_tables(rows).to_pylist()


def test_logged_rows_do_not_share_the_callers_memory(table):
    ids = np.arange(5)
    table.insert(pa.table({"id": ids}))
    ids[:] = 0
    assert ids_of(table) == [0, 1, 2, 3, 4]


def test_narrow_dictionaries_split_instead_of_overflowing(open_store):
    kind = pa.dictionary(pa.int8(), pa.string())
    store = open_store(auto_maintain=False)
    table = store.create_table("t", pa.schema([("id", pa.int32()), ("d", kind)]), key="id")
    for start in range(0, 1000, 100):
        table.insert([{"id": i, "d": f"v{i}"} for i in range(start, start + 100)])
    for step in (lambda: None, store.compact):
        step()
        fresh = open_store()["t"]
        assert fresh.scan().to_arrow()["d"].to_pylist() == [f"v{i}" for i in range(1000)]
        taken = fresh.take(range(999, -1, -1))["d"]
        assert (taken.type, taken.to_pylist()) == (kind, [f"v{i}" for i in range(999, -1, -1)])


def test_a_stale_handle_writes_to_the_columns_that_exist_now(open_store, table):
    other = open_store()["t"]
    other.drop_column("x")
    other.add_column("x", pa.int32())
    table.insert({"id": 1, "x": 5})
    other.add_column("y", pa.int32())
    table.insert({"id": 2, "y": 6})
    assert open_store()["t"].scan(["x", "y"]).to_pylist() == [
        {"x": 5, "y": None},
        {"x": None, "y": 6},
    ]


def test_threads_that_commit_together_each_get_a_version(open_store):
    table = open_store().create_table("t", SCHEMA, key="id")
    versions = []

    def write(worker):
        versions.extend(table.insert({"id": worker * 100 + i}).version for i in range(40))

    threads = [threading.Thread(target=write, args=(worker,)) for worker in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(versions) == list(range(2, 322))
    assert sorted(ids_of(open_store()["t"])) == [w * 100 + i for w in range(8) for i in range(40)]


def test_a_read_only_store_takes_no_write(open_store, table):
    store = open_store(read_only=True)
    for write in (lambda: store["t"].insert({"id": 1}), store.compact, lambda: store.fork("f")):
        with pytest.raises(ramet.InvalidError, match="read-only"):
            write()


def test_a_folder_that_is_no_store_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ramet.InvalidError, match="not a Ramet store"):
        ramet.open(tmp_path)
    with pytest.raises(ramet.NotFoundError):
        ramet.open(tmp_path / "absent", create=False)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.long
def test_gigabytes_in_a_plain_binary_column_do_not_overflow(tmp_path):
    def value(i):
        return i.to_bytes(4, "little") * (1 << 18)

    store = ramet.open(tmp_path)
    table = store.create_table("t", pa.schema([("id", pa.int32()), ("v", pa.binary())]), key="id")
    for start in range(0, 2101, 191):
        table.insert([{"id": i, "v": value(i)} for i in range(start, start + 191)])
    table.delete(keys=[2100])
    store.compact()
    fresh = ramet.open(tmp_path)["t"]
    for rows in (fresh.scan().to_arrow(), fresh.take(range(2099, -1, -1))):
        assert len(rows) == 2100
        assert all(v.as_py() == value(i.as_py()) for i, v in zip(*rows.columns, strict=True))


def test_rows_that_differ_in_their_optional_columns_load_together(open_store, table):
    rows = [{"id": i, "x": i} if i % 2 else {"id": i, "text": "t"} for i in range(16_000)]
    table.insert(rows)
    assert table.info()["log_rows"] == 1
    assert open_store()["t"].scan().to_pylist() == [{"x": None, "text": None} | row for row in rows]
