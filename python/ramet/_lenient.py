"""The spellings that `stage` and users' functions may use beyond those of other writes.

They are those that pyarrow takes without changing a value: whole numbers for times, booleans for
numbers, bytes or a matrix for a list of numbers, and pairs for a struct.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import pyarrow as pa

from ._arguments import is_instance

Respell = Callable[[Any], Any]
_SEQUENCES = (list, tuple, set, range)


def for_type(kind: pa.DataType) -> Respell:
    """Give a function that respells a value of that type, or leaves it alone."""
    if pa.types.is_temporal(kind):
        return lambda value: pa.scalar(int(value), kind) if _is_count(value) else value
    if _is_number(kind):
        return lambda value: int(value) if type(value).__name__ in ("bool", "bool_") else value
    if pa.types.is_struct(kind):
        return _for_struct(kind)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return _flat if _is_number(kind.value_type) else _for_items(for_type(kind.value_type))
    return lambda value: value


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _is_count(value: Any) -> bool:
    is_number = isinstance(value, Real | Decimal) and not is_instance(value, "numpy", "timedelta64")
    return is_number and math.isfinite(value) and value == int(value) and abs(int(value)) < 2**63


def _flat(value: Any) -> Any:
    if isinstance(value, bytes | bytearray | memoryview):
        return list(value)
    return value.reshape(-1) if is_instance(value, "numpy", "ndarray") else value


def _for_items(item: Respell) -> Respell:
    return lambda value: list(map(item, value)) if isinstance(value, _SEQUENCES) else value


def _for_struct(kind: pa.StructType) -> Respell:
    fields = {field.name: for_type(field.type) for field in kind}

    def respell(value: Any) -> Any:
        if isinstance(value, tuple) and len(value) == len(fields):
            value = dict(zip(fields, value, strict=True))
        elif isinstance(value, list) and value and all(map(is_pair, value)):
            value = dict(value)
        if not isinstance(value, Mapping):
            return value
        return {
            name: fields[name](cell) if name in fields else cell for name, cell in value.items()
        }

    def is_pair(item: Any) -> bool:
        return isinstance(item, tuple) and len(item) == 2 and item[0] in fields

    return respell
