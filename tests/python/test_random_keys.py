"""Keys in no order, over many segments: spanning indexes, and what checks and lookups read."""

import random
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from format_columns import Input
from format_indexes import read_spanning_index

import ramet

SCHEMA = pa.schema([("id", pa.int64()), ("x", pa.int64())])
NOW = timedelta(0)
MANY = 36
"""Small segments, of which so many get one index."""


def rows_of(keys, x=0):
    return pa.table([pa.array(keys, pa.int64()), pa.repeat(x, len(keys))], schema=SCHEMA)


def scattered(count, seed=1):
    return np.random.default_rng(seed).permutation(count) * 1_000_003


def load(table, parts, mode="insert"):
    table.commit_staged([table.stage(part) for part in parts], mode=mode)


def loaded(store, keys, segments=MANY, **options):
    table = store.create_table("t", SCHEMA, key="id", **options)
    load(table, [rows_of(part) for part in np.array_split(keys, segments)])
    return table


def index_files(uri, suffix):
    return sorted(Path(uri, "index").glob(f"*.{suffix}"))


def size_of(files):
    return sum(file.stat().st_size for file in files)


def check(store, model, absent=(-1, 10**15)):
    table = store["t"]
    assert table.scan().to_pylist() == [{"id": key, "x": x} for key, x in model.items()]
    keys = random.Random(1).sample(list(model), len(model))
    assert table.get_many(keys)["x"].to_pylist() == [model[key] for key in keys]
    assert [table.get(key)["x"] for key in keys[:20]] == [model[key] for key in keys[:20]]
    assert [key for key in absent if key not in model and table.get(key)] == []


def upsert_mixed(table, model, rng, count):
    """Tickets with every kind of key index, which repeat their own keys and each other's."""
    parts = []
    for _ in range(count):
        start, size = rng.randrange(1500), rng.randrange(1, 60)
        keys = rng.choice(
            [
                [rng.randrange(3000) for _ in range(size)],
                [rng.randrange(3000) for _ in range(size)] * 2,
                sorted(rng.sample(range(3000), size)),
                list(range(start, start + size)),
            ]
        )
        x = rng.randrange(10**6)
        parts.append((keys, x, table.stage(rows_of(keys, x))))
    parts.append(parts[0])
    table.commit_staged([ticket for _, _, ticket in parts], mode="upsert")
    for keys, x, _ in parts:
        for key in keys:
            model.pop(key, None)
            model[key] = x


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_a_spanning_index_holds_through_every_operation(open_store, store_uri, format):
    rng, model = random.Random(format), {}
    store = open_store(auto_maintain=False)
    table = store.create_table("t", SCHEMA, key="id", format=format)
    upsert_mixed(table, model, rng, 2 * MANY)
    store.tag("loaded")
    first = dict(model)
    check(open_store(), model, range(50))

    upsert_mixed(store.fork("side")["t"], model, rng, 2 * MANY)
    table.insert({"id": -5, "x": 5})
    store.merge("side")
    merged = {row["id"]: row["x"] for row in table.scan().to_pylist()}
    assert merged == model | {-5: 5}
    model = merged
    gone = list(model)[::3]
    table.delete(keys=gone)
    model = {key: x for key, x in model.items() if key not in set(gone)}
    check(open_store(), model, gone[:20])
    with pytest.raises(ramet.ExistsError):
        table.insert({"id": next(iter(model)), "x": 0})

    store.clone(store_uri + "-deep", deep=True).close()
    check(open_store(store_uri + "-deep"), model)
    store.compact()
    store.cleanup(NOW, grace=NOW)
    check(open_store(), model)
    store.restore("loaded")
    check(open_store(), first)
    store.verify()


@pytest.mark.disk_only
@pytest.mark.parametrize("memory_bytes", [None, 1 << 20])
@pytest.mark.parametrize("columns", [["id", "x"], ["id"]])
def test_an_upsert_with_more_matches_than_fit_in_memory(open_store, memory_bytes, columns):
    keys = scattered(30_000)
    table = loaded(open_store(auto_maintain=False, memory_bytes=memory_bytes), keys)
    parts = [rows_of(scattered(31_000, seed), seed).select(columns) for seed in (2, 3, 4)]
    load(table, parts, "upsert")
    got = open_store()["t"].scan().to_arrow()
    assert got["id"].to_pylist() == parts[-1]["id"].to_pylist()
    old = set(keys.tolist())
    kept = [4 if "x" in columns else 0 if key in old else None for key in got["id"].to_pylist()]
    assert got["x"].to_pylist() == kept


@pytest.mark.disk_only
@pytest.mark.parametrize("segments", [3, MANY])
def test_the_first_duplicate_of_a_load_is_named(open_store, store_uri, segments):
    table = open_store(auto_maintain=False).create_table("t", SCHEMA, key="id")
    keys = scattered(100 * segments)
    keys[250] = keys[7]
    keys[-1] = keys[120]
    with pytest.raises(ramet.ExistsError, match=f"row 250: key {keys[7]} is a duplicate"):
        load(table, map(rows_of, np.split(keys, segments)))
    assert len(open_store()["t"]) == 0
    assert index_files(store_uri, "span") == []


@pytest.mark.disk_only
def test_long_keys_that_differ_only_at_their_ends(open_store, store_uri):
    keys = [("k" * 4000 + str(number)).rstrip("0") for number in scattered(MANY * 8) + 1] + [""]
    table = open_store(auto_maintain=False).create_table("t", [{"id": "z"}], key="id")
    load(table, [pa.table({"id": keys[first::MANY]}) for first in range(MANY)])
    assert len(index_files(store_uri, "span")) == 1
    store = open_store()
    assert store["t"].get_many(keys)["id"].to_pylist() == keys
    assert store["t"].get("k" * 4000) is None
    store.verify()


@pytest.mark.disk_only
def test_segments_whose_ranges_lie_apart_share_no_index(open_store, store_uri):
    store = open_store(auto_maintain=False)
    table = store.create_table("t", SCHEMA, key="id")
    parts = [rows_of(scattered(50) + part * 10**9) for part in range(2 * MANY)]
    load(table, [*parts, rows_of([10**12 + 1, -1])])
    assert index_files(store_uri, "span") == []


@pytest.mark.disk_only
@pytest.mark.parametrize("commits", [1, 32])
def test_a_load_or_else_maintenance_leaves_one_index(open_store, store_uri, commits):
    store = open_store(auto_maintain=False, memory_bytes=1 << 20)
    table = store.create_table("t", SCHEMA, key="id")
    keys = scattered(32 << 16)
    for part in np.split(keys, commits):
        table.insert(rows_of(part))
    if commits > 1:
        assert index_files(store_uri, "span") == []
        store.compact()
        store.cleanup(NOW, grace=NOW)
    assert len(list(Path(store_uri, "data").iterdir())) >= 32
    assert (len(index_files(store_uri, "span")), index_files(store_uri, "keys")) == (1, [])
    wanted = keys[::997].tolist()
    assert open_store()["t"].get_many(wanted)["id"].to_pylist() == wanted


@pytest.mark.disk_only
@pytest.mark.parametrize("place", [0.0, 0.5, 0.95, 0.999])
def test_verify_finds_damage_and_counts_the_rows_of_every_segment(open_store, store_uri, place):
    loaded(open_store(auto_maintain=False), scattered(1001))
    (file,) = index_files(store_uri, "span")
    data = bytearray(file.read_bytes())
    data[int(place * len(data))] ^= 1
    file.write_bytes(data)
    with pytest.raises(ramet.CorruptError) as caught:
        open_store().verify()
    (problem,) = caught.value.report["problems"]
    assert (problem["file"], problem["rows"]) == (f"index/{file.name}", 1001)


@pytest.mark.disk_only
@pytest.mark.parametrize("tickets", [10, 100])
def test_a_commit_of_tickets_reads_each_index_once(open_store, store_uri, io_delta, tickets):
    table = open_store(auto_maintain=False).create_table("t", SCHEMA, key="id")
    staged = [table.stage(rows_of(part)) for part in np.split(scattered(tickets * 500), tickets)]
    size = size_of(index_files(store_uri, "keys"))
    ramet.set_cache_size(0)
    with io_delta() as used:
        table.commit_staged(staged)
    assert size <= used["read_bytes"] <= 1.1 * size


@pytest.mark.disk_only
@pytest.mark.parametrize("spanned", [False, True])
def test_a_large_upsert_reads_each_stored_index_once(open_store, store_uri, io_delta, spanned):
    keys = scattered(200_000)
    store = open_store(auto_maintain=False)
    table = loaded(store, keys, MANY if spanned else 2)
    stored = size_of(index_files(store_uri, "span" if spanned else "keys"))
    ramet.set_cache_size(0)
    with io_delta() as used:
        table.upsert(rows_of(scattered(200_000, 2), 1))
    assert used["read_bytes"] <= 2.2 * stored
    assert open_store()["t"].count("x = 1") == len(table) == len(keys)


@pytest.mark.disk_only
@pytest.mark.parametrize("work", ["diff", "merge"])
def test_rows_in_another_order_are_compared_in_few_passes(open_store, store_uri, io_delta, work):
    count = 200_000
    store = open_store(auto_maintain=False)
    loaded(store, scattered(count), 1)
    side = store.fork("side")
    keys = scattered(count, 2)
    side["t"].upsert(pa.table([keys, keys % 2], schema=SCHEMA))
    store["t"].upsert({"id": -1, "x": 0})
    stored = size_of([*Path(store_uri).glob("data/*"), *Path(store_uri).glob("index/*")])
    ramet.set_cache_size(1 << 20)
    with io_delta() as used:
        changes = side["t"].diff("main") if work == "diff" else store.merge("side")
    assert used["read_bytes"] <= 3 * stored
    if work == "diff":
        assert changes["id"].to_pylist() == [*keys[keys % 2 == 1], -1]
    else:
        assert open_store()["t"].count("x = id % 2 AND id >= 0") == count


@pytest.mark.disk_only
def test_a_diff_of_more_shuffled_values_than_it_holds_at_once(open_store):
    def wide(keys, changed):
        texts = [f"{key:08}" * 5_000 + "!" * (key in changed) for key in keys]
        return pa.table({"id": keys, "text": texts})

    keys = np.random.default_rng(1).permutation(1_200).tolist()
    store = open_store(auto_maintain=False)
    table = store.create_table("t", wide(sorted(keys), ()), key="id")
    store.tag("before")
    table.upsert(wide(keys, keys[::100]))
    assert open_store()["t"].diff("before", ["id"])["id"].to_pylist() == keys[::100]


def test_lookups_on_s3_do_not_go_through_the_segments(open_s3, io_delta):
    keys = scattered(MANY * 1000)
    loaded(open_s3(auto_maintain=False), keys)
    table = open_s3()["t"].snapshot()
    with io_delta() as used:
        assert table.get(1) is None
    assert used["requests"] <= 4
    ramet.set_cache_size(0)
    with io_delta() as used:
        assert table.count(f"id IN {tuple((keys[:2000] + 1).tolist())}") == 0
    assert used["requests"] <= 5


def test_random_keys_take_few_more_requests_to_load_than_ascending_ones(open_s3, s3_uri, io_delta):
    def requests(name, keys):
        store = open_s3(f"{s3_uri}-{name}", auto_maintain=False, memory_bytes=8 << 20)
        table = store.create_table("t", SCHEMA, key="id")
        with io_delta() as used:
            table.insert(rows_of(keys))
        assert store.stats()["tables"]["t"]["segments"] >= 3
        return used["requests"]

    keys = scattered(400_000)
    assert requests("random", keys) <= 3 * requests("ascending", np.sort(keys))


@pytest.mark.disk_only
def test_a_spanning_index_is_as_the_format_says(open_store, store_uri):
    keys = scattered(20_000).tolist()
    loaded(open_store(auto_maintain=False), keys)
    (file,) = index_files(store_uri, "span")
    data = file.read_bytes()
    # The log holds the file's reference: its id, and then its size and that of its footer.
    log = b"".join(path.read_bytes() for path in Path(store_uri).glob("branches/*/log/*.log"))
    reference = Input(log.partition(bytes.fromhex(file.stem))[2])
    assert reference.varint() == len(data)
    rows, distinct, entries = read_spanning_index(data, reference.varint())
    assert (rows, distinct) == (len(keys), 1)
    assert [keys[row] for _, row in entries] == sorted(keys)
