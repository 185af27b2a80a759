"""Fields, packed columns and segment files, for `format_reader`. Nothing here uses Ramet."""

import base64
import decimal
import itertools
import struct
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

UNITS = ["s", "ms", "us", "ns"]
PLAIN_TYPES = {
    number: pa.type_for_alias(name)
    for first, names in {
        0: "null bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64",
        15: "date32 date64",
        21: "string large_string string_view binary large_binary binary_view",
    }.items()
    for number, name in enumerate(names.split(), first)
}
BYTE_TYPES = [PLAIN_TYPES[number] for number in range(21, 27)]


class Corrupt(Exception):
    """The bytes are not what the pages describe."""


def require(condition, what):
    if not condition:
        raise Corrupt(what)


def xxh3(data, seed=0):
    return xxhash.xxh3_64_intdigest(data, seed)


def digest(data):
    return xxhash.xxh3_128_intdigest(data).to_bytes(16, "little")


class Input:
    """Bytes, and a place in them."""

    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, size):
        require(self.at + size <= len(self.data), "too few bytes")
        self.at += size
        return self.data[self.at - size : self.at]

    def finish(self):
        require(not self, "bytes are left over")

    def number(self, code):
        return struct.unpack(f"<{code}", self.take(struct.calcsize(code)))[0]

    def u8(self):
        return self.take(1)[0]

    def u64(self):
        return self.number("Q")

    def i64(self):
        return self.number("q")

    def varint(self):
        value = 0
        for shift in itertools.count(0, 7):
            byte = self.u8()
            value |= (byte & 127) << shift
            if byte < 128:
                return value

    def id(self):
        return self.take(16).hex()

    def bytes(self):
        return self.take(self.varint())

    def string(self):
        return self.bytes().decode()

    def list(self, item):
        return [item() for _ in range(self.varint())]


def read_metadata(source):
    pairs = Input(source.bytes())
    count = pairs.number("I") if pairs else 0
    parts = [pairs.take(pairs.number("I")) for _ in range(2 * count)]
    pairs.finish()
    return dict(zip(parts[::2], parts[1::2], strict=True))


def read_field(source):
    name, nullable, metadata = source.string(), source.u8(), read_metadata(source)
    return pa.field(name, read_type(source), bool(nullable), metadata or None)


def read_type(source):
    def children():
        return source.list(lambda: read_field(source))

    match number := source.u8():
        case 13 | 14:
            kind = pa.decimal128 if number == 13 else pa.decimal256
            return kind(source.u8(), source.number("i"))
        case 17 | 18 | 20:
            return {17: pa.time32, 18: pa.time64, 20: pa.duration}[number](UNITS[source.u8()])
        case 19:
            return pa.timestamp(UNITS[source.u8()], source.string() or None)
        case 27:
            return pa.binary(source.number("i"))
        case 28 | 29:
            return (pa.list_ if number == 28 else pa.large_list)(*children())
        case 30:
            size = source.number("i")
            return pa.list_(*children(), size)
        case 31:
            return pa.struct(children())
        case 32:
            keys_sorted, (entries,) = source.u8(), children()
            return pa.map_(*entries.type, keys_sorted=bool(keys_sorted))
        case 33:
            index, ordered, (values,) = PLAIN_TYPES[source.u8()], source.u8(), children()
            return pa.dictionary(index, values.type, bool(ordered))
    return PLAIN_TYPES[number]


def read_packed(source, kind):
    return read_rows(source, kind, source.varint())


def read_rows(source, kind, rows):
    def bits():
        return pa.py_buffer(source.take((rows + 7) // 8))

    def values():
        return pa.py_buffer(source.take(rows * kind.bit_width // 8))

    def offsets(code):
        ends = [0, *itertools.accumulate(source.varint() for _ in range(rows))]
        return pa.py_buffer(struct.pack(f"<{rows + 1}{code}", *ends)), ends[-1]

    nulls = 2 if kind == pa.null() else source.u8()
    if nulls == 2:
        return pa.nulls(rows, kind)
    buffers, children = [bits() if nulls else None], None
    if kind == pa.bool_():
        buffers.append(bits())
    elif kind in BYTE_TYPES:
        ends, size = offsets("q")
        buffers += [ends, pa.py_buffer(source.take(size))]
        return pa.Array.from_buffers(pa.large_binary(), rows, buffers).cast(kind)
    elif pa.types.is_dictionary(kind):
        buffers.append(values())
        entries = read_packed(source, kind.value_type)
        return pa.DictionaryArray.from_buffers(kind, rows, buffers, entries)
    elif pa.types.is_struct(kind):
        children = [read_rows(source, child.type, rows) for child in kind]
    elif pa.types.is_fixed_size_list(kind):
        children = [read_rows(source, kind.value_type, rows * kind.list_size)]
    elif pa.types.is_nested(kind):
        ends, size = offsets("q" if pa.types.is_large_list(kind) else "i")
        buffers.append(ends)
        children = [read_rows(source, kind.field(0).type, size)]
    else:
        buffers.append(values())
    return pa.Array.from_buffers(kind, rows, buffers, children=children)


def convert(array, kind):
    """Gives `array` the type `kind`, which is its exact type or a wider one."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if array.type == kind:
        return array
    if pa.types.is_dictionary(kind) or pa.types.is_nested(kind):
        return pa.array(array.to_pylist(), kind)
    if pa.types.is_decimal(kind) and not 0 <= kind.scale <= kind.precision:
        return pa.array([scaled(value, kind.scale) for value in array.to_pylist()], kind)
    is_stamps = (array.type, kind) == (pa.int64(), pa.uint64())
    return array.view(kind) if is_stamps else array.cast(kind)


def scaled(value, scale):
    """The decimal that an unscaled Parquet value stands for."""
    if isinstance(value, bytes):
        value = int.from_bytes(value, "big", signed=True)
    return None if value is None else decimal.Decimal(f"{value}E{-scale}")


def read_arrow(data, footer):
    """The columns of an Arrow segment."""
    index, checked = Input(data[-footer:]), data[:-footer]
    require(index.take(12) == b"RAMETIPC\1\0\0\0", "the magic of an Arrow index")
    for start in range(0, len(checked), 4096):
        require(zlib.crc32(checked[start : start + 4096]) == index.number("I"), "a block's CRC")
    exact, file = read_field(index).type, pa.ipc.open_file(data)
    batches = [file.get_batch(i) for i in range(file.num_record_batches)]
    return [
        pa.chunked_array([convert(batch[i], child.type) for batch in batches])
        for i, child in enumerate(exact)
    ]


def read_parquet(data, seen):
    """The columns of a Parquet segment."""

    def block():
        if size := index.varint():
            start = index.varint()
            require(xxh3(data[start : start + size]) == index.u64(), "a block's checksum")
            return Input(data[start : start + size])

    file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
    index = Input(base64.b64decode(file.metadata.metadata[b"ramet"]))
    require(index.varint() == 1, "the version of a Parquet segment")
    exact = read_field(index).type
    columns = [[] for _ in exact]
    for group in range(file.num_row_groups):
        pages = file.read_row_group(group, use_threads=False)
        for chunks, child, chunk in zip(columns, exact, pages.columns, strict=True):
            _digest, _nulls = index.take(16), index.varint()
            _pages, exact_copy, _column_indexes, _offset_indexes = (block() for _ in range(4))
            if exact_copy:
                seen["exact copy"] += 1
                chunks.append(read_packed(exact_copy, child.type))
            else:
                chunks += [convert(array, child.type) for array in chunk.chunks]
    index.finish()
    return [pa.chunked_array(chunks) for chunks in columns]
