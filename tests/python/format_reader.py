"""A reader of stores on a disk that follows docs/format.md and its pages, and does not use Ramet.

It is the check of those pages: change it only to what they say.
"""

import json
import struct
import zlib
from collections import Counter, namedtuple
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path

import pyarrow as pa
from format_columns import (
    Corrupt,
    Input,
    convert,
    digest,
    read_arrow,
    read_field,
    read_metadata,
    read_packed,
    read_parquet,
    require,
    xxh3,
)

PATHS = {0: "data/{}.parquet", 1: "data/{}.arrow", 6: "index/{}.part"}
CHECKPOINT = "-".join(["[0-9a-f]" * 16] * 3)
OPERATIONS = ["create", "alter", "drop", "append", "delete", "replace", "bind", "absorb", "barrier"]
UNREADABLE = "unreadable checkpoint"
PAYLOADS = ["inline", "packed", "dedicated", "external"]
DESCRIPTOR = pa.struct(
    pa.field(name, kind, nullable=False)
    for name, kind in {
        "kind": pa.uint8(),
        "base": pa.binary(16),
        "path": pa.string(),
        "position": pa.uint64(),
        "size": pa.uint64(),
        "digest": pa.binary(16),
        "data": pa.large_binary(),
    }.items()
)

Cursor = namedtuple("Cursor", "position file offset checksum last", defaults=[0, 0, 0, 0])
Frame = namedtuple("Frame", "checksum position previous synced id body_checksum size kind")
Point = namedtuple("Point", "branch position")
Branch = namedtuple("Branch", "id name fork parent version created deleted horizon")
Label = namedtuple("Label", "point version created note")
BLOCK = 128 << 10
FileReference = namedtuple("FileReference", "kind base id size footer digest")
Column = namedtuple("Column", "id field stored hidden blobs default")
Schema = namedtuple("Schema", "id name metadata key columns")
Commit = namedtuple("Commit", "id version time rows operation author message tables merged")
Run = namedtuple("Run", "first serials columns files")
"""The rows `serials` of a stored run, whose row 0 has the serial `first`."""


@dataclass
class Table:
    schema: Schema
    next_serial: int = 0
    runs: list = field(default_factory=list)
    deleted: set = field(default_factory=set)


@dataclass
class State:
    version: int = 0
    commit: Commit | None = None
    bindings: dict = field(default_factory=dict)
    tables: dict = field(default_factory=dict)


def read_frame(data, offset):
    """The frame at `offset` and its body. Each is None unless its checksum holds."""
    header = data[offset : offset + 64]
    if len(header) < 64 or xxh3(header[8:], offset) != int.from_bytes(header[:8], "little"):
        return None, None
    frame = Frame(*struct.unpack("<4Q16sQ2I", header))
    body = data[offset + 64 : offset + 64 + frame.size]
    return frame, (body if xxh3(body) == frame.body_checksum else None)


def read_log(folder, cursor):
    """Yields the frame and the body of each record after `cursor`."""
    files = {int(path.stem): path.read_bytes() for path in folder.glob(f"{'[0-9]' * 20}.log")}

    def look(file, offset, previous):
        frame, body = read_frame(files.get(file, b""), offset)
        follows = body is not None and frame[1:3] == (cursor.position + 1, previous)
        return (file, offset, frame, body) if follows else None

    while True:
        found = (
            cursor.file and not cursor.last and look(cursor.file, cursor.offset, cursor.checksum)
        )
        if (not found or found[2].kind == 3) and cursor.position + 1 in files:
            relinks = found and any(found[2].id)
            previous = Input(found[2].id).u64() if relinks else cursor.checksum
            found = look(cursor.position + 1, 0, previous)
            require(found, "the first frame of a log file does not count")
        if not found or found[2].kind > 2:
            break
        file, offset, frame, body = found
        cursor = Cursor(
            frame.position, file, offset + 64 + frame.size, frame.checksum, frame.kind == 2
        )
        yield frame, Input(body)
    require(max(files, default=0) <= cursor.position + 1, "a gap in the log")
    rest = files.get(cursor.file, b"")
    for offset in range(cursor.offset, len(rest.rstrip(b"\0"))):
        frame, _ = read_frame(rest, offset)
        require(not frame or frame.synced <= cursor.position, "a synced record is damaged")


def read_cursor(source):
    return Cursor(*struct.unpack("<4QB", source.take(33)))


def read_reference(source):
    return FileReference(
        source.u8(), source.id(), source.id(), source.varint(), source.varint(), source.take(16)
    )


def stored_type(kind, blobs, path=()):
    """The declared type, with descriptors at the leaves whose paths are in `blobs`."""

    def child(field, *name):
        return field.with_type(stored_type(field.type, blobs, (*path, *name)))

    if not any(leaf[: len(path)] == path for leaf in blobs):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct([child(field, field.name) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_field, child(kind.item_field), kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(child(kind.value_field))
    if kind.num_fields:
        return pa.list_(child(kind.value_field), getattr(kind, "list_size", -1))
    return DESCRIPTOR


def read_leaf(source):
    names, path = Input(source.bytes()), []
    while names:
        path.append(names.string())
    _inline, _packed, _dedup = source.varint(), source.varint(), source.u8()
    return tuple(path)


def read_schema(source):
    def column():
        id, declared, flags = source.u64(), read_field(source), source.u8()
        if source.u8() == 4:
            _indexes = source.list(lambda: (source.u8(), source.bytes(), source.bytes()))
        _inline, _packed = source.varint(), source.varint()
        blobs = source.list(lambda: read_leaf(source)) if flags & 16 else [()] * (flags >> 1 & 1)
        stored = stored_type(declared.type, blobs)
        default = read_packed(source, stored) if flags & 8 else pa.nulls(1, stored)
        if flags & 32:
            _version, _inputs = source.string(), source.list(lambda: (source.u64(), source.bytes()))
        return Column(id, declared, stored, flags & 1, blobs, default)

    id, _revision, name, _format = source.u64(), source.u64(), source.string(), source.u8()
    return Schema(id, name, read_metadata(source), source.list(source.u64), source.list(column))


def read_spans(source):
    spans = [range(0)]
    for _ in range(source.varint()):
        start = (spans[-1].stop + source.varint()) % 2**64
        spans.append(range(start, start + source.varint()))
    return spans[1:]


def read_capabilities(source):
    readers, _writers = source.varint(), source.varint()
    require(readers & ~0b1_1111_1111 == 0, "an unknown capability")


def read_header(source, id):
    """The commit, and whether it makes a version."""
    read_capabilities(source)
    flags, version, time, rows = source.u8(), source.varint(), source.i64(), source.varint()
    texts = source.string(), source.string(), source.string()
    names, tables = Input(source.bytes()), []
    while names:
        tables.append(names.string())
    merged = (source.id(), source.varint()) if flags & 2 else None
    return Commit(id, version, time, rows, *texts, tables, merged), flags & 1


def read_segment_files(source):
    def sidecar():
        _column, kind = source.u64(), source.u8()
        _variant = kind == 8 and source.u64()
        return source.u8() and (read_reference(source), source.varint())

    def file():
        return read_reference(source), source.list(source.u64)

    def ranged_file():
        reference, ids = file()
        first, count, _stamp = source.varint(), source.varint(), source.u64()
        return reference, ids, range(first, first + count)

    _id, rows = source.id(), source.varint()
    files = source.list(lambda: (*file(), range(rows))) or source.list(ranged_file)
    source.list(sidecar)
    _order, _least, _greatest = source.u8(), source.bytes(), source.bytes()
    if source.u8():
        _key_index = read_reference(source), source.varint()
    return files


class Reader:
    """A store as it is when this is made. `seen` counts the features that have been decoded."""

    def __init__(self, root):
        self.root, self.seen, self.files = Path(root), Counter(), {}
        identity = json.loads((self.root / "ramet.json").read_text())
        self.format = identity["format_version"]
        require(self.format in (1, 2, 3, 4), "the format's version")
        self.id, created = identity["store_id"], identity["created_us"]
        checksum = xxh3(bytes.fromhex(self.id) + struct.pack("<q", created), self.format)
        require(identity["checksum"] == f"{checksum:016x}", "the checksum of ramet.json")

        none = "0" * 32
        self.branches = {self.id: Branch(self.id, "main", Point(none, 0), none, 0, created, 0, 0)}
        self.tags, self.pins, self.kept, self.retention = {}, {}, [], None
        self.labels = [self.tags, self.pins, {}, {}, {}, {}, {}, {}]
        self.folder = self.root / "branches"
        for _, body in read_log(self.root / "refs", self.read_summary()):
            self.change_catalog(body)

    def read_summary(self):
        checkpoints = self.root.glob(f"refs/checkpoints/{'[0-9a-f]' * 16}")
        path = min(checkpoints, default=self.root / "refs" / "summary")
        data = path.read_bytes() if path.exists() else b""
        seed = Input(bytes.fromhex(self.id)).u64()
        if data[:8] != struct.pack("<Q", xxh3(data[8:], seed)):
            return Cursor(0)
        self.seen["summary"] += 1
        source = Input(data[8:])
        cursor = read_cursor(source)
        self.change_catalog(source)
        return cursor

    def change_catalog(self, source):
        def point():
            return Point(source.id(), source.varint())

        while source:
            self.seen[f"change {(kind := source.u8())}"] += 1
            if kind == 1:
                names = source.id(), source.string(), point(), source.id()
                numbers = source.varint(), source.i64(), source.i64(), source.varint()
                self.branches[names[0]] = Branch(*names, *numbers)
            elif kind == 9:
                self.read_shared_branch(source)
            elif kind == 2:
                id, horizon = point()
                horizon = max(horizon, self.branches[id].horizon)
                self.branches[id] = self.branches[id]._replace(horizon=horizon)
            elif kind == 3:
                labels, name = self.labels[source.u8()], source.string()
                labels[name] = Label(point(), source.varint(), source.i64(), source.string())
            elif kind == 4:
                del self.labels[source.u8()][source.string()]
            elif kind == 5:
                self.kept = source.list(point)
            elif kind == 6:
                require(source.u8() <= self.format, "the format's version")
            elif kind == 7:
                self.forget(source.list(source.id))
            elif kind == 10:
                self.generation, _cleanups, _transfers = (source.varint() for _ in range(3))
            elif kind == 11:
                self.folder = self.root / "branches" / f"era-{source.u64():016x}"
            else:
                require(kind == 8, "an unknown change of the catalog")
                on, age, _begun = source.u8(), source.i64(), source.i64()
                self.retention = age if on else None

    def read_shared_branch(self, source):
        raise Corrupt("the store has mirrors, which format_mirrors reads")

    def forget(self, ids):
        for id, branch in self.branches.items():
            if branch.fork.branch in ids:
                parent = self.branches[branch.fork.branch]
                self.branches[id] = branch._replace(fork=parent.fork, version=parent.version)
        for id in ids:
            del self.branches[id]

    def living(self):
        return {branch.name: branch for branch in self.branches.values() if not branch.deleted}

    def state(self, name):
        """The head of a branch, or the state of a tag."""
        if name in self.tags:
            return self.state_at(*self.tags[name].point)
        return self.state_at(self.living()[name].id, 2**64 - 1)

    def state_at(self, id, position):
        folder = self.folder / id
        for path in folder.glob(f"trails/{'[0-9a-f]' * 16}-*"):
            last, first = (int(number, 16) for number in path.name.split("-"))
            if first <= position <= last:
                return self.read_trail(path.read_bytes(), id, position)
        state, cursor = self.starting_state(id, position)
        if cursor.position < position:
            for frame, body in read_log(folder / "log", cursor):
                self.seen[f"frame {frame.kind}"] += 1
                self.apply_record(state, frame.id.hex(), body)
                if frame.position == position:
                    break
        return state

    def apply_record(self, state, id, body):
        commit, is_version = read_header(body, id)
        require(commit.version == state.version + is_version, "the order of versions")
        if is_version:
            state.version, state.commit = commit.version, commit
        while body:
            self.apply(state, body)

    def read_trail(self, data, branch, position):
        source = Input(data[:-16])
        require(digest(source.data) == data[-16:], "a trail's checksum")
        require(source.take(8) == b"RAMETTRL", "a trail's magic")
        state, cursor = self.read_checkpoint(source.bytes(), branch)
        while cursor.position < position:
            cursor = read_cursor(source)
            self.apply_record(state, source.id(), Input(source.bytes()))
        return state

    def starting_state(self, id, position):
        for path in sorted((self.folder / id).glob(f"checkpoints/{CHECKPOINT}")):
            if int(path.name[:16], 16) ^ (2**64 - 1) <= position:
                try:
                    return self.read_checkpoint(path.read_bytes(), id)
                except (Corrupt, FileNotFoundError):
                    self.seen[UNREADABLE] += 1
        if id == self.id:
            return State(), Cursor(0)
        fork = self.branches[id].fork
        return self.state_at(*fork), Cursor(fork.position)

    def read_checkpoint(self, data, branch):
        source, state = Input(data[:-16]), State()
        require(digest(source.data) == data[-16:], "a checkpoint's checksum")
        require(source.take(8) == b"RAMETCKP", "a checkpoint's magic")
        read_capabilities(source)
        cursor, parts = read_cursor(source), source.list(lambda: read_reference(source))
        require(source.id() == branch, "a checkpoint of another branch")
        state.version, _time = source.varint(), source.i64()
        _barrier = source.varint(), source.i64()
        if commit := Input(source.bytes()):
            state.commit, _ = read_header(commit, commit.id())
        state.bindings = dict(source.list(lambda: (source.id(), source.string())))
        _absorbed = source.list(lambda: (source.id(), source.varint()))
        for _ in range(source.varint()):
            table = Table(read_schema(source))
            _epoch, table.next_serial, _changes = source.u64(), source.varint(), source.varint()
            while kind := source.varint():
                self.seen["group" if kind == 1 else "part"] += 1
                group = Input(source.bytes() if kind == 1 else self.file(state, parts[kind - 2]))
                while group:
                    table.runs.append(self.read_run(group, table, group.varint()))
            state.tables[table.schema.id] = table
        source.finish()
        return state, cursor

    def read_bitmap(self, source, rows):
        total, found = source.varint(), []
        for start in range(0, rows if total else 0, 32768):
            count, words = source.varint(), (min(32768, rows - start) + 63) // 64
            if count >= 8 * words:
                self.seen["dense bitmap"] += 1
                bits = source.take(8 * words)
                found += [start + i for i in range(64 * words) if bits[i // 8] >> i % 8 & 1]
            else:
                self.seen["sparse bitmap"] += 1
                row = start - 1
                found += [row := row + 1 + source.varint() for _ in range(count)]
        require(len(found) == total, "a bitmap's count")
        return found

    def read_run(self, source, table, first):
        is_segment, rows, _stamp = source.u8(), source.varint(), source.u64()
        table.deleted.update(first + row for row in self.read_bitmap(source, rows))
        columns, files = {}, []
        if is_segment:
            files = read_segment_files(source)
            self.seen["several files"] += len(files) > 1
            self.seen["ranged files"] += any(len(held) < rows for *_, held in files)
        else:
            self.seen["rows in the log"] += 1
            packed = Input(source.take(source.u64()))
            while packed:
                if place := packed.varint():
                    column = table.schema.columns[place - 1]
                    columns[column.id] = pa.chunked_array([read_packed(packed, column.stored)])
                else:
                    columns[0] = pa.chunked_array([read_packed(packed, pa.uint64())])
        return Run(first, range(first, first + rows), columns, files)

    def read_new_runs(self, source, table, has_gaps):
        count, runs = source.varint(), []
        self.seen["gaps"] += has_gaps
        *gaps, last = (source.varint() if has_gaps else 0 for _ in range(count + 1))
        for gap in gaps:
            runs.append(self.read_run(source, table, table.next_serial + gap))
            table.next_serial = runs[-1].serials.stop
        table.next_serial += last
        return runs

    def apply(self, state, source):
        has_gaps, kind = divmod(source.u8(), 128)
        operation = OPERATIONS[kind]
        self.seen[operation] += 1
        match operation:
            case "create":
                _epoch, schema = source.u64(), read_schema(source)
                require(schema.id not in state.tables, "a table is created twice")
                state.tables[schema.id] = Table(schema)
            case "alter":
                schema = read_schema(source)
                state.tables[schema.id].schema = schema
            case "drop":
                del state.tables[source.u64()]
            case "append":
                table = state.tables[source.u64()]
                table.runs += self.read_new_runs(source, table, has_gaps)
            case "delete":
                state.tables[source.u64()].deleted.update(*read_spans(source))
            case "replace":
                table, spans = state.tables[source.u64()], read_spans(source)
                replace(table, spans, self.read_new_runs(source, table, has_gaps))
            case "bind":
                base, _zero = source.id(), source.varint()
                state.bindings[base] = source.string()
            case "absorb":
                _absorbed = source.id(), source.varint()
            case "barrier":
                _time = source.i64()

    def locate(self, state, base, path):
        require(not {"", ".", ".."} & set(path.split("/")), "a path is not canonical")
        location = "" if base == self.id else state.bindings[base]
        return self.root / location / path

    def file(self, state, reference):
        path = PATHS[reference.kind].format(reference.id)
        data = self.locate(state, reference.base, path).read_bytes()
        require(len(data) == reference.size, "a file's size")
        require(digest(data[-reference.footer :]) == reference.digest, "a file's fingerprint")
        return data

    def columns(self, state, run):
        """By column id, the pieces of a stored run as (rows, values). Later ones count."""
        columns = {id: [(range(len(values)), values)] for id, values in run.columns.items()}
        for reference, ids, rows in run.files:
            if reference not in self.files:
                self.seen["arrow" if reference.kind else "parquet"] += 1
                data = self.file(state, reference)
                self.files[reference] = (
                    read_arrow(data, reference.footer)
                    if reference.kind
                    else read_parquet(data, self.seen)
                )
            for id, values in zip(ids, self.files[reference], strict=True):
                require(len(values) == len(rows), "a file's rows")
                columns.setdefault(id, []).append((rows, values))
        return columns

    def payload(self, state, descriptor):
        kind, base, path, position, size, wanted, data = descriptor.values()
        self.seen[PAYLOADS[kind]] += 1
        if kind:
            sums = data
            with self.locate(state, base.hex(), path).open("rb") as file:
                file.seek(position)
                data = file.read(size)
            starts = range(0, size if kind != 3 and size > BLOCK else 0, BLOCK)
            found = (zlib.crc32(data[at : at + BLOCK]).to_bytes(4, "little") for at in starts)
            require(b"".join(found) == sums, "a payload's blocks")
        require(len(data) == size, "a payload's size")
        require(kind in (0, 3) or digest(data) == wanted, "a payload's digest")
        return data

    def resolved(self, state, stored, value):
        """A stored value, with payloads in place of its descriptors."""
        if value is None or not stored.num_fields:
            return value
        if stored == DESCRIPTOR:
            return self.payload(state, value)
        if pa.types.is_struct(stored):
            return {f.name: self.resolved(state, f.type, value[f.name]) for f in stored}
        if pa.types.is_map(stored):
            return [(key, self.resolved(state, stored.item_type, item)) for key, item in value]
        return [self.resolved(state, stored.value_type, item) for item in value]

    def scan(self, state, table):
        """A table's live rows in scan order, hidden columns included, with their payloads."""
        schema = table.schema
        chunks = {column.id: [] for column in schema.columns}
        for run in table.runs:
            live = [serial - run.first for serial in run.serials if serial not in table.deleted]
            stored = self.columns(state, run) if live else {}
            for column in schema.columns:
                arrays = cells(stored.get(column.id, []), live, column.default[0])
                chunks[column.id] += [convert(array, column.stored) for array in arrays]
        arrays = []
        for column in schema.columns:
            array = pa.chunked_array(chunks[column.id], column.stored)
            if column.blobs:
                payloads = [self.resolved(state, column.stored, row) for row in array.to_pylist()]
                array = pa.array(payloads, column.field.type)
            arrays.append(array)
        fields = pa.schema([column.field for column in schema.columns], schema.metadata)
        # The C data interface turns storage types with a name in their metadata into extensions.
        return pa.RecordBatchReader.from_stream(pa.table(arrays, schema=fields)).read_all()

    def tables(self, state):
        return {table.schema.name: self.scan(state, table) for table in state.tables.values()}


def cells(pieces, rows, default):
    """Yields arrays with the values of `rows`, each from the last piece that holds it."""

    def holder(row):
        return max((i for i, (held, _) in enumerate(pieces) if row in held), default=None)

    for index, group in groupby(rows, holder):
        if index is None:
            yield pa.repeat(default, len(list(group)))
        else:
            held, values = pieces[index]
            yield from take(values, [row - held.start for row in group])


def take(column, rows):
    if len(rows) == len(column):
        return column.chunks
    if column.type in (pa.string_view(), pa.binary_view()):
        column = column.cast(pa.large_binary())
    return column.take(pa.array(rows, pa.int64())).chunks


def replace(table, spans, runs):
    """Cuts the table's runs around `spans`, and puts `runs` where those rows were."""
    order, gone = list(chain(*(run.serials for run in table.runs))), list(chain(*spans))
    require(gone or not runs, "runs replace nothing")
    start = order.index(gone[0]) if gone else 0
    end = start + len(gone)
    require(order[start:end] == gone, "replaced rows are not adjacent")
    before, after, at = [], [], 0
    for run in table.runs:
        before.append(run._replace(serials=run.serials[: max(0, start - at)]))
        after.append(run._replace(serials=run.serials[max(0, end - at) :]))
        at += len(run.serials)
    table.runs = [run for run in before + runs + after if run.serials]
