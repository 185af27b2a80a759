"""`Store.sql`, and how its queries come to read only the payloads of the rows that they keep.

DuckDB gives a scan few of its filters, and no limit. So a SELECT from one table with blobs reads a
stand-in for it, which first lets DuckDB choose the keys without the blobs, and then fetches those
rows. The SELECT keeps its clauses, so the choice has only to include the rows of a right answer.
"""

from __future__ import annotations

import contextlib
import functools
import json
import re
import uuid
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb
import pyarrow as pa

from . import _plain, _pushdown, _sql_tree
from ._duckdb import Request, Scanner, Source, compact_source, sql_schema
from ._errors import InvalidError
from ._sql_tree import Node

if TYPE_CHECKING:
    from ._store import Store
    from ._table import Table

_OURS = f"ramet {uuid.uuid4()}"
"""Starts the names that must be no table's or column's."""

_CATALOG = re.compile(r"\b(show|pragma|information_schema|query|duckdb_|sqlite_|pg_)", re.I)
"""Words by which a query may reach tables that it does not name."""

_CONDITIONS = re.compile(
    r"\b(?:where|on|using|having|qualify)\b(.*?)(?=\b(?:group|order)\s+by\b|$)", re.I | re.S
)
_GROUPS = re.compile(r"\b(group\s+by|distinct)\b", re.I)
"""These two only choose the forms in which columns are read, which changes no answer."""


def sql(store: Store, query: str, params: Any) -> duckdb.DuckDBPyRelation:
    """Run a query over the tables of one version, in a connection of its own."""
    settings: Any = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    connection = duckdb.connect(config=settings)
    snapshot = store.at()
    tables: dict[bytes, Table] = {}
    tested = _words(" ".join(_CONDITIONS.findall(query)))
    groups = bool(_GROUPS.search(query))
    for name in _within_reach(query, snapshot.tables()):
        table = snapshot[name]
        other = tables.setdefault(_sql_tree.folded(name), table)._label
        if other != name:
            raise InvalidError(
                f"DuckDB cannot tell the tables {other!r} and {name!r} apart; rename one"
            )
        source = compact_source(table, functools.partial(_may_name, tested), codes=groups)
        connection.register(name, source)
    relation = connection.sql(query, params=params)
    if relation is not None and any(map(_pushdown.blob_columns, tables.values())):
        # Anything but one SELECT stays as it is, as does a tree of an unexpected shape.
        with contextlib.suppress(duckdb.Error, LookupError, ValueError, RecursionError):
            narrow = _with_stand_ins(connection, query, params, tables)
            if narrow is not None and narrow.description == relation.description:
                return narrow
    return relation


def _within_reach(query: str, tables: list[str]) -> list[str]:
    """Give at least the tables that a query may read, so that no other can slow it or fail it."""
    if _CATALOG.search(query):
        return tables
    words = _words(query)
    return [name for name in tables if _may_name(words, name)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _may_name(words: set[str], name: str) -> bool:
    return words >= _words(name)


def _with_stand_ins(
    connection: duckdb.DuckDBPyConnection, query: str, params: Any, tables: dict[bytes, Table]
) -> duckdb.DuckDBPyRelation | None:
    [(text,)] = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    [statement] = json.loads(text)["statements"]
    pairs = params.items() if isinstance(params, Mapping) else enumerate(params or [], 1)
    values = {str(name).lower(): value for name, value in pairs}
    root = statement["node"]
    replaced = 0
    for select, table in _sql_tree.selects_from(root, tables):
        choice = _sql_tree.choice_of(select, _pushdown.blob_columns(table), tables)
        # DuckDB itself gives a scan the commonest filter, and that takes no second query.
        pushed = [
            f.name for f in table.schema if pa.types.is_integer(f.type) or f.type == pa.utf8()
        ]
        if choice is None or choice.only_equates(pushed):
            continue
        keys = [f"{_OURS} {index}" for index in range(len(table.info()["key"]))]
        probe = _Statement.of(connection, choice.query(_OURS, keys), values)
        stand_in = _StandIn(connection.cursor(), tables, table, choice, keys, probe)
        with stand_in.connect(None) as cursor:
            probe.bind(cursor)  # It may name what only an enclosing query has.
        replaced += 1
        connection.register(f"{_OURS} {replaced}", Source(sql_schema(table), stand_in.read))
        choice.apply(f"{_OURS} {replaced}")
    return _Statement.of(connection, root, values).bind(connection) if replaced else None


class _Statement(NamedTuple):
    text: str
    params: dict[str, Any]

    @classmethod
    def of(
        cls, connection: duckdb.DuckDBPyConnection, node: Node, values: dict[str, Any]
    ) -> _Statement:
        tree = json.dumps({"error": False, "statements": [{"node": node}]})
        [(text,)] = connection.execute("SELECT json_deserialize_sql(?)", [tree]).fetchall()
        return cls(text, {name: values[name.lower()] for name in _sql_tree.parameters(node)})

    def bind(self, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        return connection.sql(self.text, params=self.params or None)


class _StandIn(NamedTuple):
    """The rows of `table` that `probe` chooses."""

    database: duckdb.DuckDBPyConnection
    tables: dict[bytes, Table]
    table: Table
    choice: _sql_tree.Choice
    keys: list[str]
    """What the probe calls the key's columns."""
    probe: _Statement

    def read(self, asked: Request) -> Scanner:
        blobs = _pushdown.blob_columns(self.table)
        if self.choice.skips:
            return asked.answer(_pushdown.fetch(self.table, self._choose(None), asked.columns))
        if not blobs.isdisjoint(asked.columns):
            # DuckDB's own filter may have more than the SELECT's, from an enclosing query.
            helps = asked.filter is not None and blobs.isdisjoint(asked.inputs)
            # If the probe fails, the query gives the error, or has a reason not to.
            with contextlib.suppress(duckdb.Error):
                keys = self._choose(asked if helps and not self.choice.modifiers else None)
                if self.choice.modifiers or len(keys[0]) <= len(self.table) / 2:
                    return asked.answer(_pushdown.fetch(self.table, keys, asked.columns))
        return asked.answer(self._scan(asked.columns, asked.tree))

    def connect(self, outer: Request | None) -> duckdb.DuckDBPyConnection:
        """Give a connection for the probe. It sees only rows that `outer` may keep."""
        names = self.table.info()["key"]

        def with_keys(rows: pa.Table) -> pa.Table:
            for name, key in zip(names, self.keys, strict=True):
                rows = rows.append_column(key, _as_bytes(rows[name].combine_chunks()))
            return rows

        def read(asked: Request) -> Scanner:
            columns = [name for name in asked.columns if name not in self.keys]
            tree = _pushdown.Call("AND", [asked.tree, outer and outer.tree])
            parts = self._scan(list(dict.fromkeys([*columns, *names])), tree)
            return asked.answer(map(with_keys, parts))

        added = with_keys(self._key_schema().empty_table()).select(self.keys).schema
        schema = pa.schema([*sql_schema(self.table), *_plain.schema(added)])
        cursor = self.database.cursor()
        for table in self.tables.values():
            cursor.register(table._label, table)
        return cursor.register(_OURS, Source(schema, read))

    def _choose(self, outer: Request | None) -> list[pa.Array]:
        with self.connect(outer) as cursor:
            found = self.probe.bind(cursor).to_arrow_table()
        kinds = self._key_schema().types
        return [_from_bytes(k.combine_chunks(), t) for k, t in zip(found, kinds, strict=True)]

    def _key_schema(self) -> pa.Schema:
        return self.table.scan(self.table.info()["key"]).schema

    def _scan(self, columns: list[str], tree: object) -> Iterator[pa.Table]:
        return map(pa.table, _pushdown.scan(self.table, columns, tree, nan_is_greatest=False))


def _may_change(kind: pa.DataType) -> bool:
    """Tell whether DuckDB might give a key of that type back rounded, or as another type."""
    return bool(pa.types.is_temporal(kind) or pa.types.is_decimal(kind))


def _as_bytes(keys: pa.Array) -> pa.Array:
    keys = getattr(keys, "storage", keys)
    return keys.view(pa.binary(keys.type.byte_width)) if _may_change(keys.type) else keys


def _from_bytes(keys: pa.Array, kind: pa.DataType) -> pa.Array:
    return keys.cast(pa.binary(kind.byte_width)).view(kind) if _may_change(kind) else keys
