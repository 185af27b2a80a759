"""Calls that need no store: plain files, counters and the cache."""

from __future__ import annotations

import contextlib
import json
import os
from typing import TYPE_CHECKING, Literal

from . import _input, _native, _output
from ._arguments import FORMATS, choice
from ._calls import explained
from ._errors import StorageError
from ._types import Data, Location

if TYPE_CHECKING:
    import pyarrow as pa


def io_stats() -> dict[str, int]:
    """Count the storage requests and bytes of this process so far."""
    return dict(json.loads(_native.io_stats()))


def cache_stats() -> dict[str, int]:
    """Give the `bytes`, `entries`, `hits`, `misses` and `budget` of the content cache."""
    return dict(json.loads(_native.cache_stats()))


@explained
def set_cache_size(bytes: int) -> None:
    """Set the budget of the process-wide content cache. 0 turns it off."""
    _native.set_cache_size(bytes)


@explained
def remove_memory_store(uri: str) -> None:
    """Free the stores at and under "memory://name". Their open handles fail from then on."""
    _native.remove_memory(os.fsencode(uri))


@explained
def read_file(path: Location) -> pa.RecordBatchReader:
    """Read a Parquet file, or an Arrow IPC file or stream, told apart by content."""
    return _output.to_reader(_native.read_file(os.fsencode(path)))


@explained
def write_file(
    data: Data, path: Location, format: Literal["parquet", "arrow", "arrow_stream"] = "parquet"
) -> None:
    """Write data to a file, which appears whole or not at all."""
    code = choice("format", format, FORMATS)
    source = _input.to_batches(data).source()
    partial = f"{os.fspath(path)}.{os.urandom(6).hex()}.partial"
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(partial, "xb"))
        except OSError as error:
            raise StorageError(f"cannot write {os.fspath(path)}: {error.strerror}") from error
        try:
            _native.write_file(source, code, file.fileno())
            os.replace(partial, path)
        except BaseException:
            os.unlink(partial)
            raise
