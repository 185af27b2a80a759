"""Other engines' filters as Ramet's.

A translation keeps every row that the filter keeps, and perhaps more. Unless it is exact, the
engine's own filter is applied afterwards. So whatever is not understood, or might differ, is
simply left out.
"""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from . import _output
from ._errors import InvalidError, UnsupportedError

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ._scan import Scan
    from ._table import Table

_COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")
_MOST_LIST_ITEMS = 1000
_KEYS_AT_ONCE = 65536


class Field(NamedTuple):
    """A column, and the struct fields below it."""

    path: tuple[str, ...]


class Call(NamedTuple):
    """An SQL operator over fields, calls, pyarrow scalars and (for IN) a pyarrow array."""

    operator: str
    arguments: Sequence[Any]


class _Condition(NamedTuple):
    sql: str
    params: list[Any]
    exact: bool
    """Whether it is true, false and null for just the same rows, so that it can be negated."""


def scan(table: Table, columns: list[str], tree: object, *, nan_is_greatest: bool) -> Scan:
    """Scan at least the rows that `tree` keeps.

    `nan_is_greatest` says that the engine orders NaN as Ramet does, and not as IEEE 754 does.
    """
    # Ramet may refuse a condition for its size or its types.
    with contextlib.suppress(InvalidError, UnsupportedError, RecursionError):
        if condition := _Translator(table.schema, nan_is_greatest).translate(tree):
            return table.scan(columns, condition.sql, condition.params)
    return table.scan(columns)


def exact_scan(
    table: Table, columns: list[str], tree: object, *, nan_is_greatest: bool
) -> Scan | None:
    """Scan just the rows that `tree` keeps, if Ramet's filter can say the same."""
    with contextlib.suppress(InvalidError, UnsupportedError, RecursionError):
        condition = _Translator(table.schema, nan_is_greatest).translate(tree)
        if condition and condition.exact:
            return table.scan(columns, condition.sql, condition.params)
    return None


def blob_columns(table: Table) -> set[str]:
    """Name the columns that hold payloads."""
    return set(table.schema.names) - set(table.scan().schema.names)


def fetch(table: Table, keys: Sequence[pa.Array], columns: list[str]) -> Iterator[pa.Table]:
    """Read the rows with some keys, which come column by column, a batch at a time."""

    def values(part: pa.Array) -> Any:
        return part if pa.types.is_temporal(part.type) else part.to_pylist()

    for start in range(0, len(keys[0]), _KEYS_AT_ONCE):
        parts = [values(column.slice(start, _KEYS_AT_ONCE)) for column in keys]
        wanted = list(zip(*parts, strict=True) if len(parts) > 1 else parts[0])
        yield from map(pa.table, _output.batches(table._handle.get_many(wanted, columns, 0)))


class _Translator(NamedTuple):
    schema: pa.Schema
    nan_is_greatest: bool

    def translate(self, node: object) -> _Condition | None:
        match node:
            case Call("AND" | "OR" as operator, arguments):
                return _combine(operator, [self.translate(argument) for argument in arguments])
            case Call("NOT", [argument]):
                inner = self.translate(argument)
                return inner._replace(sql=f"NOT ({inner.sql})") if inner and inner.exact else None
            case Call("IS NULL" | "IS NOT NULL" as operator, [Field() as field]):
                return _Condition(f"{_quote(field)} {operator}", [], True)
            case Call("IN", [Field() as field, pa.Array() as values]):
                return self._member(field, values)
            case Call("STARTS WITH", [Field() as field, pa.Scalar() as prefix]):
                return self._starts_with(field, prefix)
            case Call(operator, [Field() as field, pa.Scalar() as value]):
                return self._compare(field, operator, value)
            case Call(operator, [pa.Scalar() as value, Field() as field]):
                return self._compare(field, operator.translate(str.maketrans("<>", "><")), value)
            case Field():
                return self._compare(node, "=", pa.scalar(True))
        return None

    def _compare(self, field: Field, operator: str, value: pa.Scalar) -> _Condition | None:
        kind = self._type_of(field)
        if operator not in _COMPARISONS or not _is_comparable(kind, value):
            return None
        if pa.types.is_dictionary(kind) and operator not in ("=", "!="):
            return None  # An engine may order categories by their place in the dictionary.
        keeps_nan = _family(kind).startswith("float") and operator in (">", ">=")
        exact = self.nan_is_greatest or not keeps_nan
        return _Condition(f"{_quote(field)} {operator} ?", [value], exact)

    def _member(self, field: Field, values: pa.Array) -> _Condition | None:
        kind = self._type_of(field)
        if not 0 < len(values) <= _MOST_LIST_ITEMS:
            return None
        if not all(_is_comparable(kind, value) for value in values):
            return None
        # Never exact: engines differ on whether a null, or -0.0, is in a list.
        marks = ", ".join("?" * len(values))
        return _Condition(f"{_quote(field)} IN ({marks})", list(values), False)

    def _starts_with(self, field: Field, prefix: pa.Scalar) -> _Condition | None:
        if not _is_comparable(self._type_of(field), prefix) or _family(prefix.type) != "string":
            return None
        # A wildcard in the prefix also matches itself.
        return _Condition(f"{_quote(field)} LIKE ?", [f"{prefix.as_py()}%"], False)

    def _type_of(self, field: Field) -> pa.DataType:
        kind = pa.struct(self.schema)
        for name in field.path:
            index = kind.get_field_index(name) if pa.types.is_struct(kind) else -1
            kind = kind.field(index).type if index >= 0 else pa.null()
        return kind


def _combine(operator: str, parts: list[_Condition | None]) -> _Condition | None:
    known = [part for part in parts if part]
    complete = len(known) == len(parts)
    if not known or (operator == "OR" and not complete):
        return None
    return _Condition(
        f" {operator} ".join(f"({part.sql})" for part in known),
        [param for part in known for param in part.params],
        complete and all(part.exact for part in known),
    )


def _quote(field: Field) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in field.path)


def _is_comparable(kind: pa.DataType, value: pa.Scalar) -> bool:
    """Tell whether comparing them takes no conversion on which engines could differ."""
    family = _family(kind)
    if not family or family != _family(value.type) or not value.is_valid:
        return False
    return not (family.startswith("float") and math.isnan(value.as_py()))


def _family(kind: pa.DataType) -> str:
    types = pa.types
    if types.is_dictionary(kind):
        return "string" if _family(kind.value_type) == "string" else ""
    if types.is_timestamp(kind):
        return "instant" if kind.tz else "timestamp"
    families = {
        "boolean": [types.is_boolean],
        "integer": [types.is_integer],
        "float32": [types.is_float32],
        "float64": [types.is_float64],
        "decimal": [types.is_decimal],
        "date": [types.is_date32],
        "time": [types.is_time],
        "duration": [types.is_duration],
        "string": [types.is_string, types.is_large_string, types.is_string_view],
        "binary": [types.is_binary, types.is_large_binary, types.is_binary_view],
    }
    return next((name for name, tests in families.items() if any(t(kind) for t in tests)), "")
