"""Frames with the values that were stored, where pyarrow's own conversion would change them."""

from __future__ import annotations

from typing import Any

import pandas as pd
import pyarrow as pa

from . import _plain


def to_frame(table: pa.Table, options: dict[str, Any]) -> pd.DataFrame:
    """Convert a table. `options` go to `pyarrow.Table.to_pandas`."""
    rule = _plain.without_views if options.get("types_mapper") else _categorical
    table, exact = _plain.table(table, rule), {}
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if pa.types.is_integer(column.type) and column.null_count:
            values, nulls = column.fill_null(0).to_numpy(), column.is_null().to_numpy()
            exact[name] = pd.arrays.IntegerArray(values.copy(), nulls.copy())
        elif not options.get("types_mapper") and _needs_objects(column):
            exact[name] = pd.Series(column.to_pylist(), dtype=object).array
            table = table.set_column(index, name, pa.nulls(len(column), pa.float64()))
    frame = table.to_pandas(**options)
    for name, values in exact.items():
        if name in frame.columns and frame[name].dtype == "float64":
            frame[name] = values
    return frame


def _categorical(kind: pa.DataType) -> pa.DataType:
    """Older pyarrow makes no categories of unsigned indices."""
    if pa.types.is_dictionary(kind) and pa.types.is_unsigned_integer(kind.index_type):
        return pa.dictionary(pa.int64(), kind.value_type, kind.ordered)
    return _plain.without_views(kind)


def _needs_objects(column: pa.ChunkedArray) -> bool:
    chunks = column.chunks or [column.combine_chunks()]
    return pa.types.is_nested(column.type) and any(map(_would_change, chunks))


def _would_change(inner: pa.Array) -> bool:
    """Inside containers, pyarrow rounds integers beside nulls, gives nanoseconds as numbers, and
    refuses some types.
    """
    kind = inner.type
    if pa.types.is_struct(kind):
        return any(map(_would_change, inner.flatten()))
    if pa.types.is_nested(kind):
        return _would_change(inner.values)
    if pa.types.is_integer(kind):
        return bool(inner.null_count) and kind.bit_width == 64
    unknown = isinstance(kind, pa.BaseExtensionType) or pa.types.is_fixed_size_binary(kind)
    return unknown or getattr(kind, "unit", None) == "ns"
