"""Input past a limit is refused under a cap on memory and time, and input at the limit works."""

import gzip
import io
import os
import resource
import struct
import subprocess
import sys
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ramet

MEMORY = 512 << 20
SECONDS = 10
MIB = 1 << 20
NESTING = 64
FIELDS = 100_000
ROW_ITEMS = 1 << 28


def run_capped(*command, memory=MEMORY):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    # Each thread reserves address space, which the cap counts.
    environment = os.environ | {"RAMET_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    return subprocess.run(
        command, preexec_fn=cap, env=environment, capture_output=True, text=True, check=False
    )


# ---- Tables, keys and filters ----

PRELUDE = """
import sys, ramet
db = ramet.open(sys.argv[1])
def nest(levels):
    return [nest(levels - 1)] if levels else 1
def count(where):
    return db.create_table("t", [{"x": 1}]).count(where=where)
def make(row, name="t", **options):
    return db.create_table(name, [row], **options).count()
def key_of(n):
    return make({f"k{i}": 1 for i in range(n)}, key=[f"k{i}" for i in range(n)])
def attempt(n):
    return %s
limit = int(sys.argv[2])
for n in (limit + 1, limit * 3):
    try:
        attempt(n)
    except ramet.Error as error:
        print(type(error).__name__, error)
    for name in db.tables():
        db.drop_table(name)
print(attempt(limit))
"""


@pytest.mark.parametrize(
    ("attempt", "limit", "message"),
    [
        ('make({"x": nest(n - 1)})', NESTING, "levels"),
        ('make({f"c{i}": 1 for i in range(n)}, key="c0")', 10_000, "10000"),
        ("key_of(n)", 16, "16"),
        ('make({"k": "x" * n}, key="k")', 8192, "8192"),
        ('make({"x" * n: 1})', 1024, "1024"),
        ('make({"x": 1}, "t" * n)', 1024, "1024"),
        ('count("x = 1".ljust(n))', MIB, str(MIB)),
        ('count("(" * (n - 1) + "x = 1" + ")" * (n - 1))', 200, "200 levels"),
    ],
    ids=[
        "nesting",
        "columns",
        "key columns",
        "key",
        "column name",
        "table name",
        "filter",
        "depth",
    ],
)
def test_a_limit_of_tables_is_exact(attempt, limit, message, tmp_path):
    script = PRELUDE % attempt
    # Loading pyarrow alone reserves over a gigabyte.
    done = run_capped(
        sys.executable, "-c", script, tmp_path / "store", str(limit), memory=4 * MEMORY
    )
    assert done.returncode == 0, done.stderr
    just_past, far_past, at_the_limit = done.stdout.splitlines()
    assert just_past.startswith("InvalidError")
    assert message in just_past
    assert far_past.startswith("InvalidError")
    assert at_the_limit == "1"


# ---- Files ----


@pytest.fixture
def load(ramet_command, tmp_path):
    """Imports bytes with the command, under the caps. Gives its error, or else the table."""

    def load(name, content, memory=MEMORY):
        path, store = tmp_path / name, tmp_path / f"{name}.ramet"
        path.write_bytes(content)
        done = run_capped(ramet_command, "import", store, "t", path, memory=memory)
        assert done.returncode >= 0, "the command died by a signal"
        assert "out of memory" not in done.stderr
        return done.stderr if done.returncode else ramet.open(store)["t"]

    return load


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def thrift(value):
    """The compact protocol's type and bytes. A struct is a dict by field id."""
    if isinstance(value, int):
        return (5 if value < 2**31 else 6), varint(value * 2)
    if isinstance(value, bytes):
        return 8, varint(len(value)) + value
    if isinstance(value, list):
        items = [thrift(item) for item in value]
        kind = items[0][0] if items else 12
        return 9, bytes([0xF0 | kind]) + varint(len(items)) + b"".join(body for _, body in items)
    fields = ((number, *thrift(item)) for number, item in value.items())
    return 12, b"".join(bytes([kind]) + varint(n * 2) + body for n, kind, body in fields) + b"\0"


INT32, BYTES, FIXED = 1, 6, 7
REQUIRED, OPTIONAL, REPEATED = range(3)
PLAIN, RLE, DICTIONARY = 0, 3, 8
CODECS = {"none": 0, "snappy": 1, "gzip": 2, "brotli": 4, "zstd": 6, "lz4_raw": 7}
ROOT = {4: b"schema", 5: 1}
LIST = [{3: REQUIRED, 4: b"x", 5: 1, 6: 3}, {3: REPEATED, 4: b"list", 5: 1}]


def leaf(physical, repetition, width=0):
    return {1: physical, 2: width, 3: repetition, 4: b"x"}


def levels(*runs):
    """Runs of (count, level), as a version 1 page holds them."""
    body = b"".join(varint(count * 2) + bytes([level]) for count, level in runs)
    return struct.pack("<I", len(body)) + body


def page(count, body, raw_bytes=None, encoding=PLAIN):
    header = {1: 0, 2: raw_bytes or len(body), 3: len(body)}
    return thrift(header | {5: {1: count, 2: encoding, 3: RLE, 4: RLE}})[1] + body


def framed(footer, pages=b""):
    return b"PAR1" + pages + footer + struct.pack("<I", len(footer)) + b"PAR1"


def parquet(elements, pages, rows, values=None, codec="none"):
    meta = {1: elements[-1][1], 4: CODECS[codec], 5: values or rows, 6: 0, 7: len(pages), 9: 4}
    group = {1: [{2: 0, 3: meta}], 2: 0, 3: rows}
    return framed(thrift({1: 1, 2: [ROOT, *elements], 3: rows, 4: [group]})[1], pages)


def nested_parquet(depth):
    groups = [{3: REQUIRED, 4: b"x", 5: 1}] * (depth - 1)
    return parquet([*groups, leaf(INT32, REQUIRED)], page(1, bytes(4)), 1)


def wide_parquet(fields):
    return framed(thrift({2: [ROOT | {5: fields}] + [leaf(INT32, REQUIRED)] * fields, 4: []})[1])


def row_of_nulls(items):
    body = levels((1, 0), (items - 1, 1)) + levels((items, 1))
    return parquet([*LIST, leaf(INT32, OPTIONAL)], page(items, body), 1, items)


def row_of_repeats(items, size):
    entry = pa.compress(struct.pack("<I", size) + bytes(size), "zstd", asbytes=True)
    dictionary = thrift({1: 2, 2: 4 + size, 3: len(entry), 7: {1: 1, 2: PLAIN}})[1] + entry
    body = levels((1, 0), (items - 1, 1)) + levels((items, 1)) + b"\0" + varint(items * 2)
    data = page(items, pa.compress(body, "zstd", asbytes=True), len(body), DICTIONARY)
    return parquet([*LIST, leaf(BYTES, REQUIRED)], dictionary + data, 1, items, "zstd")


def ipc(columns, **options):
    table = pa.table(columns)
    sink = io.BytesIO()
    options = pa.ipc.IpcWriteOptions(allow_64bit=True, **options)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def claiming(content, true, false):
    """The same IPC stream, with one number changed wherever it stands."""
    assert struct.pack("<q", true) in content
    return content.replace(struct.pack("<q", true), struct.pack("<q", false))


def nested_ipc(depth):
    kind = pa.int8()
    for _ in range(depth - 1):
        kind = pa.list_(kind)
    return pa.schema([("x", kind)]).serialize().to_pybytes()


def wide_ipc(fields):
    return pa.schema([(str(i), pa.null()) for i in range(fields)]).serialize().to_pybytes()


def ipc_row_of_nulls(items):
    nulls = pa.Array.from_buffers(pa.null(), items, [None])
    return ipc({"x": pa.LargeListArray.from_arrays([0, items], nulls)})


def ipc_zeros(codec):
    return ipc({"x": pa.repeat(0, 4321)}, compression=codec)


def overlapping_ipc():
    """Two columns that name the same compressed buffer."""
    noise = pa.array([os.urandom(1000)], pa.binary(1000))
    empty = pa.array([b""], pa.binary(0))
    content = ipc({"a": noise, "b": empty}, compression="zstd")
    stored = 8 + len(pa.compress(noise[0].as_py(), "zstd"))
    first = struct.pack("<2q", 0, stored)
    at = content.index(first) + 2 * len(first)
    return content[:at] + first + content[at + len(first) :]


def tar_of(size, content=b""):
    member = tarfile.TarInfo("a.bin")
    member.size = size
    return member.tobuf() + content + bytes(-len(content) % 512 + 1024)


def gzipped(start, unit, mebibytes):
    """A gzip file of many members, which is quick to make."""
    return gzip.compress(start) + gzip.compress(unit * (MIB // len(unit))) * mebibytes


def csv_of(columns):
    return (",".join(f"c{i}" for i in range(columns)) + "\n" + "1," * (columns - 1) + "1").encode()


def nested_json(depth):
    return b'{"x":' + b"[" * depth + b"1" + b"]" * depth + b"}"


BILLION = 2 * 10**9
REFUSED = {
    "deep.parquet": (lambda: nested_parquet(NESTING + 1), "levels"),
    "deeper.parquet": (lambda: nested_parquet(50_000), "levels"),
    "deep-thrift.parquet": (lambda: framed(b"\xfc" * MIB), "malformed"),
    "wide.parquet": (lambda: wide_parquet(FIELDS + 1), "100000 fields"),
    "elements.parquet": (lambda: framed(b"\x29\xfc" + varint(BILLION) + bytes(9)), "malformed"),
    "rows.parquet": (
        lambda: parquet([leaf(INT32, REQUIRED)], page(BILLION, bytes(4)), BILLION),
        "cut off",
    ),
    "nulls.parquet": (
        lambda: parquet([leaf(INT32, OPTIONAL)], page(9, levels((9, 0))), 2**62, 9),
        "fewer rows",
    ),
    "items.parquet": (lambda: row_of_nulls(ROW_ITEMS + 1), "list items"),
    "repeats.parquet": (lambda: row_of_repeats(10**6, 4 * MIB), "over 2 GiB"),
    "wide-null.parquet": (
        lambda: parquet([leaf(FIXED, OPTIONAL, 2**31 - 1)], page(1, levels((1, 0))), 1),
        "over 2 GiB",
    ),
    "deep.arrow": (lambda: nested_ipc(NESTING + 1), "64 levels"),
    "deeper.arrow": (lambda: nested_ipc(900), "64 levels"),
    "wide.arrow": (lambda: wide_ipc(FIELDS + 1), "100000 fields"),
    "rows.arrow": (lambda: claiming(ipc_zeros(None), 4321, BILLION), "too short"),
    "body.arrow": (lambda: claiming(ipc_zeros(None), 4321 * 8, 2**40), "cut off"),
    "nulls.arrow": (lambda: claiming(ipc({"x": pa.nulls(4321)}), 4321, 2**40 + 1), "damaged"),
    "items.arrow": (lambda: ipc_row_of_nulls(ROW_ITEMS + 1), "list items"),
    "zstd.arrow": (lambda: claiming(ipc_zeros("zstd"), 4321 * 8, 2**31), "impossible length"),
    "lz4.arrow": (lambda: claiming(ipc_zeros("lz4"), 4321 * 8, 2**30), "impossible length"),
    "overlap.arrow": (overlapping_ipc, "overlap"),
    "wide.csv": (lambda: csv_of(4097), "4096"),
    "row.csv.gz": (lambda: gzipped(b'x\n"', b"a", 4096), "64 MiB"),
    "deep.jsonl": (lambda: nested_json(32), "32 deep"),
    "deeper.json": (lambda: nested_json(MIB), "32 deep"),
    "text.jsonl.gz": (lambda: gzipped(b'{"x":"', b"a", 4096), "64 MiB"),
    "values.jsonl.gz": (lambda: gzipped(b'{"x":[', b"1,", 4096), "4194304"),
    "sample.tar.gz": (lambda: gzipped(tar_of(2**30 + 1), b"\0", 1025), "1 GiB"),
    "claim.tar": (lambda: tar_of(2**30), "cut short"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_past_a_limit_is_refused(name, load):
    make, message = REFUSED[name]
    assert message in load(name, make())


@pytest.mark.parametrize("codec", ["snappy", "gzip", "zstd", "lz4_raw"])
def test_a_page_that_claims_more_than_it_can_hold_is_refused(codec, load):
    bomb = page(1, pa.compress(bytes(MIB), codec, asbytes=True), 2**31 - 1)
    assert "claims to hold" in load(
        "x.parquet", parquet([leaf(INT32, REQUIRED)], bomb, 1, 1, codec)
    )


def test_a_true_bomb_past_the_limit_is_refused(load):
    content = ipc({"x": pa.array([os.urandom(100_000)], pa.binary(100_000))}, compression="zstd")
    frame = pa.compress(bytes(64 * MIB), "zstd", asbytes=True)
    at = content.index(struct.pack("<q", 100_000) + frame[:4])
    bomb = struct.pack("<q", 32 * 64 * MIB) + frame * 32
    assert "impossible length" in load("x.arrow", content[:at] + bomb + content[at + len(bomb) :])


ACCEPTED = {
    "deep.parquet": lambda: nested_parquet(NESTING),
    "items.parquet": lambda: row_of_nulls(10**6),
    "repeats.parquet": lambda: row_of_repeats(8, 4 * MIB),
    "items.arrow": lambda: ipc_row_of_nulls(10**6),
    "zeros.arrow": lambda: ipc({"x": [bytes(32 * MIB)]}, compression="zstd"),
    "wide.csv": lambda: csv_of(4096),
    "row.csv.gz": lambda: gzipped(b"x\n", b"a", 64),
    "deep.jsonl": lambda: nested_json(31),
    "sample.tar": lambda: tar_of(MIB, bytes(MIB)),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_file_within_the_limits_is_imported(name, load):
    table = load(name, ACCEPTED[name](), memory=2 * MEMORY)
    assert not isinstance(table, str), table
    assert table.count() == 1


def first_batch(path):
    script = "import sys, ramet; print(ramet.read_file(sys.argv[1]).read_next_batch().num_rows)"
    done = run_capped(sys.executable, "-c", script, path, memory=4 * MEMORY)
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def test_billions_of_true_nulls_come_in_small_batches(tmp_path):
    path = tmp_path / "nulls"
    path.write_bytes(parquet([leaf(INT32, OPTIONAL)], page(BILLION, levels((BILLION, 0))), BILLION))
    assert first_batch(path) == 65536
    path.write_bytes(claiming(ipc({"x": pa.nulls(4321)}), 4321, 2**40))
    assert first_batch(path) == 65536


def test_files_at_the_limits_are_read(tmp_path):
    path = tmp_path / "file"
    for make in (wide_parquet, wide_ipc):
        path.write_bytes(make(FIELDS))
        assert len(ramet.read_file(path).schema) == FIELDS
    path.write_bytes(ipc_row_of_nulls(ROW_ITEMS))
    assert len(ramet.read_file(path).read_all()["x"][0]) == ROW_ITEMS


def test_an_export_refuses_seconds_that_parquet_cannot_hold(tmp_path):
    path = tmp_path / "seconds.parquet"
    most = (2**63 - 1) // 1000
    ramet.write_file(pa.table({"at": pa.array([most], pa.timestamp("s"))}), path)
    assert pq.read_table(path)["at"][0].value == most * 1000
    with pytest.raises(ramet.InvalidError, match=r"at.*timestamp\[s\].*too large"):
        ramet.write_file(pa.table({"at": pa.array([2**62], pa.timestamp("s"))}), path)
