"""Blob values in Arrow data, at any depth of structs and lists."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._types import External

if TYPE_CHECKING:
    import pyarrow as pa

Steps = tuple[int, ...]
"""The index of a child at each level within a column."""

_SOURCE_FIELDS = {"data", "file", "uri", "adopt", "position", "size"}


def is_source(value: object) -> bool:
    """Tell a value that only a blob takes."""
    return hasattr(value, "__fspath__") or hasattr(value, "read") or isinstance(value, External)


def holds_source(value: object) -> bool:
    """Tell such a value, or a dict or list with one somewhere inside."""
    if isinstance(value, Mapping):
        return any(map(holds_source, value.values()))
    return any(map(holds_source, value)) if isinstance(value, list | tuple) else is_source(value)


def source_type() -> pa.DataType:
    """Give the struct that a blob takes in an Arrow stream."""
    import pyarrow as pa

    text, number = pa.string(), pa.uint64()
    return pa.struct(
        {"data": pa.large_binary(), "file": text, "uri": text, "position": number, "size": number}
    )


def is_untyped(kind: pa.DataType) -> bool:
    """Tell a type that may come for a blob, but says nothing about its own."""
    import pyarrow as pa

    is_struct = pa.types.is_struct(kind) and _SOURCE_FIELDS.issuperset(f.name for f in kind)
    return bool(is_struct or pa.types.is_null(kind))


def to_array(values: Iterable[Any], read: bool = True) -> pa.Array:
    """Give values with `source_type` wherever they hold sources. Without `read`, those are null."""
    import pyarrow as pa

    values = list(values)
    if any(map(is_source, values)):
        return pa.array([_spell(value) if read else None for value in values], source_type())
    present = [value for value in values if value is not None]
    nulls = pa.array([value is None for value in values], pa.bool_())
    if any(map(holds_source, present)) and all(isinstance(value, Mapping) for value in present):
        names = list(dict.fromkeys(itertools.chain.from_iterable(present)))
        fields = [to_array(((row or {}).get(name) for row in values), read) for name in names]
        return pa.StructArray.from_arrays(fields, names, mask=nulls)
    if any(map(holds_source, present)) and all(isinstance(v, list | tuple) for v in present):
        offsets = [0, *itertools.accumulate(len(value or ()) for value in values)]
        items = to_array(itertools.chain.from_iterable(present), read)
        return pa.ListArray.from_arrays(offsets, items, mask=nulls)
    return pa.array(values)


def _spell(value: Any) -> dict[str, Any] | None:
    if isinstance(value, External):
        return {"uri": value.uri, "position": value.position, "size": value.size}
    if isinstance(value, os.PathLike):
        return {"file": os.fspath(value)}
    return None if value is None else {"data": value.read() if hasattr(value, "read") else value}


def leaves(kind: pa.DataType, path: str, lists: int = 0) -> Iterator[tuple[str, int]]:
    """Give the path of each leaf, and how many lists and maps lie around it."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        for field in kind:
            yield from leaves(field.type, f"{path}.{field.name}", lists)
    elif kind.num_fields:
        yield from leaves(getattr(kind, "item_type", None) or kind.value_type, path, lists + 1)
    else:
        yield path, lists


def retype(
    field: pa.Field, replace: Callable[[pa.Field, str], pa.Field | None], path: str | None = None
) -> pa.Field:
    """Give a field with those parts replaced for which `replace(part, its path)` has an answer."""
    import pyarrow as pa

    kind, path = field.type, field.name if path is None else path
    if (replaced := replace(field, path)) is not None:
        return replaced
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([retype(f, replace, f"{path}.{f.name}") for f in kind]))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return field.with_type(make(retype(kind.value_field, replace, path)))
    return field


def rebuild(
    array: pa.Array,
    kind: pa.DataType,
    is_leaf: Callable[[pa.DataType], bool],
    convert: Callable[[pa.Array, pa.DataType, Steps, Sequence[int]], pa.Array],
) -> pa.Array:
    """Give a column the type that `retype` made.

    `convert(items, their new type, steps, the row of each item)` makes each leaf.
    """
    import pyarrow as pa

    def holds_leaf(kind: pa.DataType) -> bool:
        return is_leaf(kind) or any(holds_leaf(kind.field(i).type) for i in range(kind.num_fields))

    def walk(array: pa.Array, kind: pa.DataType, steps: Steps, rows: Sequence[int]) -> pa.Array:
        if is_leaf(kind):
            return convert(array, kind, steps, rows)
        if not holds_leaf(kind):
            return array
        if pa.types.is_struct(kind):
            fields = [
                walk(child, field.type, (*steps, i), rows)
                for i, (child, field) in enumerate(zip(array.flatten(), kind, strict=True))
            ]
            return pa.StructArray.from_arrays(fields, fields=list(kind), mask=array.is_null())
        lengths = array.value_lengths().fill_null(0).to_pylist()
        rows = [row for row, length in zip(rows, lengths, strict=True) for _ in range(length)]
        items = walk(array.flatten(), kind.value_type, (*steps, 0), rows)
        make = pa.ListArray if pa.types.is_list(kind) else pa.LargeListArray
        offsets = [0, *itertools.accumulate(lengths)]
        return make.from_arrays(offsets, items, kind, mask=array.is_null())

    return walk(array, kind, (), range(len(array)))
