"""What the extension calls in Python: errors, progress, and the rarer conversions.

The extension imports this module, which therefore must not import it.
"""

import array
import contextlib
import functools
import io
import json
import logging
import mmap
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any

from . import _errors
from ._arguments import is_instance
from ._types import External

EPOCH = datetime(1970, 1, 1)
EPOCH_UTC = EPOCH.replace(tzinfo=UTC)
EPOCH_DATE = EPOCH.date()

# The numbers of ramet_value_kind, and one that means "convert this instead".
_AGAIN, _BINARY, _DECIMAL, _DATE, _TIME, _TIMESTAMP, _DURATION = 0, 6, 7, 8, 9, 10, 11
_FILE, _READER, _EXTERNAL = 16, 17, 18
_TO_END = 2**64 - 1
_UNITS = ("s", "ms", "us", "ns")

_ERRORS: dict[int, type[Exception]] = {
    1: _errors.NotFoundError,
    2: _errors.ExistsError,
    3: _errors.InvalidError,
    4: _errors.ConflictError,
    5: _errors.CorruptError,
    6: _errors.ExpiredError,
    7: _errors.UnsupportedError,
    8: _errors.StorageError,
    9: _errors.InDoubtError,
    10: MemoryError,
    12: _errors.InvalidError,
}

ProgressFunction = Callable[[str, int, int | None], object]
_progress: ContextVar[ProgressFunction | None] = ContextVar("progress", default=None)


def make_error(
    status: int,
    message: str,
    commit_id: str = "",
    report: str | None = None,
    cause: BaseException | None = None,
) -> BaseException:
    """Give the exception for a failed call. `cause` is what a callback raised during it."""
    error = _ERRORS.get(status, _errors.Error)(message)
    if isinstance(error, _errors.InDoubtError):
        error.id = commit_id
        error.__cause__ = cause
    elif cause is not None:
        return cause
    elif isinstance(error, _errors.ConflictError):
        error.conflicts = json.loads(report or "[]")
    elif isinstance(error, _errors.CorruptError):
        error.report = json.loads(report or "null")
    return error


def storage_failure(error: Exception) -> tuple[int, bytes]:
    """Give the status and message for what a storage plug-in raised."""
    known = {kind: status for status, kind in reversed(_ERRORS.items())}
    text = str(error) if type(error) in known else f"{type(error).__name__}: {error}"
    status = known.get(type(error), known[_errors.StorageError])
    return status, text.encode(errors="replace").replace(b"\0", b"")


@contextlib.contextmanager
def progress(function: ProgressFunction) -> Iterator[None]:
    """Have long calls in this block call `function(stage, done, total)` now and then.

    `total` is None when unknown. An exception from `function` stops the call, which then changes
    nothing. `function` must not call Ramet.
    """
    token = _progress.set(function)
    try:
        yield
    finally:
        _progress.reset(token)


def current_progress() -> ProgressFunction | None:
    """Give the function of the enclosing `progress` block."""
    return _progress.get()


def report_progress(stage: str, done: int, total: int) -> None:
    """Pass a report on to the function of the enclosing `progress` block."""
    if stage.startswith("waiting for"):
        logging.getLogger("ramet").warning("%s", stage)
    elif (function := _progress.get()) is not None:
        function(stage, done, total or None)


@functools.lru_cache(maxsize=256)
def is_packed(kind: type) -> bool:
    """Tell whether the buffer of such an object is all there is to it, unlike a masked array's."""
    numpy = sys.modules.get("numpy")
    if numpy is None or kind is array.array:
        return kind is array.array
    is_number = issubclass(kind, numpy.number) and kind is not numpy.timedelta64
    return is_number or kind in (numpy.ndarray, numpy.memmap)


def lower(value: Any) -> tuple[int, Any]:
    """Reduce a value that the extension does not know to a ramet_value_kind and its content."""
    if isinstance(value, os.PathLike):
        return _FILE, os.fsencode(value)
    if isinstance(value, External):
        return _EXTERNAL, (value.uri, value.position, _TO_END if value.size is None else value.size)
    if isinstance(value, bytearray | memoryview | mmap.mmap):
        view = memoryview(value)
        return _BINARY, view if view.c_contiguous else view.tobytes()
    if is_instance(value, "decimal", "Decimal"):
        return _DECIMAL, str(value)
    if is_instance(value, "uuid", "UUID"):
        return _BINARY, value.bytes
    if is_instance(value, "numpy", "ndarray", "generic"):
        return _lower_numpy(value)
    if is_instance(value, "pyarrow", "Scalar", "Array", "ChunkedArray", "Buffer"):
        return _lower_arrow(value)
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return _AGAIN, None
    if isinstance(value, date | time | timedelta):
        return _lower_temporal(value)
    if hasattr(value, "read") and not isinstance(value, io.TextIOBase):
        return _READER, value.read
    return _AGAIN, _plain_container(value)


def _plain_container(value: Any) -> Any:
    if isinstance(value, io.TextIOBase):
        raise _errors.InvalidError(f"{value!r} is a text file; open it in binary mode")
    if isinstance(value, Mapping):
        return dict(value)
    if is_instance(value, "torch", "Tensor"):
        return value.numpy(force=True)
    if is_instance(value, "pandas", "Series", "Index") or is_instance(value, "polars", "Series"):
        return value.to_list()
    if isinstance(value, Iterable) and not hasattr(value, "__arrow_c_stream__"):
        return list(value)
    raise _errors.InvalidError(f"cannot store a value of type {type(value).__name__}")


def _lower_temporal(value: Any) -> tuple[int, Any]:
    """Lower a time of day, or a subclass such as those of pandas, which count nanoseconds."""
    if isinstance(value, time):
        if value.tzinfo is not None:
            raise _errors.InvalidError(f"cannot store a time of day with a zone: {value}")
        seconds = (value.hour * 60 + value.minute) * 60 + value.second
        return _TIME, (seconds * 1_000_000 + value.microsecond, _UNITS.index("us"), None)
    if is_instance(value, "pandas", "Timestamp", "Timedelta"):
        kind, (count, unit, _) = _lower_numpy(value.to_numpy())
        return kind, (count, unit, "UTC" if getattr(value, "tzinfo", None) else None)
    if isinstance(value, datetime):
        return _AGAIN, datetime.combine(value.date(), value.timetz())
    if isinstance(value, date):
        return _AGAIN, date(value.year, value.month, value.day)
    return _AGAIN, timedelta(value.days, value.seconds, value.microseconds)


def _lower_numpy(value: Any) -> tuple[int, Any]:
    import numpy as np

    dtype = value.dtype
    if dtype.kind == "c" or dtype == np.longdouble:
        raise _errors.InvalidError(f"cannot store a value of type {dtype}")
    if dtype.kind in "iuf" and value.ndim > 0 and not hasattr(value, "mask"):
        return _AGAIN, np.array(value, dtype.newbyteorder("="), order="C")
    if dtype.kind not in "mM":
        return _AGAIN, value.tolist()
    if value.ndim > 0:
        return _AGAIN, list(value)
    if np.isnat(value):
        return _AGAIN, None
    unit = np.datetime_data(dtype)[0]
    if dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        return _DATE, int(value.astype("M8[D]").astype("int64"))
    if unit not in (*_UNITS, "W", "D", "h", "m"):
        raise _errors.InvalidError(f"cannot store a value of type {dtype}")
    unit = unit if unit in _UNITS else "s"
    count = int(value.astype(f"{dtype.kind}8[{unit}]").astype("int64"))
    return _TIMESTAMP if dtype.kind == "M" else _DURATION, (count, _UNITS.index(unit), None)


def _lower_arrow(value: Any) -> tuple[int, Any]:
    import pyarrow as pa

    if isinstance(value, pa.Buffer):
        return _BINARY, value
    kind = value.type
    if not isinstance(value, pa.Scalar):
        if pa.types.is_integer(kind) and not value.null_count and "numpy" in sys.modules:
            return _AGAIN, value.to_numpy()
        is_flat = pa.types.is_floating(kind) or kind in (pa.string(), pa.large_string())
        return _AGAIN, value.to_pylist() if is_flat else list(value)
    if not value.is_valid:
        return _AGAIN, None
    # as_py() would drop nanoseconds, or overflow, so containers and times are taken apart here.
    if isinstance(value, pa.ExtensionScalar | pa.DictionaryScalar):
        return _AGAIN, value.value
    if isinstance(value, pa.StructScalar):
        return _AGAIN, dict(value.items())
    if isinstance(value, pa.MapScalar):
        return _AGAIN, [(entry[0], entry[1]) for entry in value.values]
    if isinstance(value, pa.ListScalar):
        return _AGAIN, value.values
    if pa.types.is_date32(kind):
        return _DATE, value.value
    if pa.types.is_timestamp(kind):
        return _TIMESTAMP, (value.value, _UNITS.index(kind.unit), kind.tz)
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        lowered = _TIME if pa.types.is_time(kind) else _DURATION
        return lowered, (value.value, _UNITS.index(kind.unit), None)
    return _AGAIN, value.as_py()


@functools.lru_cache(maxsize=64)
def find_zone(name: str) -> tzinfo:
    """Give the zone that an Arrow timestamp type names, by name or as "+05:30"."""
    if name.startswith(("+", "-")):
        return timezone(datetime.strptime(name, "%z").utcoffset() or timedelta(0))
    import zoneinfo

    return zoneinfo.ZoneInfo(name)


def make_temporal(kind: int, count: int, unit_index: int, zone: str | None) -> Any:
    """Give what as_py() would, or else a pyarrow scalar where that would lose something."""
    unit = _UNITS[unit_index]
    micros, nanos = divmod(count * 1000 ** (3 - unit_index), 1000)
    if kind == _TIME and not nanos:
        return (EPOCH + timedelta(microseconds=micros)).time()
    import pyarrow as pa

    if kind == _TIME:
        return pa.scalar(count, pa.time64(unit))
    if kind == _DATE:
        return pa.scalar(count, pa.date32())
    scalar = pa.scalar(count, pa.duration(unit) if kind == _DURATION else pa.timestamp(unit, zone))
    # pandas reads the lowest count as "not a time".
    if unit == "ns" and count != -(2**63):
        with contextlib.suppress(ValueError):
            return scalar.as_py()
    return scalar


@functools.cache
def _class_named(module: str, name: str) -> Any:
    return getattr(__import__(module), name)


def make_decimal(text: str) -> Any:
    """Give a Decimal."""
    return _class_named("decimal", "Decimal")(text)


def make_uuid(data: bytes) -> Any:
    """Give a UUID."""
    return _class_named("uuid", "UUID")(bytes=data)
