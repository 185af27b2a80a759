"""Every kind of payload, at every tier, through every call that reads."""

import datetime
import hashlib
import io
import os
import random
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ramet

LIMITS = ramet.Blob(inline_bytes=4096, packed_bytes=50_000)


def letters(seed, size):
    return random.Random(seed).randbytes(size).hex()[:size].encode()


def payloads():
    """Nulls and empty values come between payloads, and last."""
    return {
        "packed": letters(1, 20_000),
        "null": None,
        "empty": b"",
        "four": "\u65e5a".encode(),
        "inline": letters(2, 4096),
        "dedicated": letters(3, 60_000),
        "external": letters(4, 9000),
        "last-empty": b"",
        "last-null": None,
    }


def pad(table, name):
    table.insert({"key": name, "value": None})
    table.store.flush()


def stay_logged(table):
    assert table.info()["segments"] == 0


def flush(table):
    table.store.flush()
    assert (table.info()["segments"], table.info()["log_rows"]) == (1, 0)


def merge(table):
    """Leaves it to maintenance to merge the first segment with later ones."""
    table.store.flush()
    first = table.info()["files"]
    for i in range(8):
        pad(table, f"pad{i}")
    return first


def compact(table):
    pad(table, "pad")
    table.delete(keys=["pad"])
    assert table.store.compact()["segments_removed"] == 1


def clean(table):
    compact(table)
    assert table.store.cleanup(older_than=datetime.timedelta(0))["files_removed"] > 0


def read_every_way(table, wanted):
    keys = list(wanted)
    values = list(wanted.values())
    as_bytes = [value.encode() if isinstance(value, str) else value for value in values]
    assert [table.get(key, ["value"])["value"] for key in keys] == values
    assert table.get_many(keys[::-1], ["value"])["value"].to_pylist() == values[::-1]
    assert table.take(range(len(keys)), ["value"])["value"].to_pylist() == values
    assert table.scan(["value"], limit=len(keys)).to_arrow()["value"].to_pylist() == values
    filtered = table.scan(["value"], where="key NOT LIKE 'pad%' AND key <> 'four'").to_arrow()
    assert filtered["value"].to_pylist() == [v for k, v in wanted.items() if k != "four"]
    assert table.count("value IS NULL AND key NOT LIKE 'pad%'") == 2
    assert table.scan(["key"], where="value = ?", params=[wanted["dedicated"]]).to_pylist() == [
        {"key": "dedicated"}
    ]
    assert [table.get_blob(key, "value") for key in keys] == as_bytes
    assert table.get_blobs(keys, "value") == as_bytes
    for key, value in zip(keys, as_bytes, strict=True):
        file = table.open_blob(key, "value")
        assert (file and file.read()) == value
        if value:
            file.seek(len(value) - 3)
            assert file.read(2) == value[-3:-1]


@pytest.mark.parametrize("tier", [stay_logged, flush, merge, compact, clean])
@pytest.mark.parametrize("kind", [pa.binary(), pa.string()], ids=["binary", "text"])
@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_the_matrix(open_store, run_command, tmp_path, tier, kind, format):
    wanted = payloads()
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "object").write_bytes(b"head" + wanted["external"] + b"tail")
    if kind == pa.string():
        wanted = {key: None if value is None else value.decode() for key, value in wanted.items()}
    given = wanted | {"external": ramet.External(str(outside / "object"), 4, 9000)}
    store = open_store(auto_maintain=False)
    schema = pa.schema([("key", pa.string()), ("value", kind)])
    table = store.create_table("t", schema, key="key", blobs={"value": LIMITS}, format=format)
    for key, value in given.items():
        table.insert({"key": key, "value": value})
    unmerged = tier(table)
    if unmerged:
        with open_store() as maintained:
            maintained["t"].insert([{"key": f"pad-{i}"} for i in range(5000)])
        assert not set(unmerged) & set(table.info()["files"])

    read_every_way(table, wanted)
    ramet.set_cache_size(0)
    read_every_way(open_store(allow_external=[outside])["t"], wanted)
    run_command("export", store.uri, "t", tmp_path / "out.parquet", "--allow-external", outside)
    exported = pq.read_table(tmp_path / "out.parquet")
    assert exported["value"].to_pylist()[: len(wanted)] == list(wanted.values())


@pytest.mark.parametrize("count", [3, 400], ids=["log", "segment"])
def test_an_unprojected_blob_column_costs_no_payload_byte(open_store, io_delta, count):
    rows = [{"id": i, "v": letters(i, (3000, 20_000)[i % 2])} for i in range(count)]
    open_store().create_table("t", rows, key="id", blobs=["v"])
    table = open_store()["t"]
    ramet.set_cache_size(0)
    with io_delta() as used:
        assert table.scan().to_pylist() == [{"id": i} for i in range(count)]
        assert table.get(1) == {"id": 1}
    assert used["blob_read_bytes"] == 0
    assert used["data_read_bytes"] < count * 100


def test_an_update_carries_payloads_without_touching_them(open_store, io_delta):
    rows = [{"id": i, "x": 0, "v": letters(i, 100_000)} for i in range(20)]
    store = open_store()
    table = store.create_table("t", rows, key="id", blobs=["v"])
    store.flush()
    with io_delta() as used:
        table.update({"x": 1}, where="id < 10")
        table.upsert(table.get(15))
        store.compact()
    assert (used["blob_read_bytes"], used["blob_write_bytes"]) == (0, 0)
    assert open_store()["t"].get_blobs(range(20), "v") == [row["v"] for row in rows]


def test_a_payload_that_the_table_holds_is_not_stored_again(tmp_path):
    store = ramet.open(tmp_path)
    schema = pa.schema([("id", pa.int64()), ("v", pa.binary()), ("own", pa.binary())])
    table = store.create_table(
        "t", schema, key="id", blobs={"v": ramet.Blob(), "own": ramet.Blob(dedup=False)}
    )
    big, small = letters(1, 5_000_000), letters(2, 10_000)
    table.insert([{"id": 0, "v": big}, {"id": 1, "v": small}])
    table.insert([{"id": 2, "v": big}, {"id": 3, "v": small}])
    store.flush()
    table.insert([{"id": 4, "v": big}, {"id": 5, "v": small, "own": small}])
    store.flush()
    sizes = sorted(path.stat().st_size for path in tmp_path.glob("_blobs/*"))
    assert sizes == [len(small), len(small), len(big)]
    assert ramet.open(tmp_path)["t"].get_blobs(range(6), "v") == [big, small] * 3


def test_text_that_is_not_utf8_is_refused_before_the_log(open_store):
    table = open_store().create_table("t", pa.schema([("v", pa.string())]), blobs=["v"])
    with pytest.raises(ramet.InvalidError, match=r'column "v", row 0.*UTF-8'):
        table.insert({"v": b"\xff" * 10_000})
    assert len(open_store()["t"]) == 0


@pytest.mark.parametrize("size", [0, 4, 5 * 10**6, 40 * 10**6, 120 * 10**6])
def test_payloads_of_each_size_read_back(tmp_path, size):
    payload = os.urandom(size)
    ramet.open(tmp_path).create_table("t", {"id": 1, "v": payload}, key="id", blobs=["v"])
    table = ramet.open(tmp_path)["t"]
    assert table.get_blob(1, "v") == payload
    assert table.scan(["v"]).to_pylist() == [{"v": payload}]


@pytest.mark.long
def test_five_gigabytes_stream_in_and_out(tmp_path):
    digest = hashlib.sha256()
    block = os.urandom(10**7)
    with open(tmp_path / "big", "wb") as file:
        for i in range(500):
            piece = i.to_bytes(8, "little") + block[8:]
            digest.update(piece)
            file.write(piece)
    script = """if True:
        import hashlib, pathlib, re, sys, ramet
        folder = pathlib.Path(sys.argv[1])
        ramet.open(folder / "store").create_table("t", {"id": 1, "v": folder / "big"}, key="id")
        (folder / "big").unlink()
        file = ramet.open(folder / "store")["t"].open_blob(1, "v")
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())
        print(digest, file.tell(), peak[1])
    """
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    shutil.rmtree(tmp_path / "store")
    read, size, peak_kilobytes = output.split()
    print(f"peak resident: {peak_kilobytes} kB")
    assert (read, int(size)) == (digest.hexdigest(), 5 * 10**9)
    assert int(peak_kilobytes) < 256_000


@pytest.mark.disk_only
@pytest.mark.parametrize("source", ["bytes", "file", "reader"])
@pytest.mark.parametrize("size", [100_000, 3 << 17, 1_000_001, 5_000_000])
def test_a_range_is_right_or_refused_after_a_flipped_bit(open_store, tmp_path, source, size):
    data = random.Random(size).randbytes(size)
    (tmp_path / "in").write_bytes(data)
    store = open_store()
    schema = pa.schema([("id", pa.int64()), ("v", pa.binary())])
    table = store.create_table("t", schema, key="id", blobs=["v"])
    values = {"bytes": lambda: data, "file": lambda: tmp_path / "in"}
    for key in range(2):  # The second is a duplicate, and must be checked as well as the first.
        table.insert({"id": key, "v": values.get(source, lambda: io.BytesIO(data))()})
    table.delete(keys=[0])
    store.compact()
    store.repack(full=True)
    store.cleanup(datetime.timedelta(0))

    def read(offset, length):
        with open_store()["t"].open_blob(1, "v") as file:
            file.raw.seek(offset)
            return file.raw.read(length)

    for offset, length in [(0, 1), (5, 1 << 17), (size // 2, size // 3), (size - 1, 1)]:
        assert read(offset, length) == data[offset : offset + length]
    (stored,) = (tmp_path / "store" / "_blobs").iterdir()
    stored.chmod(0o600)
    stored.write_bytes(data[:-2] + bytes([data[-2] ^ 1]) + data[-1:])
    with pytest.raises(ramet.CorruptError, match=stored.name):
        read(size - 2, 1)
    if size > 1 << 18:
        assert read(7, 1000) == data[7:1007]


@pytest.mark.disk_only
def test_a_load_does_not_hold_on_to_its_input(open_store):
    schema = pa.schema([("id", pa.int64()), ("name", pa.string()), ("v", pa.binary())])
    table = open_store().create_table("t", schema, key="id", blobs=["v"])
    before, held = pa.total_allocated_bytes(), []

    def batches():
        for key in range(50):
            held.append(pa.total_allocated_bytes() - before)
            yield pa.record_batch([[key], ["x"], [bytes([key]) * 600_000]], schema=schema)

    table.insert(pa.RecordBatchReader.from_batches(schema, batches()))
    assert max(held) < 5_000_000
    assert open_store()["t"].get_blob(49, "v") == bytes([49]) * 600_000


def test_short_reads_in_order_fetch_each_byte_once(open_store):
    data = random.Random(1).randbytes(1_000_000)
    open_store().create_table("t", [{"id": 1, "v": data}], key="id", blobs=["v"])
    with open_store()["t"].open_blob(1, "v") as file:
        before = ramet.io_stats()["blob_read_bytes"]
        assert b"".join(iter(lambda: file.raw.read(5000), b"")) == data
        assert ramet.io_stats()["blob_read_bytes"] - before == len(data)
