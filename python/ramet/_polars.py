"""Lazy Polars frames."""

from __future__ import annotations

import io
import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from . import _plain, _pushdown
from ._pushdown import Call, Field
from ._types import Columns

if TYPE_CHECKING:
    from ._table import Table

_OPERATORS = {
    "And": "AND",
    "Or": "OR",
    "Not": "NOT",
    "IsNull": "IS NULL",
    "IsNotNull": "IS NOT NULL",
    "StartsWith": "STARTS WITH",
    "Eq": "=",
    "NotEq": "!=",
    "Lt": "<",
    "LtEq": "<=",
    "Gt": ">",
    "GtEq": ">=",
}


def to_frame(rows: pa.Table) -> pl.DataFrame:
    """Convert a table, without joining its chunks."""
    return cast(
        pl.DataFrame, pl.from_arrow(_plain.table(rows, _plain.short_decimals), rechunk=False)
    )


def lazy_frame(table: Table, columns: Columns) -> pl.LazyFrame:
    """Make a lazy frame of a table that is fixed to one version."""
    schema = table.scan(columns, limit=0).to_polars().schema
    blobs = _pushdown.blob_columns(table)

    def read(
        wanted: list[str] | None, predicate: pl.Expr | None, limit: int | None, _hint: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = schema.names() if wanted is None else wanted
        inputs = [] if predicate is None else predicate.meta.root_names()
        names = list(dict.fromkeys([*wanted, *inputs]))
        # The limit applies before the predicate, so the two cannot be pushed down together.
        scan: Iterable[Any]
        if predicate is None or limit is not None:
            scan = table.scan(names, limit=limit)
        elif blobs.isdisjoint(inputs) and not blobs.isdisjoint(wanted):
            scan = _passing(table, predicate, inputs, names)
        else:
            scan = _pushdown.scan(table, names, _parse(predicate), nan_is_greatest=True)
        for batch in scan:
            frame = to_frame(pa.table(batch))
            yield (frame if predicate is None else frame.filter(predicate)).select(wanted)

    return register_io_source(read, schema=schema, is_pure=True)


def _passing(
    table: Table, predicate: pl.Expr, inputs: list[str], columns: list[str]
) -> Iterator[pa.Table]:
    """Apply the predicate first, so that no other row's payloads are read."""
    key = table.info()["key"]
    read = list(dict.fromkeys([*inputs, *key]))
    for batch in _pushdown.scan(table, read, _parse(predicate), nan_is_greatest=True):
        rows = pa.table(batch)
        number = "#" * (1 + max(map(len, read)))
        kept = to_frame(rows).with_row_index(number).filter(predicate)[number].to_arrow()
        keys = _plain.table(rows.select(key)).take(kept)
        yield from _pushdown.fetch(table, keys.columns, columns)


def _parse(predicate: pl.Expr) -> object:
    try:
        return _node(json.loads(predicate.meta.serialize(format="json")))
    except (pl.exceptions.PolarsError, RecursionError):
        return None


def _node(node: Any) -> Any:
    """Read Polars' JSON form, which may change: anything that is not recognised gives None."""
    match node:
        case {"Column": str(name)}:
            return Field((name,))
        case {"Literal": {"Scalar": _}}:
            return _literal(node)
        case {"BinaryExpr": {"left": left, "op": str(name), "right": right}} if name in _OPERATORS:
            return Call(_OPERATORS[name], [_node(left), _node(right)])
        case {"Function": {"input": list(inputs), "function": function}}:
            return _function(function, [_node(item) for item in inputs])
    return None


def _function(function: Any, arguments: list[Any]) -> Any:
    match function, arguments:
        case ({"Boolean": str(name)} | {"StringExpr": str(name)}, _) if name in _OPERATORS:
            return Call(_OPERATORS[name], arguments)
        case {"Boolean": {"IsIn": _}}, [field, values]:
            return Call("IN", [field, getattr(values, "values", None)])
        case {"Boolean": {"IsBetween": {"closed": closed}}}, [field, low, high]:
            above = Call(">=" if closed in ("Both", "Left") else ">", [field, low])
            below = Call("<=" if closed in ("Both", "Right") else "<", [field, high])
            return Call("AND", [above, below])
        case {"StructExpr": {"FieldByName": str(name)}}, [Field(path)]:
            return Field((*path, name))
    return None


def _literal(node: Any) -> Any:
    try:
        expression = pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")
        return pl.select(expression).to_series().to_arrow()[0]
    except pl.exceptions.PolarsError:
        return None  # JSON cannot hold NaN or infinity.
