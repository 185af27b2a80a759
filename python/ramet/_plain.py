"""The same values, in types that pyarrow's kernels, pandas and DuckDB can work on."""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa

from ._errors import UnsupportedError

Rule = Callable[[pa.DataType], pa.DataType]


def without_views(kind: pa.DataType) -> pa.DataType:
    """pyarrow cannot filter or take views, nor give nested ones to pandas."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def short_decimals(kind: pa.DataType) -> pa.DataType:
    """DuckDB and Polars have no decimals beyond 38 digits, or with a negative scale."""
    if not pa.types.is_decimal(kind):
        return kind
    scale = min(max(kind.scale, 0), 38)
    return pa.decimal128(min(max(kind.precision - kind.scale, 0) + scale, 38), scale)


def for_sql(kind: pa.DataType) -> pa.DataType:
    """DuckDB also has no 16-bit floats, and misreads dictionaries inside fixed-size lists."""
    if pa.types.is_fixed_size_list(kind):
        return _type(
            kind, lambda inner: inner.value_type if pa.types.is_dictionary(inner) else inner
        )
    return pa.float32() if pa.types.is_float16(kind) else without_views(short_decimals(kind))


def schema(source: pa.Schema, rule: Rule = without_views) -> pa.Schema:
    """Apply a rule to every type, innermost first."""
    return pa.schema(
        [field.with_type(_type(field.type, rule)) for field in source], source.metadata
    )


def table(source: pa.Table, rule: Rule = without_views) -> pa.Table:
    """Convert the columns that a rule changes. A value that would change is refused."""
    for index, field in enumerate(schema(source.schema, rule)):
        if field.type == source.field(index).type:
            continue
        try:
            # pyarrow casts neither between extension types, nor from dictionaries of views.
            values = source[index].cast(_type(source.field(index).type, without_views, bare=True))
            values = values.cast(field.type)
        except pa.ArrowInvalid as error:
            raise UnsupportedError(
                f"column {field.name!r} has a value that {field.type} cannot hold; read it with "
                f"scan() ({error})"
            ) from None
        source = source.set_column(index, field, values)
    return source


def _type(kind: pa.DataType, rule: Rule, bare: bool = False) -> pa.DataType:
    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_type(field.type, rule, bare))

    if isinstance(kind, pa.BaseExtensionType):
        storage = _type(kind.storage_type, rule, bare)
        if not bare and storage == kind.storage_type:
            return kind
        return pa.json_(storage) if not bare and kind.extension_name == "arrow.json" else storage
    if pa.types.is_dictionary(kind):
        kind = pa.dictionary(kind.index_type, _type(kind.value_type, rule, bare), kind.ordered)
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(inner, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(inner(kind.value_field))
    elif pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        kind = pa.list_(inner(kind.value_field), getattr(kind, "list_size", -1))
    return rule(kind)
