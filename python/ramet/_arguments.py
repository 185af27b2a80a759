"""Arguments in the form that the extension takes."""

import importlib
import operator
import sys
from array import array
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from types import ModuleType
from typing import Any

from ._errors import InvalidError
from ._types import Blob, Ref

FORMATS = ("parquet", "arrow", "arrow_stream")


def require(module: str, extra: str, oldest: tuple[int, ...] = ()) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        loaded = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        message = f"this needs {error.name}; install it with: pip install 'ramet[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from None
    if oldest and tuple(map(int, loaded.__version__.split(".")[: len(oldest)])) < oldest:
        raise ImportError(
            f"this needs {module} {'.'.join(map(str, oldest))} or later, not {loaded.__version__}; "
            f"upgrade it with: pip install 'ramet[{extra}]'"
        )
    return loaded


def is_instance(value: object, module: str, *names: str) -> bool:
    """Test for classes of a module without importing it: if it is not loaded, nothing is one."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def choice(what: str, value: str, options: tuple[str, ...]) -> int:
    """Give the C enumerator for `value`. `options` are in the order of the enumeration."""
    if value not in options:
        raise InvalidError(f"{what} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return options.index(value)


def positive(what: str, value: int) -> int:
    """Check a count that the C library keeps in 32 bits."""
    if not 0 < operator.index(value) < 2**32:
        raise InvalidError(f"{what} must be from 1 to 2**32 - 1, not {value}")
    return operator.index(value)


def weighted_columns(
    columns: str | Iterable[str] | Mapping[str, float] | None,
) -> tuple[object, bytes | None]:
    """Give the names of text columns, and their packed weights if they have any."""
    if columns is None or isinstance(columns, str):
        return columns, None
    names = tuple(columns)
    if not names:
        raise InvalidError("text_column names no column")
    return names, array("d", columns.values()).tobytes() if isinstance(columns, Mapping) else None


def side_weights(weights: Mapping[str, float] | None) -> tuple[float, float]:
    """Give the weights of the vector and the text in a hybrid search."""
    if weights is None:
        return 1, 1
    if not isinstance(weights, Mapping) or not set(weights) <= {"vector", "text"}:
        raise InvalidError(f"weights is a dict such as {{'vector': 1, 'text': 2}}, not {weights!r}")
    return weights.get("vector", 1), weights.get("text", 1)


def write_options(
    *, message: str | None = None, author: str | None = None, expected_version: int | None = None
) -> tuple[str | None, str | None, int | None]:
    """Put a write's keywords in order, and refuse any other."""
    return message, author, expected_version


def ref_text(ref: Ref) -> str:
    """Spell a ref. A naive datetime is local time, as everywhere in Python."""
    if isinstance(ref, str):
        return ref
    if isinstance(ref, datetime):
        return ref.astimezone(UTC).isoformat()
    if isinstance(ref, bool) or not hasattr(ref, "__index__"):
        raise InvalidError(f"a ref is a version, tag, branch or datetime, not {ref!r}")
    return str(operator.index(ref))


def microseconds(what: str, span: timedelta | None) -> int:
    """Count a span of time, with -1 for None."""
    if span is None:
        return -1
    if not isinstance(span, timedelta) or span < timedelta(0):
        raise InvalidError(f"{what} must be a timedelta that is not negative, not {span!r}")
    return min(span // timedelta(microseconds=1), 2**62)


def blob_column(name: str, blob: Blob) -> tuple[str, int, int, bool]:
    """Fill in a blob column's limits. A default yields to the limit that was given."""
    if not isinstance(blob, Blob):
        raise InvalidError(f"the limits of column {name!r} must be a ramet.Blob, not {blob!r}")
    inline, packed = blob.inline_bytes, blob.packed_bytes
    if packed is None:
        packed = max(4 << 20, inline or 0)
    if inline is None:
        inline = min(4 << 10, packed)
    return name, inline, packed, blob.dedup


def blob_columns(blobs: str | Iterable[str] | Mapping[str, Blob] | None) -> dict[str, Blob]:
    """Give each of the named columns its limits."""
    if isinstance(blobs, Mapping):
        return dict(blobs)
    return dict.fromkeys([blobs] if isinstance(blobs, str) else blobs or (), Blob())


def packed_vectors(vector: Any) -> tuple[bytes, int]:
    """Give one query vector, or a batch of them, as packed floats and a count."""
    if vector is None:
        return b"", 0
    if is_instance(vector, "numpy", "ndarray") and vector.ndim in (1, 2) and vector.size:
        return vector.astype("float32").tobytes(), len(vector) if vector.ndim == 2 else 1
    for method in ("to_pylist", "as_py", "tolist"):
        if hasattr(vector, method):
            vector = getattr(vector, method)()
            break
    try:
        is_batch = len(vector) > 0 and hasattr(vector[0], "__len__")
        queries = [array("f", iter(query)) for query in (vector if is_batch else [vector])]
    except TypeError as error:
        raise InvalidError("vector must be a list of numbers, or a list of those") from error
    if not queries[0] or any(len(query) != len(queries[0]) for query in queries):
        raise InvalidError("query vectors must all have the same length, and not be empty")
    return b"".join(queries), len(queries)
