"""The extension's streams and payloads as pyarrow objects and files."""

from __future__ import annotations

import io
import operator
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa
    from _typeshed import WriteableBuffer

    from . import _native


def batches(stream: _native.Stream) -> Iterator[pa.RecordBatch]:
    """Read a stream batch by batch."""
    import pyarrow as pa

    while (capsules := stream.next()) is not None:
        yield pa.RecordBatch._import_from_c_capsule(*capsules)


def to_table(stream: _native.Stream) -> pa.Table:
    """Read all of a stream."""
    import pyarrow as pa

    read = list(batches(stream))
    return pa.Table.from_batches(read, None if read else pa.schema(stream))


def to_reader(stream: _native.Stream) -> pa.RecordBatchReader:
    """Wrap a stream so that its failures are raised as Ramet's errors."""
    import pyarrow as pa

    return pa.RecordBatchReader.from_batches(pa.schema(stream), batches(stream))


class PayloadFile(io.RawIOBase):
    """One payload as a seekable file."""

    def __init__(self, blob: _native.Blob, size: int) -> None:
        self._blob = blob
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        if whence not in starts or starts[whence] + operator.index(offset) < 0:
            raise ValueError(f"cannot seek to {offset} with whence={whence}")
        self._position = starts[whence] + operator.index(offset)
        return self._position

    def readinto(self, buffer: WriteableBuffer) -> int:
        target = memoryview(buffer).cast("B")[: self._remaining()]
        if len(target):
            self._blob.read_into(self._position, target)
        self._position += len(target)
        return len(target)

    def readall(self) -> bytes:
        size = self._remaining()
        data = self._blob.read(self._position, size) if size else b""
        self._position += size
        return data

    def close(self) -> None:
        self._blob.close()
        super().close()

    def _remaining(self) -> int:
        return max(self._size - self._position, 0)
