"""Whatever users pass as data, reduced to either rows or an Arrow stream."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native, _payloads
from ._arguments import is_instance
from ._errors import InvalidError
from ._types import Data

if TYPE_CHECKING:
    import pyarrow as pa

Rows = list[Mapping[str, Any]]


class Batches:
    """Arrow data that can be read once.

    Python iterators stay iterators, so that an exception from one comes back as itself.
    """

    def __init__(
        self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], *, drifts: bool = False
    ) -> None:
        self.schema = schema
        self._batches = batches
        self._drifts = drifts

    def source(self) -> object:
        """Give the form that the extension takes: a schema and its batches, or a run of those."""
        if not self._drifts:
            return self.schema, map(self._export, self._batches)
        runs = itertools.groupby(self._batches, lambda batch: batch.schema)
        return itertools.chain([(self.schema, ())], (Batches(*run).source() for run in runs))

    def _export(self, batch: pa.RecordBatch) -> object:
        if not batch.schema.equals(self.schema):
            raise InvalidError(
                f"a batch has the columns\n{batch.schema}\nbut those before it have\n{self.schema}"
            )
        return batch.__arrow_c_array__()


def normalize(data: Data) -> Rows | Batches:
    """Sort data into rows and Arrow batches."""
    if isinstance(data, Mapping):
        return [data]
    if _is_arrow(data):
        return _batches_of(data)
    if not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise _not_data(data)
    items = iter(data)
    head = list(itertools.islice(items, 1))
    if not head or isinstance(head[0], Mapping):
        return [*head, *items]
    first = _batches_of(head[0])
    rest = itertools.chain.from_iterable(_batches_of(item)._batches for item in items)
    return Batches(first.schema, itertools.chain(first._batches, rest), drifts=True)


def to_batches(data: Data) -> Batches:
    """Give any data as Arrow batches. Rows take their types from their values."""
    rows = normalize(data)
    if isinstance(rows, Batches):
        return rows
    import pyarrow as pa

    columns = {
        name: _payloads.to_array(values)
        if any(map(_payloads.is_source, values))
        else _array(name, values, None)
        for name, values in _columns(rows).items()
    }
    return _batches_of(pa.table(columns))


def to_stage(data: Data, schema: pa.Schema) -> object:
    """Give data as the extension stages it."""
    import pyarrow as pa

    from . import _lenient

    rows = normalize(data)
    if isinstance(rows, Batches):
        return rows.source()
    respell = _lenient.for_type(pa.struct(schema))
    return [respell(row) if isinstance(row, Mapping) else row for row in rows]


def infer_schema(data: Rows | Batches, blobs: Iterable[str]) -> tuple[pa.Schema, list[str]]:
    """Give the schema of a new table, and the paths of the values that only a blob takes."""
    import pyarrow as pa

    blobs, sources = set(blobs), []

    def as_blob(field: pa.Field, path: str) -> pa.Field | None:
        if field.type == _payloads.source_type():
            sources.append(path)
        elif path not in blobs or not _payloads.is_untyped(field.type):
            return None
        return field.with_type(pa.large_binary())

    if isinstance(data, Batches):
        schema = data.schema
    elif not data:
        raise InvalidError("there are no rows to take the columns from; pass a pyarrow.Schema")
    else:
        schema = pa.schema(
            (name, infer_type(name, values)) for name, values in _columns(data).items()
        )
    return pa.schema(
        [_payloads.retype(field, as_blob) for field in schema], schema.metadata
    ), sources


def to_array(name: str, values: Any, kind: pa.DataType | None) -> pa.Array:
    """Give one column of values as an array. A matrix becomes fixed-size lists."""
    import pyarrow as pa

    if is_instance(values, "torch", "Tensor"):
        values = values.numpy(force=True)
    if is_instance(values, "numpy", "ndarray") and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.reshape(-1), values.shape[1])
    if isinstance(values, Iterator) or (
        is_instance(values, "numpy", "ndarray") and values.ndim > 2
    ):
        values = list(values)
    if is_instance(values, "polars", "Series"):
        values = values.to_arrow()
    array = values
    if isinstance(values, list | tuple):
        refers = kind is not None and any(map(_payloads.is_source, values))
        array = _payloads.to_array(values) if refers else _array(name, values, kind)
    elif not isinstance(values, pa.Array | pa.ChunkedArray):
        array = _array(name, values, None)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def refuse_columns(data: Data, table: Callable[[], pa.Schema] | None = None) -> None:
    """Refuse a dict that pyarrow and pandas would take for columns, and Ramet for one row.

    With `table`, which gives the schema, only if a column without lists would get one.
    """
    if not isinstance(data, Mapping) or len(data) < (1 if table else 2):
        return
    lengths = {
        len(values) if isinstance(values, list) or getattr(values, "ndim", 0) > 0 else None
        for values in data.values()
    }
    if len(lengths) != 1 or None in lengths:
        return
    import pyarrow as pa

    if table is None or any(
        field.name in data
        and not pa.types.is_nested(getattr(field.type, "storage_type", field.type))
        for field in table()
    ):
        raise InvalidError(
            "a dict is one row, but this looks like columns; pass pyarrow.table(data) for "
            "columns, or [data] for one row"
        ) from None


def to_type(kind: Any) -> pa.DataType:
    """Give the Arrow type for a type, or for a name such as "int64"."""
    import pyarrow as pa

    try:
        return pa.field("", kind).type
    except (TypeError, ValueError) as error:
        raise InvalidError(f"{kind!r} is not a pyarrow type, or the name of one") from error


def is_schema(data: Data) -> bool:
    """Tell a schema from data, which may offer its schema too."""
    return hasattr(data, "__arrow_c_schema__") and not _is_arrow(data)


def _is_arrow(data: Data) -> bool:
    return (
        hasattr(type(data), "__arrow_c_stream__")
        or hasattr(type(data), "__arrow_c_array__")
        or is_instance(data, "polars", "LazyFrame")
    )


def _not_data(data: object) -> InvalidError:
    return InvalidError(
        f"data must be a dict, a list of dicts, a data frame or Arrow data, "
        f"not {type(data).__name__}"
    )


def _batches_of(data: Data) -> Batches:
    import pyarrow as pa

    if not _is_arrow(data):
        raise _not_data(data)
    if is_instance(data, "pandas", "DataFrame"):
        data = _from_pandas(data)
    elif is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if isinstance(data, pa.RecordBatchReader):
        return Batches(data.schema, data)
    if is_instance(data, "ramet", "Table"):
        data = data.scan(data.schema.names)  # A copy must not lack the blob columns.
    if is_instance(data, "ramet", "Scan", "Source"):
        reader = data.to_reader()
    elif hasattr(data, "__arrow_c_stream__"):
        try:
            reader = pa.RecordBatchReader.from_stream(data)
        except pa.ArrowInvalid as error:
            raise InvalidError(f"cannot read {type(data).__name__} as rows: {error}") from error
    else:
        batch = pa.record_batch(data) if _is_struct(data) else None
        if batch is None:
            raise _not_data(data)
        return Batches(batch.schema, [batch])
    return Batches(reader.schema, reader)


def _is_struct(data: Data) -> bool:
    import pyarrow as pa

    return bool(pa.types.is_struct(pa.array(data).type))


def _from_pandas(frame: Any, is_source: Callable[[Any], bool] = _payloads.is_source) -> pa.Table:
    """Convert a frame. The levels of its index become columns only if they have names."""
    import pyarrow as pa

    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(level=levels)
    sources = {
        position: name
        for position, (name, column) in enumerate(frame.items())
        if column.dtype == object
        and (any(map(is_source, column)) or _tensor_type(column) is not None)
    }
    try:
        plain = frame.drop(columns=list(sources.values())) if sources else frame
        table = pa.Table.from_pandas(plain, preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        if (
            is_source is _payloads.is_source
        ):  # Looking inside every value is slow, so it comes last.
            return _from_pandas(frame, _payloads.holds_source)
        raise InvalidError(f"cannot convert the frame: {error}") from error
    for position, name in sources.items():
        given = list(frame[name].where(frame[name].notna(), None))
        values = (
            _payloads.to_array(given) if _tensor_type(given) is None else _array(name, given, None)
        )
        table = (
            table.add_column(position, name, values)
            if table.num_columns
            else pa.table({name: values})
        )
    return table


def _columns(rows: Rows) -> dict[str, list[Any]]:
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InvalidError(f"row {index} is a {type(row).__name__}, not a dict")
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    return {name: [row.get(name) for row in rows] for name in names}


def _array(
    name: str, values: Sequence[Any], kind: pa.DataType | None, read: bool = True
) -> pa.Array:
    import pyarrow as pa

    try:
        if (tensor := _tensor_type(values)) is not None:
            flat = [None if value is None else value.reshape(-1) for value in values]
            return pa.ExtensionArray.from_storage(tensor, pa.array(flat, tensor.storage_type))
        try:
            return pa.array(values) if kind is None else _exact_array(name, values, kind)
        except (pa.ArrowException, InvalidError):
            if not _payloads.holds_source(values):
                raise
            return _payloads.to_array(values, read)
    except (pa.ArrowException, OverflowError) as error:
        raise InvalidError(f"cannot convert the values of column {name!r}: {error}") from error


def _exact_array(name: str, values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Convert as a write does. pyarrow would drop fractions, fields and parts of times."""
    import pyarrow as pa

    from . import _lenient

    schema = pa.schema([(name, kind)])
    batch = _native.build_batch(schema.__arrow_c_schema__(), map(_lenient.for_type(kind), values))
    return pa.RecordBatch._import_from_c_capsule(schema.__arrow_c_schema__(), batch)[0]


def _tensor_type(values: Iterable[Any]) -> pa.DataType | None:
    """Give the type of NumPy arrays of numbers that share one shape of several dimensions."""
    import pyarrow as pa

    first = None
    for value in values:
        if value is None:
            continue
        if not is_instance(value, "numpy", "ndarray") or value.ndim < 2:
            return None
        first = value if first is None else first
        if (value.dtype, value.shape) != (first.dtype, first.shape):
            return None
    if first is None or first.dtype.kind not in "iuf":
        return None
    return pa.fixed_shape_tensor(pa.from_numpy_dtype(first.dtype), first.shape)


def infer_type(name: str, values: list[Any]) -> pa.DataType:
    """Infer as pyarrow does, but take NumPy floats of one length for vectors."""
    import pyarrow as pa

    if any(map(_payloads.is_source, values)):
        return _payloads.source_type()
    present = [value for value in values if value is not None and not _is_pandas_null(value)]
    if present and all(is_instance(value, "numpy", "ndarray") for value in present):
        shapes = {(value.dtype, value.shape) for value in present}
        dtype, shape = shapes.pop()
        if not shapes and dtype.kind == "f" and len(shape) == 1:
            return pa.list_(pa.from_numpy_dtype(dtype), shape[0])
    if present and is_instance(present[0], "pandas", "Timestamp", "Timedelta"):
        return _array(name, __import__("pandas").Series(present), None).type
    return _array(name, present, None, read=False).type


def _is_pandas_null(value: object) -> bool:
    return type(value).__name__ in ("NAType", "NaTType")
