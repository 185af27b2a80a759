"""The content cache: one entry for the same values, whoever refers to them."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import ramet

COUNT = 100_000


def sample():
    rng = np.random.default_rng(4)
    return pa.table(
        {
            "key": [f"k{i}" for i in rng.permutation(COUNT)],
            "n": pa.array(rng.integers(0, 2**31, COUNT), pa.int32()),
        }
    )


def read_everything(store, rows):
    table = store["t"]
    assert table.scan(["key", "n"], limit=COUNT).to_arrow().equals(rows)
    assert table.get(rows["key"][77].as_py())["n"] == rows["n"][77].as_py()
    assert table.count("n = ?", [rows["n"][5].as_py()]) == 1


def test_forks_and_versions_share_data_and_sidecars(open_store, io_delta):
    rows = sample()
    store = open_store()
    store.create_table("t", rows, key="key").create_index("n")
    with io_delta() as first:
        read_everything(store, rows)
    assert min(first["data_read_bytes"], first["index_read_bytes"]) > 0
    one_branch = ramet.cache_stats()["bytes"]
    forks = [store.fork(f"fork{i}") for i in range(100)]
    for i in range(3):
        store["t"].insert({"key": f"k{i}+", "n": -1})
    with io_delta() as rest:
        for handle in [*forks, store.branch("fork7"), store.at(3), store.at(4), store]:
            read_everything(handle, rows)
    assert (rest["data_read_bytes"], rest["index_read_bytes"]) == (0, 0)
    assert rows.nbytes < ramet.cache_stats()["bytes"] <= 1.05 * one_branch


@pytest.mark.parametrize("fork_first", [False, True])
def test_each_schema_is_shaped_from_one_shared_entry(open_store, fork_first):
    rows = sample()
    store = open_store()
    store.create_table("t", rows, key="key")
    fork = store.fork("wide")
    fork["t"].widen_column("n", pa.int64())
    fork["t"].add_column("extra", pa.string(), default="x")
    wide = rows.set_column(1, "n", rows["n"].cast(pa.int64()))
    readers = [(store, rows), (fork, wide.append_column("extra", pa.array(["x"] * COUNT)))]
    counts = []
    for handle, wanted in readers[:: -1 if fork_first else 1]:
        assert handle["t"].scan().to_arrow().equals(wanted)
        counts.append(ramet.cache_stats())
    assert counts[1]["entries"] == counts[0]["entries"] > 0
    assert counts[1]["misses"] == counts[0]["misses"]
    assert counts[1]["hits"] - counts[0]["hits"] == counts[0]["entries"]


def test_parquet_and_arrow_share_entries(open_store, io_delta):
    rows = sample()
    store = open_store()
    store.create_table("p", rows, key="key").scan().to_arrow()
    arrow = store.create_table("a", rows.rename_columns(["k", "m"]), key="k", format="arrow")
    before = ramet.cache_stats()
    with io_delta() as used:
        assert arrow.scan().to_arrow().columns == rows.columns
    after = ramet.cache_stats()
    assert (after["entries"], after["misses"]) == (before["entries"], before["misses"])
    assert used["data_reads"] == 1  # The footer.


@pytest.mark.parametrize("kind", [pa.string_view(), pa.binary_view()], ids=str)
def test_views_that_are_laid_out_differently_share_entries(open_store, kind):
    texts = [f"longer than a view holds: {i}" for i in range(5000)]
    plain = pa.array(texts, kind)
    scattered = pa.concat_arrays(
        [pa.array(["unused, and just as long", *half], kind)[1:] for half in (texts[:9], texts[9:])]
    )
    store = open_store()
    counts = []
    for name, views in (("plain", plain), ("scattered", scattered)):
        rows = pa.table({"v": views, "lists": pa.ListArray.from_arrays(range(5001), views)})
        store.create_table(name, rows)
        assert open_store()[name].scan().to_pylist() == rows.to_pylist()
        counts.append(ramet.cache_stats())
    assert counts[1]["entries"] == counts[0]["entries"] > 0
    assert counts[1]["misses"] == counts[0]["misses"]


def test_hits_copy_nothing(open_store):
    table = open_store().create_table("t", sample(), key="key")
    first, second = (table.scan().to_arrow()["n"].chunk(0) for _ in range(2))
    assert first.buffers()[1].address == second.buffers()[1].address


def test_recreated_tables_and_branches_show_only_their_new_rows(open_store):
    store = open_store()
    for x in (1, 2):
        fork = store.fork("f")
        for handle in (store, fork):
            handle.create_table("t", pa.table({"id": range(5000), "x": [x] * 5000}), key="id")
            assert handle["t"].scan(["x"]).to_arrow()["x"].unique().to_pylist() == [x]
        store.drop_table("t")
        store.delete_branch("f")


@pytest.mark.parametrize("where", [None, "v >= 0"])
def test_a_large_scan_does_not_evict_the_hot_rows(open_store, io_delta, where):
    store = open_store()
    rng = np.random.default_rng(5)
    hot = store.create_table("hot", sample(), key="key")
    cold = store.create_table("cold", pa.table({"v": rng.random(3_000_000)}))
    ramet.set_cache_size(8 << 20)
    for _ in range(2):
        hot.scan().to_arrow()
    assert sum(map(len, cold.scan(where=where))) == 3_000_000
    with io_delta() as used:
        hot.scan().to_arrow()
    assert used["data_read_bytes"] == 0
    assert ramet.cache_stats()["bytes"] <= 8 << 20


def test_resident_memory_stays_near_the_budget_over_thousands_of_segments(tmp_path):
    segments, rows = 2000, 32
    rng = np.random.default_rng(6)
    with ramet.open(tmp_path, auto_maintain=False, sync=False) as store:
        table = store.create_table(
            "t", pa.schema([("id", pa.int64()), ("v", pa.binary(4096))]), key="id"
        )
        tickets = []
        for first in range(0, segments * rows, rows):
            noise = pa.py_buffer(rng.bytes(rows * 4096))
            values = pa.Array.from_buffers(pa.binary(4096), rows, [None, noise])
            tickets.append(table.stage(pa.table({"id": range(first, first + rows), "v": values})))
        table.commit_staged(tickets)
        store.flush()
        table.delete(keys=[0])
        store.flush()
        assert table.info()["segments"] == segments
    assert len(list(tmp_path.glob("index/*.part"))) > 0
    script = """if True:
        import pathlib, random, re, sys, ramet
        def peak():
            status = pathlib.Path("/proc/self/status").read_text()
            return int(re.search(r"VmHWM:\\s*(\\d+)", status)[1])
        ramet.set_cache_size(64 << 20)
        table = ramet.open(sys.argv[1])["t"]
        before = peak()
        for key in random.Random(1).choices(range(1, len(table)), k=60_000):
            assert table.get(key)["id"] == key
        print((peak() - before) >> 10, ramet.cache_stats()["bytes"] >> 20)
    """
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path])
    grown, cached = map(int, output.split())
    assert 56 <= cached <= 64
    assert grown <= 64 * 1.3
