"""Looks for bytes in every file of a store, as it is and decoded. It does not use Ramet."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from format_columns import Input
from format_indexes import read_sorted, read_spanning_index

SORTED_KINDS = {".keys": 2, ".btree": 3, ".text": 4, ".payloads": 5, ".index": 8}


def files_of(root):
    root = Path(root)
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def buffers(array):
    """Also those that no row uses, such as the entries of a dictionary."""
    yield from (buffer.to_pybytes() for buffer in array.buffers() if buffer)
    if pa.types.is_dictionary(array.type):
        yield from buffers(array.dictionary)
    elif pa.types.is_struct(array.type):
        for index in range(array.type.num_fields):
            yield from buffers(array.field(index))
    elif array.type.num_fields:
        yield from buffers(array.values)


def footer_size(name, history):
    """From a reference to the file, or None if nothing names it."""
    at = history.find(bytes.fromhex(Path(name).stem))
    if at < 0:
        return None
    reference = Input(history[at + 16 : at + 36])
    return (reference.varint(), reference.varint())[1]


def sidecar_entries(name, data, footer):
    """The header, and the keys with their values."""
    suffix = Path(name).suffix
    if suffix == ".span":
        return b"", [(key, b"") for key, _ in read_spanning_index(data, footer)[2]]
    return read_sorted(data, data[-footer:], SORTED_KINDS[suffix])


def history_of(files):
    return b"".join(
        data.rstrip(b"\0") for name, data in files.items() if "branches/" in name or ".part" in name
    )


def decoded(name, data, history):
    """What a file holds, or None if it cannot be decoded."""
    suffix = Path(name).suffix
    if suffix in (".parquet", ".arrow"):
        source = pa.BufferReader(data)
        table = (
            pq.read_table(source) if suffix == ".parquet" else pa.ipc.open_file(source).read_all()
        )
        return b"".join(b"".join(buffers(chunk)) for column in table for chunk in column.chunks)
    if suffix in (*SORTED_KINDS, ".span"):
        if not (footer := footer_size(name, history)):
            return None
        header, entries = sidecar_entries(name, data, footer)
        return b"".join([header, *(part for entry in entries for part in entry)])
    return b""


def holders(files, markers, history=None):
    """The names of the files that hold a marker, or that nothing tells how to decode."""
    history = history or history_of(files)

    def holds(name, data):
        inside = decoded(name, data, history)
        return inside is None or any(marker in data or marker in inside for marker in markers)

    return sorted(name for name, data in files.items() if holds(name, data))
